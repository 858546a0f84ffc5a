//! Splits a request into its spans, resources and scopes.

use super::schema::Message;
use super::status::Status;
use super::wire::{self, Value};
use super::{ScanError, TraceId, attribute, field, key};
use crate::span::Kind;

/// The longest request that is read.
pub const MAX_REQUEST_BYTES: usize = 1 << 30;
/// The most spans in one request. An empty span takes two bytes to send and far more to hold.
pub const MAX_REQUEST_SPANS: usize = 1 << 20;
/// About the least that a span with ids, times and a name takes on the wire.
const SMALL_SPAN_BYTES: usize = 80;

/// A stretch of [`Batch::copied`] or of the request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    start: u32,
    len: u32,
}

impl Extent {
    fn between(start: usize, end: usize) -> Self {
        Self { start: start as u32, len: (end - start) as u32 }
    }

    #[inline]
    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..][..self.len as usize]
    }
}

/// One span of a [`Batch`].
#[derive(Debug, Default)]
pub(crate) struct Scanned {
    pub trace_id: TraceId,
    pub id: u64,
    pub parent_id: u64,
    pub start: u64,
    pub end: u64,
    /// As sent, so that a kind from a later OTLP survives.
    pub kind: i32,
    pub error: bool,
    pub http_status: u16,
    pub name: Extent,
    pub route: Extent,
    pub trace_state: Extent,
    /// The encoded fields other than ids, name, kind and times.
    pub tail: Extent,
}

/// The spans of one `ScopeSpans`.
#[derive(Debug)]
pub(crate) struct Group {
    /// The encoded fields of the `ResourceSpans`, less its spans.
    pub resource: Extent,
    /// The encoded fields of the `ScopeSpans`, less its spans.
    pub scope: Extent,
    pub spans: std::ops::Range<usize>,
}

/// A valid request, ready to be admitted. It borrows nothing from the request.
#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) groups: Vec<Group>,
    pub(crate) spans: Vec<Scanned>,
    copied: Vec<u8>,
}

impl Batch {
    /// Validates an `ExportTraceServiceRequest` and finds its spans.
    pub fn scan(request: &[u8]) -> Result<Self, ScanError> {
        if request.len() > MAX_REQUEST_BYTES {
            return Err(ScanError::TooLarge);
        }
        let mut batch = Self {
            groups: Vec::new(),
            spans: Vec::with_capacity((request.len() / SMALL_SPAN_BYTES).min(1024)),
            copied: Vec::with_capacity(request.len()),
        };
        let mut rest = request;
        while !rest.is_empty() {
            match wire::next(&mut rest)? {
                (field::RESOURCE_SPANS, Value::Bytes(bytes)) => batch.scan_resource(bytes)?,
                (number, value) => Message::Request.check_field(number, value)?,
            }
        }
        Ok(batch)
    }

    /// The number of spans.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether the request had no span.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// When the last of its spans ended, in Unix nanoseconds.
    pub(crate) fn latest_end(&self) -> u64 {
        self.spans.iter().map(|span| span.end).max().unwrap_or(0)
    }

    /// The size of all but the spans' ids and times.
    pub(crate) fn content_len(&self) -> usize {
        self.copied.len()
    }

    #[inline]
    pub(crate) fn bytes(&self, extent: Extent) -> &[u8] {
        extent.of(&self.copied)
    }

    #[inline]
    fn copy(&mut self, bytes: &[u8]) -> Extent {
        let start = self.copied.len();
        if !bytes.is_empty() {
            self.copied.extend_from_slice(bytes);
        }
        Extent::between(start, self.copied.len())
    }

    fn scan_resource(&mut self, message: &[u8]) -> Result<(), ScanError> {
        let start = self.copied.len();
        let mut list = field::LIBRARY_SPANS;
        let mut rest = message;
        while !rest.is_empty() {
            let before = rest;
            match wire::next(&mut rest)? {
                (field::SCOPE_SPANS, Value::Bytes(_)) => list = field::SCOPE_SPANS,
                (number, value) => {
                    Message::ResourceSpans.check_field(number, value)?;
                    if number != field::LIBRARY_SPANS {
                        self.copy(&before[..before.len() - rest.len()]);
                    }
                }
            }
        }
        let resource = Extent::between(start, self.copied.len());
        wire::repeated(message, list).try_for_each(|scope| self.scan_scope(scope, resource))
    }

