//! The `anomaly.*` attributes of a decided trace, and the span that they are spliced into.

use prost::encoding::{double, fixed32, fixed64, int32};

use crate::buffer::{Record, Shape};
use crate::detect::Finding;
use crate::otlp::{TraceId, field, key, wire};
use crate::sampling::Reweight;

/// The most that a span takes beside its name, tail and stamp: ids, kind, flags, times, the
/// lengths around them, and a trace state that grows or is new.
pub const SPAN_OVERHEAD: usize = 94 + Reweight::MAX_GROWTH;

/// Which spans carry the attributes of the trace as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Root {
    /// The span with this index.
    At(usize),
    /// None: these are late spans, and the root is not among them.
    Absent,
    /// All: they belong to no trace.
    Each,
}

/// What is written on the spans of one trace.
pub struct Stamp<'a> {
    pub score: Option<f32>,
    pub detected: Option<bool>,
    pub finding: Option<&'a Finding>,
    pub kept_by: &'a str,
    pub partial: bool,
    pub root: Root,
    pub reweight: Reweight,
}

/// How much of an encoded [`Stamp`] each span takes: all spans the start, the culprit more, and
/// the root all of it.
#[derive(Clone, Copy)]
pub struct Cuts {
    common: usize,
    culprit: Option<(usize, usize)>,
    root: Root,
    pub all: usize,
}

impl Cuts {
    pub fn for_span(&self, index: usize) -> usize {
        match self.culprit {
            _ if self.root == Root::At(index) || self.root == Root::Each => self.all,
            Some((culprit, len)) if culprit == index => len,
            _ => self.common,
        }
    }
}

impl Stamp<'_> {
    /// Replaces `out` with the attributes, as fields of a span.
    pub fn encode(&self, out: &mut Vec<u8>) -> Cuts {
        out.clear();
        if let Some(score) = self.score {
            open_attribute(key::SCORE, 1 + size_of::<f64>(), out);
            double::encode(field::DOUBLE_VALUE, &score.into(), out);
        }
        if let Some(detected) = self.detected {
            put_flag(key::DETECTED, detected, out);
        }
        let common = out.len();
        let culprit = self.finding.map(|finding| {
            put_text(key::REASON, finding.reason.as_str(), out);
            put_text(key::SERVICE, &finding.service, out);
            put_text(key::OPERATION, &finding.operation, out);
            put_text(key::SPAN_ID, &format!("{:016x}", finding.span_id), out);
            put_text(key::EXPLANATION, &finding.explanation, out);
            (finding.span, out.len())
        });
        put_text(key::KEPT_BY, self.kept_by, out);
        if self.partial {
            put_flag(key::PARTIAL, true, out);
        }
        Cuts { common, culprit, root: self.root, all: out.len() }
    }
}

/// Writes an attribute up to its value, which must follow in `value_len` bytes.
fn open_attribute(key: &str, value_len: usize, out: &mut Vec<u8>) {
    let len = wire::delimited_len(key.len()) + wire::delimited_len(value_len);
    wire::put_header(field::ATTRIBUTES, len, out);
    wire::put_bytes(field::KEY, key.as_bytes(), out);
    wire::put_header(field::VALUE, value_len, out);
}

fn put_text(key: &str, text: &str, out: &mut Vec<u8>) {
    open_attribute(key, wire::delimited_len(text.len()), out);
    wire::put_bytes(field::STRING_VALUE, text.as_bytes(), out);
}

fn put_flag(key: &str, flag: bool, out: &mut Vec<u8>) {
    open_attribute(key, 2, out);
    prost::encoding::bool::encode(field::BOOL_VALUE, &flag, out);
}

/// Appends the fields of a span, less its stamp.
pub fn write_span(
    trace_id: &TraceId,
    record: &Record<'_>,
    shape: &Shape,
    reweight: Reweight,
    out: &mut Vec<u8>,
) {
    if *trace_id != TraceId::default() {
        wire::put_bytes(field::TRACE_ID, trace_id, out);
    }
    for (number, id) in [(field::SPAN_ID, record.id), (field::PARENT_ID, record.parent_id)] {
        if id != 0 {
            wire::put_bytes(number, &id.to_be_bytes(), out);
        }
    }
    wire::put_bytes(field::NAME, &shape.name, out);
    if shape.kind != 0 {
        int32::encode(field::KIND, &shape.kind, out);
    }
    if shape.flags != 0 {
        fixed32::encode(field::FLAGS, &shape.flags, out);
    }
    fixed64::encode(field::START, &record.start, out);
    fixed64::encode(field::END, &record.end, out);
    let tail = out.len();
    record.write_tail(shape, out);
    if reweight == Reweight::Leave {
        return;
    }
    let trace_state = wire::repeated(&out[tail..], field::TRACE_STATE).last();
    if let Some(new) = reweight.apply(trace_state.unwrap_or_default()) {
        if trace_state.is_some() {
            let old = out.split_off(tail);
            let others = wire::fields(&old).filter(|other| other.0 != field::TRACE_STATE);
            others.for_each(|other| out.extend_from_slice(other.2));
        }
        wire::put_bytes(field::TRACE_STATE, &new, out);
    }
}
