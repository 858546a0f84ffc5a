//! Splits a request into its spans, resources and scopes.

use std::borrow::Cow;

use prost::encoding::WireType::{LengthDelimited, SixtyFourBit, ThirtyTwoBit, Varint};

use super::schema::Message;
use super::status::Status;
use super::wire::{self, Value, key_of};
use super::{ScanError, TraceId, attribute, field, key};
use crate::span::Kind;

/// The longest request that is read.
pub const MAX_REQUEST_BYTES: usize = 1 << 30;
/// The most spans in one request. An empty span takes two bytes to send and far more to hold.
pub const MAX_REQUEST_SPANS: usize = 1 << 20;
/// About the least that a span with ids, times and a name takes on the wire.
const SMALL_SPAN_BYTES: usize = 80;

/// The keys of a span's fields. Matching on number and type at once takes one jump, not two.
const TRACE_ID: u32 = key_of(field::TRACE_ID, LengthDelimited);
const SPAN_ID: u32 = key_of(field::SPAN_ID, LengthDelimited);
const TRACE_STATE: u32 = key_of(field::TRACE_STATE, LengthDelimited);
const PARENT_ID: u32 = key_of(field::PARENT_ID, LengthDelimited);
const NAME: u32 = key_of(field::NAME, LengthDelimited);
const KIND: u32 = key_of(field::KIND, Varint);
const START: u32 = key_of(field::START, SixtyFourBit);
const END: u32 = key_of(field::END, SixtyFourBit);
const ATTRIBUTES: u32 = key_of(field::ATTRIBUTES, LengthDelimited);
const STATUS: u32 = key_of(field::STATUS, LengthDelimited);
const FLAGS: u32 = key_of(field::FLAGS, ThirtyTwoBit);

/// A stretch of the request or, counting on from its end, of [`Batch::copied`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    start: u32,
    len: u32,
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
    pub flags: u32,
    pub error: bool,
    pub http_status: u16,
    pub name: Extent,
    pub route: Extent,
    pub trace_state: Extent,
    /// The encoded fields other than ids, name, kind, flags and times.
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

/// A valid request, ready to be admitted.
#[derive(Debug)]
pub struct Batch<'a> {
    pub(crate) groups: Vec<Group>,
    pub(crate) spans: Vec<Scanned>,
    request: Cow<'a, [u8]>,
    /// Fields that belong together, and lie apart in the request.
    copied: Vec<u8>,
    content_len: usize,
}

impl<'a> Batch<'a> {
    /// Validates an `ExportTraceServiceRequest` and finds its spans.
    pub fn scan(request: &'a [u8]) -> Result<Self, ScanError> {
        if request.len() > MAX_REQUEST_BYTES {
            return Err(ScanError::TooLarge);
        }
        let mut scanner = Scanner {
            request,
            groups: Vec::new(),
            spans: Vec::with_capacity((request.len() / SMALL_SPAN_BYTES).min(8192)),
            copied: Vec::new(),
            content_len: 0,
        };
        let mut rest = request;
        while !rest.is_empty() {
            match wire::next(&mut rest)? {
                (field::RESOURCE_SPANS, Value::Bytes(bytes)) => scanner.scan_resource(bytes)?,
                (number, value) => Message::Request.check_field(number, value)?,
            }
        }
        let Scanner { groups, spans, copied, content_len, .. } = scanner;
        Ok(Self { groups, spans, request: request.into(), copied, content_len })
    }

    /// The batch with a copy of its request.
    pub fn into_owned(self) -> Batch<'static> {
        let Self { groups, spans, request, copied, content_len } = self;
        Batch { groups, spans, request: request.into_owned().into(), copied, content_len }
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
        self.content_len
    }

    #[inline]
    pub(crate) fn bytes(&self, extent: Extent) -> &[u8] {
        let (start, len) = (extent.start as usize, extent.len as usize);
        match start.checked_sub(self.request.len()) {
            None => &self.request[start..start + len],
            Some(start) => &self.copied[start..start + len],
        }
    }
}

struct Scanner<'a> {
    request: &'a [u8],
    groups: Vec<Group>,
    spans: Vec<Scanned>,
    copied: Vec<u8>,
    content_len: usize,
}

