//! A request made ready to be sent many times: its ids and times are found once, then patched.

use bytes::Bytes;
use oddtrace::wire::{self, RESOURCES, SCOPES, SPANS, Write};
use oddtrace_core::otlp::ScanError;
use oddtrace_core::otlp::wire::{Value, fields, next};

/// A gRPC server refuses more than 4 MiB by default.
const MAX_REQUEST_BYTES: usize = (4 << 20) - (64 << 10);

/// Fields of a span.
const EVENT: u32 = 11;
const LINK: u32 = 13;

#[derive(Debug)]
pub struct Batch {
    bytes: Bytes,
    /// Offsets into `bytes`.
    trace_ids: Vec<u32>,
    times: Vec<u32>,
    pub spans: u64,
}

impl Batch {
    /// `see` gets each span's trace id.
    pub fn new(bytes: Bytes, mut see: impl FnMut(u128)) -> Result<Self, ScanError> {
        let (mut trace_ids, mut times, mut spans) = (Vec::new(), Vec::new(), 0);
        // A value ends its field. An id or a time of zero means that there is none, so it stays.
        let offset = |after: &[u8], size: usize| {
            (after.as_ptr().addr() - bytes.as_ptr().addr() - size) as u32
        };
        let valid = |id: &[u8]| id.try_into().ok().map(u128::from_be_bytes).filter(|&id| id != 0);
        wire::each_span(&bytes, |mut span| {
            spans += 1;
            while !span.is_empty() {
                match next(&mut span)? {
                    (1, Value::Bytes(id)) if let Some(id) = valid(id) => {
                        see(id);
                        trace_ids.push(offset(span, 16));
                    }
                    (7 | 8, Value::Fixed64(1..)) => times.push(offset(span, 8)),
                    (part @ (EVENT | LINK), Value::Bytes(mut rest)) => {
                        while !rest.is_empty() {
                            match (part, next(&mut rest)?) {
                                (EVENT, (1, Value::Fixed64(1..))) => times.push(offset(rest, 8)),
                                (LINK, (1, Value::Bytes(id))) if valid(id).is_some() => {
                                    trace_ids.push(offset(rest, 16));
                                }
                                _ => {}
                            }
                        }
                    }
                    _ => {}
                }
            }
            Ok(())
        })?;
        Ok(Self { bytes, trace_ids, times, spans })
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + 4 * (self.trace_ids.capacity() + self.times.capacity())
    }

    pub fn times(&self) -> impl Iterator<Item = u64> {
        let time_at = |&at: &u32| self.bytes[at as usize..].first_chunk().copied();
        self.times.iter().filter_map(time_at).map(u64::from_le_bytes)
    }

    /// The request with its trace ids XORed by `mask` and `shift` nanoseconds added to its times.
    pub fn patched(&self, mask: u128, shift: u64) -> Bytes {
        if (mask, shift) == (0, 0) {
            return self.bytes.clone();
        }
        let mut bytes = self.bytes.to_vec();
        for &at in &self.trace_ids {
            if let Some(id) = bytes[at as usize..].first_chunk_mut() {
                *id = (u128::from_be_bytes(*id) ^ mask).to_be_bytes();
            }
        }
        for &at in &self.times {
            if let Some(time) = bytes[at as usize..].first_chunk_mut() {
                *time = u64::from_le_bytes(*time).wrapping_add(shift).to_le_bytes();
            }
        }
        bytes.into()
    }
}

/// Cuts a request into pieces that a server takes. Each repeats the resources and scopes it needs.
pub fn split(request: Bytes) -> Result<Vec<Bytes>, ScanError> {
    if request.len() <= MAX_REQUEST_BYTES {
        return Ok(vec![request]);
    }
    let (mut pieces, mut piece) = (Vec::new(), Vec::new());
    wire::each(&request, RESOURCES, |resource| {
        let resource_head = without_children(resource);
        wire::each(resource, SCOPES, |scope| {
            let scope_head = without_children(scope);
            let heads = resource_head.len() + scope_head.len();
            let write = |spans: &mut Vec<u8>, piece: &mut Vec<u8>| {
                if !spans.is_empty() {
                    piece.message(1, |out| {
                        out.extend_from_slice(&resource_head);
                        out.message(2, |out| out.extend(scope_head.iter().chain(&*spans)));
                    });
                    spans.clear();
                }
            };
            let mut spans = Vec::new();
            wire::each(scope, SPANS, |span| {
                if piece.len() + heads + spans.len() + span.len() > MAX_REQUEST_BYTES {
                    write(&mut spans, &mut piece);
                    pieces.push(std::mem::take(&mut piece));
                }
                spans.present_bytes(2, span);
                Ok(())
            })?;
            write(&mut spans, &mut piece);
            Ok(())
        })
    })?;
    pieces.push(piece);
    Ok(pieces.into_iter().filter(|piece| !piece.is_empty()).map(Into::into).collect())
}

/// A `ResourceSpans` less its scopes, or a `ScopeSpans` less its spans.
fn without_children(message: &[u8]) -> Vec<u8> {
    let others = fields(message).filter(|(number, ..)| !SCOPES.contains(number));
    others.flat_map(|(.., field)| field).copied().collect()
}
