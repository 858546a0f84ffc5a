//! Messages behind a 4-byte big-endian length, as the Collector's file exporter writes them.
//!
//! With `compression: zstd` it compresses each message by itself, and frames JSON in this way too.

use std::io::{self, Read};

use zstd::zstd_safe::DCtx;

use super::error::Fault;
use super::json::Json;
use super::source::{Reader, ZSTD_MAGIC};
use super::{Cause, MAX_MESSAGE_BYTES, Place};

/// The tag of `resource_spans`, with which every request begins.
const FIRST_TAG: u8 = 0x0a;

/// Whether a file begins with a length and then something that a frame can hold.
pub(super) fn starts(head: &[u8]) -> bool {
    let Some((length, body)) = head.split_first_chunk() else { return head.starts_with(&[0]) };
    let length = u32::from_be_bytes(*length) as usize;
    let known = matches!(body, [] | [FIRST_TAG | b'{', ..]) || body.starts_with(ZSTD_MAGIC);
    length == 0 || (length <= MAX_MESSAGE_BYTES && known)
}

/// Whether a file begins as a bare request does: a resource, whose first field has a length.
pub(super) fn starts_single(head: &[u8]) -> bool {
    let [FIRST_TAG, rest @ ..] = head else { return false };
    let mut rest = rest;
    prost::encoding::decode_varint(&mut rest)
        .is_ok_and(|length| length == 0 || matches!(rest, [] | [0x0a | 0x12 | 0x1a, ..]))
}

pub(super) struct Frames {
    reader: Reader,
    number: u64,
    byte: u64,
    decompressor: Option<DCtx<'static>>,
    /// The frame being read, when it holds JSON.
    json: Option<(Place, Json)>,
}

impl Frames {
    pub fn new(reader: Reader) -> Self {
        Self { reader, number: 0, byte: 0, decompressor: None, json: None }
    }

    /// A file that is one message, with no length before it.
    pub fn single(reader: Reader) -> Result<Self, Cause> {
        let message = read_within_limit(reader)?;
        let length = io::Cursor::new((message.len() as u32).to_be_bytes());
        Ok(Self::new(Box::new(length.chain(io::Cursor::new(message)))))
    }

    pub fn next(&mut self) -> Result<Option<(Place, Vec<u8>)>, Fault> {
        loop {
            if let Some((place, json)) = &mut self.json {
                match json.next().map_err(|Fault(_, cause)| Fault(*place, cause))? {
                    Some((_, request)) => return Ok(Some((*place, request))),
                    None => self.json = None,
                }
            }
            self.number += 1;
            let place = Place::Message { number: self.number, byte: self.byte };
            match self.read_frame().map_err(|cause| Fault(place, cause))? {
                None => return Ok(None),
                Some(body) if body.starts_with(b"{") => self.json = Some((place, Json::of(body))),
                Some(body) => return Ok(Some((place, body))),
            }
        }
    }

    fn read_frame(&mut self) -> Result<Option<Vec<u8>>, Cause> {
        let mut length = [0; 4];
        if self.reader.read(&mut length[..1])? == 0 {
            return Ok(None);
        }
        self.reader.read_exact(&mut length[1..])?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_MESSAGE_BYTES {
            return Err(Cause::TooLarge);
        }
        let mut body = vec![0; length];
        self.reader.read_exact(&mut body)?;
        self.byte += 4 + length as u64;
        if body.starts_with(ZSTD_MAGIC) {
            let context = self.decompressor.get_or_insert_with(DCtx::create);
            body = read_within_limit(zstd::Decoder::with_context(&body[..], context))?;
        }
        Ok(Some(body))
    }
}

fn read_within_limit(reader: impl Read) -> Result<Vec<u8>, Cause> {
    let mut message = Vec::new();
    reader.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut message)?;
    if message.len() > MAX_MESSAGE_BYTES { Err(Cause::TooLarge) } else { Ok(message) }
}