impl Scanner<'_> {
    /// Where a part of the request lies.
    #[inline(always)]
    fn extent(&self, part: &[u8]) -> Extent {
        let start = part.as_ptr().addr() - self.request.as_ptr().addr();
        Extent { start: start as u32, len: part.len() as u32 }
    }

    /// Appends a part of the request to `whole`. Nothing else may be joined until that is complete.
    #[inline(always)]
    fn join(&mut self, whole: &mut Extent, part: &[u8]) {
        let next = self.extent(part);
        if whole.len == 0 {
            *whole = next;
        } else if whole.start + whole.len == next.start {
            whole.len += next.len;
        } else if next.len > 0 {
            *whole = self.join_by_copying(*whole, part);
        }
    }

    fn join_by_copying(&mut self, Extent { mut start, len }: Extent, part: &[u8]) -> Extent {
        if let Some(first) = self.request.get(start as usize..(start + len) as usize) {
            start = (self.request.len() + self.copied.len()) as u32;
            self.copied.extend_from_slice(first);
        }
        self.copied.extend_from_slice(part);
        Extent { start, len: len + part.len() as u32 }
    }

    fn scan_resource(&mut self, message: &[u8]) -> Result<(), ScanError> {
        let mut resource = Extent::default();
        let mut list = field::LIBRARY_SPANS;
        let mut rest = message;
        while !rest.is_empty() {
            let before = rest;
            match wire::next(&mut rest)? {
                (field::SCOPE_SPANS, Value::Bytes(_)) => list = field::SCOPE_SPANS,
                (number, value) => {
                    Message::ResourceSpans.check_field(number, value)?;
                    if number != field::LIBRARY_SPANS {
                        self.join(&mut resource, &before[..before.len() - rest.len()]);
                    }
                }
            }
        }
        self.content_len += resource.len as usize;
        wire::repeated(message, list).try_for_each(|scope| self.scan_scope(scope, resource))
    }

    fn scan_scope(&mut self, mut rest: &[u8], resource: Extent) -> Result<(), ScanError> {
        let first = self.spans.len();
        // Fields may come in any order, so the scope's own are joined after all spans.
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
            let mut scope = Extent::default();
            own.iter().for_each(|part| self.join(&mut scope, part));
            self.content_len += scope.len as usize;
            self.groups.push(Group { resource, scope, spans: first..self.spans.len() });
        }
        Ok(())
    }

    fn scan_span(&mut self, mut rest: &[u8]) -> Result<(), ScanError> {
        if self.spans.len() == MAX_REQUEST_SPANS {
            return Err(ScanError::TooLarge);
        }
        let (mut span, mut status) = (Scanned::default(), Status::default());
        // Neighbouring fields of the tail are joined together, from here on.
        let mut unjoined = rest;
        while !rest.is_empty() {
            let before = rest;
            match wire::key(&mut rest)? {
                ATTRIBUTES => {
                    let (key, value) = attribute::read(wire::delimited(&mut rest)?)?;
                    status.note(key, value);
                    if key == b"http.route" {
                        span.route = Some(value.text())
                            .filter(|route| !route.is_empty())
                            .map_or_else(Extent::default, |route| self.extent(route));
                    }
                    if !key::is_ours(key) {
                        continue;
                    }
                }
                TRACE_ID => span.trace_id = *id(&mut rest)?,
                SPAN_ID => span.id = u64::from_be_bytes(*id(&mut rest)?),
                PARENT_ID => span.parent_id = u64::from_be_bytes(*id(&mut rest)?),
                NAME => span.name = self.extent(wire::delimited(&mut rest)?),
                KIND => span.kind = wire::varint(&mut rest)? as i32,
                START => span.start = u64::from_le_bytes(wire::fixed(&mut rest)?),
                END => span.end = u64::from_le_bytes(wire::fixed(&mut rest)?),
                FLAGS => span.flags = u32::from_le_bytes(wire::fixed(&mut rest)?),
                TRACE_STATE => {
                    span.trace_state = self.extent(wire::delimited(&mut rest)?);
                    continue;
                }
                STATUS => {
                    status.code = status_code(wire::delimited(&mut rest)?)?.unwrap_or(status.code);
                    continue;
                }
                key => {
                    Message::Span.check_field(key >> 3, wire::value(key, &mut rest)?)?;
                    continue;
                }
            }
            if unjoined.len() > before.len() {
                self.join(&mut span.tail, &unjoined[..unjoined.len() - before.len()]);
            }
            unjoined = rest;
        }
        self.join(&mut span.tail, unjoined);
        span.error = status.failed(Kind::from_otlp(span.kind));
        span.http_status = status.http;
        let contents = [span.tail, span.name, span.route, span.trace_state];
        self.content_len += contents.iter().map(|extent| extent.len as usize).sum::<usize>();
        self.spans.push(span);
        Ok(())
    }
}

#[inline(always)]
fn id<'a, const N: usize>(rest: &mut &'a [u8]) -> Result<&'a [u8; N], ScanError> {
    let bytes = wire::delimited(rest)?;
    if bytes.is_empty() { Ok(&[0; N]) } else { bytes.as_array().ok_or(ScanError::IdLength) }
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
