//! The form in which a span is held: 28 bytes, if its attributes equal those of its shape.
//!
//! | bytes | holds |
//! |---|---|
//! | 4 | the number of its shape, and two flags |
//! | 16 | its id and its parent's |
//! | 8, or 16 if wide | its start after the trace's base time, and its duration |
//! | any, if it differs | the length of a delta, and the delta |

use std::sync::Arc;

use super::delta;
use super::shapes::{Shape, same};
use crate::otlp::{Scanned, wire};
use crate::span::{Kind, Span, Trace};

const WIDE: u32 = 1 << 31;
const DIFFERS: u32 = 1 << 30;
const NUMBER: u32 = DIFFERS - 1;
const NARROW_BYTES: usize = 28;

/// Packs spans, with room to work in.
#[derive(Default)]
pub struct Packer {
    pub bytes: Vec<u8>,
    delta: Vec<u8>,
}

impl Packer {
    #[inline]
    pub fn pack(&mut self, span: &Scanned, tail: &[u8], number: u32, shape: &Shape, base: u64) {
        let offset = span.start.wrapping_sub(base) as i64;
        let duration = span.end.wrapping_sub(span.start);
        let wide = i32::try_from(offset).is_err() || u32::try_from(duration).is_err();
        let differs = !same(tail, &shape.template);
        let head = number | if wide { WIDE } else { 0 } | if differs { DIFFERS } else { 0 };
        let mut record = [0; NARROW_BYTES];
        record[..4].copy_from_slice(&head.to_le_bytes());
        record[4..12].copy_from_slice(&span.id.to_le_bytes());
        record[12..20].copy_from_slice(&span.parent_id.to_le_bytes());
        record[20..24].copy_from_slice(&(offset as u32).to_le_bytes());
        record[24..].copy_from_slice(&(duration as u32).to_le_bytes());
        self.bytes.extend_from_slice(&record);
        if wide {
            self.bytes.extend_from_slice(&((offset >> 32) as u32).to_le_bytes());
            self.bytes.extend_from_slice(&((duration >> 32) as u32).to_le_bytes());
        }
        if differs {
            self.delta.clear();
            delta::encode(&shape.template, tail, &mut self.delta);
            wire::put_varint(self.delta.len(), &mut self.bytes);
            self.bytes.extend_from_slice(&self.delta);
        }
    }

    /// Forgets what was packed, and the room that an unusually large span took.
    pub fn trim(&mut self) {
        const KEPT_BYTES: usize = 64 << 10;
        for buffer in [&mut self.bytes, &mut self.delta] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
    }
}

/// One packed span.
pub struct Record<'a> {
    pub shape: u32,
    pub id: u64,
    pub parent_id: u64,
    pub start: u64,
    pub end: u64,
    delta: Option<&'a [u8]>,
    /// The record as it is held.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes a record off the front of `rest`.
    #[inline(always)]
    fn take(rest: &mut &'a [u8], base: u64) -> Option<Self> {
        let all = *rest;
        let word = |rest: &mut &[u8]| wire::fixed(rest).map(u32::from_le_bytes).ok();
        let long = |rest: &mut &[u8]| wire::fixed(rest).map(u64::from_le_bytes).ok();
        let narrow = &mut rest.split_off(..NARROW_BYTES)?;
        let (head, id, parent_id) = (word(narrow)?, long(narrow)?, long(narrow)?);
        let (offset, duration) = (word(narrow)?, u64::from(word(narrow)?));
        let (offset, duration) = if head & WIDE == 0 {
            (offset as i32 as u64, duration)
        } else {
            let (offset_high, duration_high) = (u64::from(word(rest)?), u64::from(word(rest)?));
            (offset_high << 32 | u64::from(offset), duration_high << 32 | duration)
        };
        let delta = if head & DIFFERS == 0 { None } else { Some(wire::delimited(rest).ok()?) };
        let start = base.wrapping_add(offset);
        let (end, bytes) = (start.wrapping_add(duration), &all[..all.len() - rest.len()]);
        Some(Self { shape: head & NUMBER, id, parent_id, start, end, delta, bytes })
    }

    pub fn tail_len(&self, shape: &Shape) -> usize {
        self.delta.map_or(shape.template.len(), delta::decoded_len)
    }

    /// Appends the span's fields other than ids, name, kind, flags and times, as they arrived.
    pub fn write_tail(&self, shape: &Shape, out: &mut Vec<u8>) {
        match self.delta {
            Some(delta) => delta::decode(&shape.template, delta, out),
            None => out.extend_from_slice(&shape.template),
        }
    }
}

/// Changes the shape number of each record in `records`.
#[inline]
pub fn renumber(mut records: &mut [u8], mut new_number: impl FnMut(u32) -> u32) {
    while let Some(record) = Record::take(&mut &*records, 0) {
        let (number, len) = (record.shape, record.bytes.len());
        if let Some(head) = records.first_chunk_mut() {
            *head = (u32::from_le_bytes(*head) & !NUMBER | new_number(number)).to_le_bytes();
        }
        records = &mut records[len..];
    }
}

/// The packed spans of one trace, in the order they arrived.
#[derive(Clone, Copy)]
pub struct PackedTrace<'a> {
    pub records: &'a [u8],
    pub span_count: usize,
    pub shapes: &'a [Arc<Shape>],
    pub base: u64,
    pub cut_short: bool,
}

impl<'a> PackedTrace<'a> {
    /// The trace as it was when it had this many spans.
    pub fn first(self, spans: usize) -> Self {
        let len = self.records().take(spans).map(|(record, _)| record.bytes.len()).sum();
        Self { records: &self.records[..len], span_count: spans, ..self }
    }

    #[inline]
    pub fn records(self) -> impl Iterator<Item = (Record<'a>, &'a Shape)> {
        let mut rest = self.records;
        std::iter::from_fn(move || {
            let record = Record::take(&mut rest, self.base)?;
            let shape = &*self.shapes[record.shape as usize];
            Some((record, shape))
        })
    }
}

impl Trace for PackedTrace<'_> {
    #[inline]
    fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.records().map(|(record, shape)| Span {
            id: record.id,
            parent_id: record.parent_id,
            start: record.start,
            end: record.end,
            name: &shape.name,
            route: &shape.route,
            kind: Kind::from_otlp(shape.kind),
            error: shape.error,
            http_status: shape.http_status,
            service: &shape.resource.parsed,
            operation_key: Some(&shape.operation_key),
        })
    }

    fn span_count(&self) -> usize {
        self.span_count
    }

    fn cut_short(&self) -> bool {
        self.cut_short
    }
}
