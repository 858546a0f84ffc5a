//! Reads OTLP trace requests without decoding them into objects.
//!
//! What this module accepts, the Collector's own decoder accepts too, with the same spans. So bytes
//! that were admitted can always be delivered.

mod attribute;
mod scan;
mod schema;
mod status;
pub mod wire;

pub(crate) use attribute::service_of;
pub(crate) use scan::Scanned;
pub use scan::{Batch, MAX_REQUEST_BYTES, MAX_REQUEST_SPANS};

/// A trace id. All zeros stands for a missing one.
pub type TraceId = [u8; 16];

/// Why a request cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ScanError {
    /// A field runs past the end of its message.
    #[error("malformed OTLP: a field is cut short")]
    Truncated,
    /// A tag or an integer is not valid protobuf, or opens a group, which OTLP has none of.
    #[error("malformed OTLP: not protobuf")]
    Encoding,
    /// A known field has the wrong wire type.
    #[error("malformed OTLP: a field has the wrong type")]
    WireType,
    /// An id is neither empty nor of its full length.
    #[error("malformed OTLP: a trace id must have 16 bytes and a span id 8")]
    IdLength,
    /// Arrays and maps are nested past the Collector's limit.
    #[error("malformed OTLP: an attribute is nested too deeply")]
    TooDeep,
    /// The request is over [`MAX_REQUEST_BYTES`] or [`MAX_REQUEST_SPANS`].
    #[error("a request may hold at most {MAX_REQUEST_SPANS} spans and 1 GiB")]
    TooLarge,
}

/// Field numbers of the messages that are taken apart and put together again.
pub(crate) mod field {
    pub const RESOURCE_SPANS: u32 = 1;
    pub const RESOURCE: u32 = 1;
    pub const SCOPE_SPANS: u32 = 2;
    /// What `scope_spans` was before OTLP 0.15. The Collector still reads it.
    pub const LIBRARY_SPANS: u32 = 1000;
    pub const SPANS: u32 = 2;

    pub const TRACE_ID: u32 = 1;
    pub const SPAN_ID: u32 = 2;
    pub const TRACE_STATE: u32 = 3;
    pub const PARENT_ID: u32 = 4;
    pub const NAME: u32 = 5;
    pub const KIND: u32 = 6;
    pub const START: u32 = 7;
    pub const END: u32 = 8;
    pub const ATTRIBUTES: u32 = 9;
    pub const STATUS: u32 = 15;
    pub const FLAGS: u32 = 16;
    pub const STATUS_CODE: u32 = 3;

    pub const KEY: u32 = 1;
    pub const VALUE: u32 = 2;
    pub const STRING_VALUE: u32 = 1;
    pub const BOOL_VALUE: u32 = 2;
    pub const INT_VALUE: u32 = 3;
    pub const DOUBLE_VALUE: u32 = 4;
    pub const LAST_VALUE_KIND: u32 = 8;
}

/// The attributes that oddtrace writes. The scanner removes them, so a second pass replaces them.
pub(crate) mod key {
    pub const SCORE: &str = "anomaly.score";
    pub const DETECTED: &str = "anomaly.detected";
    pub const REASON: &str = "anomaly.reason";
    pub const SERVICE: &str = "anomaly.culprit.service";
    pub const OPERATION: &str = "anomaly.culprit.operation";
    pub const SPAN_ID: &str = "anomaly.culprit.span_id";
    pub const EXPLANATION: &str = "anomaly.explanation";
    pub const KEPT_BY: &str = "anomaly.kept_by";
    pub const PARTIAL: &str = "anomaly.partial";

    #[inline]
    pub fn is_ours(key: &[u8]) -> bool {
        key.starts_with(b"anomaly.")
            && [SCORE, DETECTED, REASON, SERVICE, OPERATION, SPAN_ID, EXPLANATION, KEPT_BY, PARTIAL]
                .iter()
                .any(|ours| ours.as_bytes() == key)
    }
}
