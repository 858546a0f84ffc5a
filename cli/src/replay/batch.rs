//! A request made ready to be sent many times: its ids and times are found once, then patched.

use bytes::Bytes;
use oddtrace::wire::{self, Field, Garbled, Write};
use prost::encoding::WireType;

/// A gRPC server refuses more than 4 MiB by default.
const MAX_REQUEST_BYTES: usize = (4 << 20) - (64 << 10);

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
    pub fn new(bytes: Bytes, mut see: impl FnMut(u128)) -> Result<Self, Garbled> {
        let (mut trace_ids, mut times, mut spans) = (Vec::new(), Vec::new(), 0);
        let offset =
            |field: Field<'_>| (field.value.as_ptr().addr() - bytes.as_ptr().addr()) as u32;
        // An id or a time of zero means that there is none, so it stays.
        let id = |field: Field<'_>| {
            field.value.try_into().ok().map(u128::from_be_bytes).filter(|&id| id != 0)
        };
        let is_time = |field: Field<'_>| field.fixed64().is_some_and(|time| time != 0);
        wire::each_span(&bytes, |span| {
            spans += 1;
            for field in wire::fields(span) {
                let field = field?;
                match field.number {
                    1 if let Some(id) = id(field) => {
                        see(id);
                        trace_ids.push(offset(field));
                    }
                    7 | 8 if is_time(field) => times.push(offset(field)),
                    // An event begins with its time, and a link with a trace id.
                    11 | 13 => {
                        for inner in wire::fields(field.value) {
                            match (field.number, inner?) {
                                (11, inner) if inner.number == 1 && is_time(inner) => {
                                    times.push(offset(inner));
                                }
                                (13, inner) if inner.number == 1 && id(inner).is_some() => {
                                    trace_ids.push(offset(inner));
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
pub fn split(request: Bytes) -> Result<Vec<Bytes>, Garbled> {
    if request.len() <= MAX_REQUEST_BYTES {
        return Ok(vec![request]);
    }
    let (mut pieces, mut piece) = (Vec::new(), Vec::new());
    wire::each(&request, 1, |resource| {
        let resource_head = without_children(resource)?;
        wire::each(resource, 2, |scope| {
            let scope_head = without_children(scope)?;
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
            wire::each(scope, 2, |span| {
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
fn without_children(message: &[u8]) -> Result<Vec<u8>, Garbled> {
    let mut head = Vec::new();
    for field in wire::fields(message) {
        let Field { number, kind, value } = field?;
        if number != 2 && kind == WireType::LengthDelimited {
            head.present_bytes(number, value);
        }
    }
    Ok(head)
}
