//! JSON exports. The outer objects and arrays are walked here, a step at a time, and each
//! resource, Jaeger trace or Zipkin span in them is parsed by serde and written as OTLP.

mod cursor;
mod jaeger;
mod otlp;
mod scalars;
mod shared_ids;
mod tagged;
mod zipkin;

use std::fmt;

use serde::Deserializer as _;
use serde::de::{self, IgnoredAny};

use super::error::Fault;
use super::source::Reader;
use super::{Cause, Place};
use cursor::Cursor;
use scalars::Text;

/// A long document is cut into requests of about this size.
const REQUEST_BYTES: usize = 1 << 20;

/// More than any wrapping that tools add.
const MAX_DEPTH: usize = 16;

/// Whether a file is JSON or blank. A bare protobuf request can begin with `\n{` too.
pub(super) fn starts(head: &[u8]) -> bool {
    let marked = matches!(head, [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let binary = head.iter().any(|&byte| byte < b' ' && !byte.is_ascii_whitespace());
    marked || (!binary && matches!(head.trim_ascii_start(), [] | [b'{' | b'[', ..]))
}

/// What an object is, going by its first telling key.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Object {
    Envelope,
    JaegerTrace,
    ZipkinSpan,
    Empty,
    Unknown,
}

#[derive(Debug, Clone, Copy)]
enum Within {
    Envelope,
    Resources,
    /// An array of anything that may stand at the top of a file.
    List,
}

pub(super) struct Json {
    cursor: Cursor,
    /// The open objects and arrays, and whether a comma comes next in each.
    open: Vec<(Within, bool)>,
    request: Vec<u8>,
    request_place: Place,
    zipkin: zipkin::Traces,
    recognised: bool,
}

impl Json {
    pub fn new(reader: Reader) -> Self {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        let text = decoder.utf8_passthru(true).strip_bom(true).build(reader);
        Self::at(Cursor::new(Vec::new(), Some(Box::new(text))))
    }

    pub fn of(text: Vec<u8>) -> Self {
        Self::at(Cursor::new(text, None))
    }

    fn at(mut cursor: Cursor) -> Self {
        let (request_place, zipkin) = (cursor.place(), zipkin::Traces::default());
        Self { cursor, open: vec![], request: vec![], request_place, zipkin, recognised: false }
    }

    pub fn next(&mut self) -> Result<Option<(Place, Vec<u8>)>, Fault> {
        loop {
            if let Some(trace) = self.zipkin.pop_if_full() {
                return Ok(Some(trace));
            }
            let Some(byte) = self.cursor.peek()? else {
                if !self.open.is_empty() {
                    return Err(Fault(self.cursor.place(), Cause::Truncated));
                }
                return Ok(self.zipkin.pop());
            };
            if self.request.is_empty() {
                self.request_place = self.cursor.place();
            }
            self.step(byte)?;
            let in_resources = matches!(self.open.last(), Some((Within::Resources, _)));
            if self.request.len() > if in_resources { REQUEST_BYTES } else { 0 } {
                // A copy has no spare capacity, and the next request needs no growing.
                let request = self.request.clone();
                self.request.clear();
                return Ok(Some((self.request_place, request)));
            }
        }
    }

    /// Reads one member of the innermost open object or array, or its end.
    fn step(&mut self, byte: u8) -> Result<(), Fault> {
        let Some((within, comma_next)) = self.open.last_mut() else { return self.value() };
        let within = *within;
        if byte == if matches!(within, Within::Envelope) { b'}' } else { b']' } {
            self.cursor.step();
            self.open.pop();
            return Ok(());
        }
        if std::mem::replace(comma_next, true) {
            self.cursor.expect(b',')?;
            if matches!(self.cursor.peek()?, Some(b'}' | b']')) {
                return Err(self.cursor.malformed("trailing comma"));
            }
        }
        match within {
            Within::Envelope => self.member(),
            Within::List => self.value(),
            Within::Resources => self.cursor.parse(|text| otlp::read(text, &mut self.request)),
        }
    }

    fn value(&mut self) -> Result<(), Fault> {
        let object = match self.cursor.peek()? {
            Some(b'[') => return self.enter(b'[', Within::List),
            Some(b'{') => self.cursor.parse(|attempt| classify(attempt.text))?,
            Some(_) => Object::Unknown,
            None => return Err(Fault(self.cursor.place(), Cause::Truncated)),
        };
        if object == Object::Unknown && !self.recognised {
            let cause = self.cursor.parse(|attempt| Ok(Cause::unknown_format(attempt.text)))?;
            return Err(Fault(self.cursor.place(), cause));
        }
        self.recognised = true;
        match object {
            Object::Envelope | Object::Empty => self.enter(b'{', Within::Envelope),
            Object::JaegerTrace => self.cursor.parse(|text| jaeger::read(text, &mut self.request)),
            Object::ZipkinSpan => {
                self.cursor.parse(|text| self.zipkin.read(text, self.request_place))
            }
            Object::Unknown => Err(self.cursor.malformed("expected an object that holds spans")),
        }
    }

    fn member(&mut self) -> Result<(), Fault> {
        let key: String = self.cursor.parse(|attempt| attempt.value())?;
        self.cursor.expect(b':')?;
        match (key.as_str(), self.cursor.peek()?) {
            (_, Some(b'n')) => self.skip(),
            ("resourceSpans" | "resource_spans" | "batches", _) => {
                self.enter(b'[', Within::Resources)
            }
            ("data" | "result" | "trace", _) => self.value(),
            _ => self.skip(),
        }
    }

    fn skip(&mut self) -> Result<(), Fault> {
        self.cursor.parse(|attempt| attempt.value::<IgnoredAny>().map(drop))
    }

    fn enter(&mut self, opening: u8, within: Within) -> Result<(), Fault> {
        if self.open.len() == MAX_DEPTH {
            return Err(self.cursor.malformed("nested too deeply"));
        }
        self.open.push((within, false));
        self.cursor.expect(opening)
    }
}

fn classify(text: &[u8]) -> serde_json::Result<Object> {
    let mut found = None;
    let parsed = serde_json::Deserializer::from_slice(text).deserialize_map(Keys(&mut found));
    // serde fails an object that is left half read.
    found.map_or(parsed, Ok)
}

struct Keys<'a>(&'a mut Option<Object>);

impl<'de> de::Visitor<'de> for Keys<'_> {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        let mut so_far = Object::Empty;
        while let Some(key) = map.next_key::<Text<'_>>()? {
            *self.0 = match &*key {
                b"resourceSpans" | b"resource_spans" | b"batches" | b"data" | b"result"
                | b"trace" | b"resourceLogs" | b"resource_logs" | b"resourceMetrics"
                | b"resource_metrics" | b"resourceProfiles" => Some(Object::Envelope),
                b"traceID" | b"processes" => Some(Object::JaegerTrace),
                b"traceId" | b"localEndpoint" => Some(Object::ZipkinSpan),
                _ => None,
            };
            if self.0.is_some() {
                break;
            }
            map.next_value::<IgnoredAny>()?;
            so_far = Object::Unknown;
        }
        Ok(so_far)
    }
}
