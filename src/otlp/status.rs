//! Whether a span failed, by its status and by the semantic conventions for HTTP and RPC.

use super::attribute::Scalar;
use crate::span::Kind;

const STATUS_OK: i32 = 1;
const STATUS_ERROR: i32 = 2;

/// gRPC's status codes in order, and whether each is the server's own failure.
const RPC_CODES: [(&str, bool); 17] = [
    ("OK", false),
    ("CANCELLED", false),
    ("UNKNOWN", true),
    ("INVALID_ARGUMENT", false),
    ("DEADLINE_EXCEEDED", true),
    ("NOT_FOUND", false),
    ("ALREADY_EXISTS", false),
    ("PERMISSION_DENIED", false),
    ("RESOURCE_EXHAUSTED", false),
    ("FAILED_PRECONDITION", false),
    ("ABORTED", false),
    ("OUT_OF_RANGE", false),
    ("UNIMPLEMENTED", true),
    ("INTERNAL", true),
    ("UNAVAILABLE", true),
    ("DATA_LOSS", true),
    ("UNAUTHENTICATED", false),
];

/// What a span says about how its call ended.
#[derive(Default)]
pub struct Status {
    pub code: i32,
    pub http: u16,
    /// An index into [`RPC_CODES`].
    rpc: u8,
    has_error_type: bool,
}

impl Status {
    /// Takes note of an attribute, if it is about the status.
    #[inline(always)]
    pub fn note(&mut self, key: &[u8], value: Scalar<'_>) {
        match key {
            b"error.type" => self.has_error_type = !value.text().is_empty(),
            b"http.response.status_code" | b"http.status_code" => {
                self.http = value.integer().filter(|&code| code < 600).unwrap_or(0) as u16;
            }
            b"rpc.status_code" | b"rpc.response.status_code" | b"rpc.grpc.status_code" => {
                self.rpc = rpc_code(value).unwrap_or(0) as u8;
            }
            _ => {}
        }
    }

    /// A status that was set has the last word. A server that turns down a bad request did not
    /// fail, though its client did.
    #[inline]
    pub fn failed(&self, kind: Kind) -> bool {
        let turned_down = (400..500).contains(&self.http) || self.rpc != 0;
        match self.code {
            STATUS_ERROR => true,
            STATUS_OK => false,
            _ if self.http >= 500 || RPC_CODES[usize::from(self.rpc)].1 => true,
            _ if turned_down && kind == Kind::Server => false,
            _ => self.has_error_type || (turned_down && kind == Kind::Client),
        }
    }
}

fn rpc_code(value: Scalar<'_>) -> Option<usize> {
    match value.integer() {
        Some(code) => usize::try_from(code).ok().filter(|&code| code < RPC_CODES.len()),
        None => {
            RPC_CODES.iter().position(|code| value.text().eq_ignore_ascii_case(code.0.as_ref()))
        }
    }
}
