//! Stores a span's attributes and events as their difference from an earlier span's.
//!
//! Spans of one operation list the same keys in the same order, and most values repeat, so fields
//! are compared pairwise and nothing is searched for. A delta is the length of the result, then
//! steps of (bytes to copy from the template, where they start, new bytes).

use prost::encoding::encode_varint;

use crate::otlp::wire::{self, Value};

/// A step costs three or four bytes, so a shorter match saves nothing.
const MIN_MATCH: usize = 6;

/// Appends the delta that turns `template` into `tail`. Both are sequences of valid fields.
pub fn encode(template: &[u8], tail: &[u8], out: &mut Vec<u8>) {
    encode_varint(tail.len() as u64, out);
    let mut steps = Steps { tail, out, at: 0, from: 0, len: 0 };
    let (mut at, mut from) = (0, 0);
    while let (Some(ours), Some(theirs)) = (body(tail, at), body(template, from)) {
        let (new, old) = (&tail[ours.clone()], &template[theirs.clone()]);
        let same_header = tail[at..ours.start].iter().eq(&template[from..theirs.start]);
        let header = if same_header { ours.start - at } else { 0 };
        let prefix = common_prefix(new, old);
        steps.matched(ours.start - header, theirs.start - header, header + prefix);
        if prefix < new.len() {
            let suffix = common_suffix(&new[prefix..], old);
            steps.matched(ours.end - suffix, theirs.end - suffix, suffix);
        }
        (at, from) = (ours.end, theirs.end);
    }
    steps.write(tail.len());
}

/// The length of what [`decode`] appends.
pub fn decoded_len(mut delta: &[u8]) -> usize {
    wire::varint(&mut delta).unwrap_or(0) as usize
}

/// Appends the bytes that `delta` was made from.
pub fn decode(template: &[u8], mut delta: &[u8], out: &mut Vec<u8>) {
    out.reserve(wire::varint(&mut delta).unwrap_or(0) as usize);
    while !delta.is_empty() {
        let (Ok(len), Ok(from), Ok(new)) =
            (wire::varint(&mut delta), wire::varint(&mut delta), wire::delimited(&mut delta))
        else {
            unreachable!("a delta holds whole steps");
        };
        out.extend_from_slice(&template[from as usize..][..len as usize]);
        out.extend_from_slice(new);
    }
}

/// Holds back the latest match, which the next may extend.
struct Steps<'a> {
    tail: &'a [u8],
    out: &'a mut Vec<u8>,
    at: usize,
    from: usize,
    len: usize,
}

impl Steps<'_> {
    #[inline]
    fn matched(&mut self, at: usize, from: usize, len: usize) {
        if (at, from) == (self.at + self.len, self.from + self.len) {
            self.len += len;
        } else if len >= MIN_MATCH {
            self.write(at);
            (self.at, self.from, self.len) = (at, from, len);
        }
    }

    fn write(&mut self, next_match: usize) {
        let new = &self.tail[self.at + self.len..next_match];
        for number in [self.len, self.from, new.len()] {
            encode_varint(number as u64, self.out);
        }
        self.out.extend_from_slice(new);
    }
}

/// Where the field at `start` has its contents: after the length, or all of it if it has none.
#[inline(always)]
fn body(message: &[u8], start: usize) -> Option<std::ops::Range<usize>> {
    let mut rest = message.get(start..).filter(|rest| !rest.is_empty())?;
    let (_, value) = wire::next(&mut rest).ok()?;
    let end = message.len() - rest.len();
    Some(if let Value::Bytes(bytes) = value { end - bytes.len()..end } else { start..end })
}

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

#[inline]
fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_rchunks::<8>().1.iter().rev().zip(b.as_rchunks::<8>().1.iter().rev());
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    let (a, b) = (&a[..a.len() - whole], &b[..b.len() - whole]);
    whole + a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}