    fn scan_scope(&mut self, mut rest: &[u8], resource: Extent) -> Result<(), ScanError> {
        let first = self.spans.len();
        // Fields may come in any order, so the scope's own are copied once all spans are.
        let mut own = smallvec::SmallVec::<[&[u8]; 2]>::new();
        while !rest.is_empty() {
            let before = rest;
            match wire::next(&mut rest)? {
                (field::SPANS, Value::Bytes(span)) => self.scan_span(span)?,
                (number, value) => {
                    Message::ScopeSpans.check_field(number, value)?;
                    own.push(&before[..before.len() - rest.len()]);
                }
            }
        }
        if self.spans.len() > first {
            let start = self.copied.len();
            own.iter().for_each(|bytes| self.copied.extend_from_slice(bytes));
            let scope = Extent::between(start, self.copied.len());
            self.groups.push(Group { resource, scope, spans: first..self.spans.len() });
        }
        Ok(())
    }

    fn scan_span(&mut self, mut rest: &[u8]) -> Result<(), ScanError> {
        if self.spans.len() == MAX_REQUEST_SPANS {
            return Err(ScanError::TooLarge);
        }
        let mut span = Scanned::default();
        let mut status = Status::default();
        let [mut name, mut route, mut trace_state]: [&[u8]; 3] = Default::default();
        let tail_start = self.copied.len();
        // Neighbouring fields of the tail are copied together, from here on.
        let mut uncopied = rest;
        while !rest.is_empty() {
            let before = rest;
            match wire::next(&mut rest)? {
                (field::TRACE_ID, Value::Bytes(bytes)) => span.trace_id = id(bytes)?,
                (field::SPAN_ID, Value::Bytes(bytes)) => span.id = u64::from_be_bytes(id(bytes)?),
                (field::PARENT_ID, Value::Bytes(bytes)) => {
                    span.parent_id = u64::from_be_bytes(id(bytes)?);
                }
                (field::NAME, Value::Bytes(bytes)) => name = bytes,
                (field::KIND, Value::Varint(kind)) => span.kind = kind as i32,
                (field::START, Value::Fixed64(time)) => span.start = time,
                (field::END, Value::Fixed64(time)) => span.end = time,
                (field::ATTRIBUTES, Value::Bytes(bytes)) => {
                    let (key, value) = attribute::read(bytes)?;
                    status.note(key, value);
                    if key == b"http.route" {
                        route = value.text();
                    }
                    if !key::is_ours(key) {
                        continue;
                    }
                }
                (field::TRACE_STATE, Value::Bytes(bytes)) => {
                    trace_state = bytes;
                    continue;
                }
                (field::STATUS, Value::Bytes(bytes)) => {
                    status.code = status_code(bytes)?.unwrap_or(status.code);
                    continue;
                }
                (number, value) => {
                    Message::Span.check_field(number, value)?;
                    continue;
                }
            }
            self.copy(&uncopied[..uncopied.len() - before.len()]);
            uncopied = rest;
        }
        self.copy(uncopied);
        span.tail = Extent::between(tail_start, self.copied.len());
        span.name = self.copy(name);
        span.route = self.copy(route);
        span.trace_state = self.copy(trace_state);
        span.error = status.failed(Kind::from_otlp(span.kind));
        span.http_status = status.http;
        self.spans.push(span);
        Ok(())
    }
}

#[inline(always)]
fn id<const N: usize>(bytes: &[u8]) -> Result<[u8; N], ScanError> {
    if bytes.is_empty() { Ok([0; N]) } else { bytes.try_into().map_err(|_| ScanError::IdLength) }
}

#[inline]
fn status_code(mut rest: &[u8]) -> Result<Option<i32>, ScanError> {
    let mut code = None;
    while !rest.is_empty() {
        match wire::next(&mut rest)? {
            (field::STATUS_CODE, Value::Varint(found)) => code = Some(found as i32),
            (number, value) => Message::Status.check_field(number, value)?,
        }
    }
    Ok(code)
}

impl Kind {
    pub(crate) fn from_otlp(kind: i32) -> Self {
        match kind {
            1 => Self::Internal,
            2 => Self::Server,
            3 => Self::Client,
            4 => Self::Producer,
            5 => Self::Consumer,
            _ => Self::Unspecified,
        }
    }
}
