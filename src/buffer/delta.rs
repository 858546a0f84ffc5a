//! Stores a span's attributes and events as their difference from an earlier span's.
//!
//! Spans of one operation list the same keys in the same order, and most values repeat, so fields
//! are compared pairwise and nothing is searched for. A delta is the length of the result, then
//! steps of (bytes to copy from the template, where they start, new bytes).

use std::ops::Range;

use crate::otlp::wire::{self, Value};

/// A step costs three or four bytes, so a shorter match saves nothing.
const MIN_MATCH: usize = 6;

/// Appends the delta that turns `template` into `tail`. Both are sequences of valid fields.
pub fn encode(template: &[u8], tail: &[u8], out: &mut Vec<u8>) {
    wire::put_varint(tail.len(), out);
    let mut steps = Steps { tail, out, at: 0, from: 0, len: 0 };
    let (mut at, mut from) = (0, 0);
    loop {
        let same = common_prefix(&tail[at..], &template[from..]);
        steps.matched(at, from, same);
        let differs = at + same;
        // Up to there the two are equal, so their fields start at the same distances.
        let Some((start, ours)) = field_around(tail, at, differs) else { break };
        let from_start = from + (start - at);
        let Some((_, theirs)) = field_around(template, from_start, from_start) else { break };
        let mut covered = differs;
        if differs < ours.start {
            let prefix = common_prefix(&tail[ours.clone()], &template[theirs.clone()]);
            steps.matched(ours.start, theirs.start, prefix);
            covered = ours.start + prefix;
        }
        let suffix = common_suffix(&tail[covered..ours.end], &template[theirs.clone()]);
        steps.matched(ours.end - suffix, theirs.end - suffix, suffix);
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
            wire::put_varint(number, self.out);
        }
        self.out.extend_from_slice(new);
    }
}

/// Goes from the field at `start` to the one that covers `position`. Returns where that starts, and
/// where its contents lie: after the length, or all of it if it has none.
#[inline(always)]
fn field_around(
    message: &[u8],
    mut start: usize,
    position: usize,
) -> Option<(usize, Range<usize>)> {
    let mut rest = message.get(start..).filter(|_| position < message.len())?;
    loop {
        let (_, value) = wire::next(&mut rest).ok()?;
        let end = message.len() - rest.len();
        if end > position {
            let contents = if let Value::Bytes(bytes) = value { end - bytes.len() } else { start };
            return Some((start, contents..end));
        }
        start = end;
    }
}

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let difference = u128::from_le_bytes(*a) ^ u128::from_le_bytes(*b);
        if difference != 0 {
            return len + difference.trailing_zeros() as usize / 8;
        }
        len += a.len();
    }
    len + a[len..].iter().zip(&b[len..]).take_while(|(a, b)| a == b).count()
}

#[inline]
fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in a.as_rchunks().1.iter().rev().zip(b.as_rchunks().1.iter().rev()) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if difference != 0 {
            return len + difference.leading_zeros() as usize / 8;
        }
        len += a.len();
    }
    let (a, b) = (&a[..a.len() - len], &b[..b.len() - len]);
    len + a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}
