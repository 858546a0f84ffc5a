//! Zipkin v2 spans. They are gathered by trace, because a shared id is resolved from both sides.

use std::collections::VecDeque;
use std::fmt;

use foldhash::HashMap;
use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64;

use super::cursor::{Attempt, invalid};
use super::scalars::{Id, OrNull, Scalar, Text, Unsigned, span_kind};
use super::shared_ids::{Member, separate};
use super::tagged::{is_resource_tag, nanoseconds, write_attribute, write_service, write_tags};
use crate::input::Place;
use crate::wire::Write;

/// A trace's spans are expected within this many spans of its first.
const SPANS_GATHERED: usize = 50_000;

const KIND_SERVER: u64 = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a", expecting = "a Zipkin span")]
struct Span<'a> {
    trace_id: Id<16>,
    id: Id<8>,
    #[serde(default)]
    parent_id: Id<8>,
    #[serde(default)]
    name: OrNull<Text<'a>>,
    #[serde(default)]
    kind: OrNull<Text<'a>>,
    #[serde(default)]
    timestamp: Unsigned,
    #[serde(default)]
    duration: Unsigned,
    #[serde(default)]
    shared: Scalar<'a>,
    #[serde(default)]
    local_endpoint: OrNull<Endpoint<'a>>,
    #[serde(default)]
    remote_endpoint: OrNull<Endpoint<'a>>,
    #[serde(default)]
    annotations: OrNull<Vec<Annotation<'a>>>,
    #[serde(default)]
    tags: OrNull<Tags<'a>>,
    binary_annotations: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "an endpoint")]
struct Endpoint<'a> {
    service_name: OrNull<Text<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound = "'de: 'a", expecting = "an annotation")]
struct Annotation<'a> {
    timestamp: Unsigned,
    value: OrNull<Text<'a>>,
    /// Only Zipkin v1 has it.
    endpoint: Option<IgnoredAny>,
}

/// An object's members, in the order written.
#[derive(Default)]
struct Tags<'a>(Vec<(Text<'a>, Scalar<'a>)>);

impl<'de: 'a, 'a> Deserialize<'de> for Tags<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Tags<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of tags")
            }
            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Tags<'de>, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Tags)
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}

/// The spans of one trace, encoded but for their ids and times.
struct Trace {
    place: Place,
    members: Vec<Member>,
    rests: Vec<Rest>,
    encoded: Vec<u8>,
}

struct Rest {
    duration: u64,
    /// Where the span's resource, and then its other fields, end in `encoded`.
    resource_end: usize,
    fields_end: usize,
}

#[derive(Default)]
pub(super) struct Traces {
    by_id: HashMap<Option<[u8; 16]>, Trace>,
    oldest_first: VecDeque<Option<[u8; 16]>>,
    spans: usize,
}

impl Traces {
    pub fn read(&mut self, attempt: &mut Attempt<'_>, place: Place) -> serde_json::Result<()> {
        let span: Span<'_> = attempt.value()?;
        let has_endpoint = |annotation: &Annotation<'_>| annotation.endpoint.is_some();
        if span.binary_annotations.is_some() || span.annotations.iter().any(has_endpoint) {
            return Err(invalid("this is Zipkin v1; export from Zipkin's /api/v2 instead"));
        }
        let trace = self.by_id.entry(span.trace_id.0).or_insert_with(|| {
            self.oldest_first.push_back(span.trace_id.0);
            Trace { place, members: Vec::new(), rests: Vec::new(), encoded: Vec::new() }
        });
        self.spans += 1;
        trace.add(&span)
    }

    pub fn pop_if_full(&mut self) -> Option<(Place, Vec<u8>)> {
        if self.spans > SPANS_GATHERED && self.by_id.len() > 1 { self.pop() } else { None }
    }

    pub fn pop(&mut self) -> Option<(Place, Vec<u8>)> {
        let id = self.oldest_first.pop_front()?;
        let trace = self.by_id.remove(&id)?;
        self.spans -= trace.members.len();
        Some((trace.place, trace.into_request(Id(id))))
    }
}

impl Trace {
    fn add(&mut self, span: &Span<'_>) -> serde_json::Result<()> {
        let (out, kind) = (&mut self.encoded, span_kind(&span.kind).unwrap_or(0));
        let tags = span.tags.0.0.iter().map(|(key, value)| (&**key, value));
        write_service(&span.local_endpoint.service_name, out);
        for (key, value) in tags.clone().filter(|(key, _)| is_resource_tag(key)) {
            write_attribute(1, key, value, out);
        }
        let resource_end = out.len();

        out.bytes(5, &span.name);
        out.varint(6, kind);
        write_tags(tags.clone().filter(|(key, _)| !is_resource_tag(key)), out);
        let peer = &span.remote_endpoint.service_name;
        if !peer.is_empty() && !tags.clone().any(|(key, _)| key == b"peer.service") {
            write_attribute(9, b"peer.service", &Scalar::Text(String::from_utf8_lossy(peer)), out);
        }
        for annotation in span.annotations.iter() {
            out.message(11, |out| {
                out.fixed64(1, annotation.timestamp.0.saturating_mul(1000));
                out.bytes(2, &annotation.value);
            });
        }

        let annotated = span.annotations.iter().map(|annotation| annotation.timestamp.0).min();
        let start = Some(span.timestamp.0).filter(|&time| time > 0).or(annotated).unwrap_or(0);
        let duration = nanoseconds(span.duration.0)?;
        self.members.push(Member {
            id: span.id.0.map_or(0, u64::from_be_bytes),
            parent: span.parent_id.0.map_or(0, u64::from_be_bytes),
            service: xxh3_64(&span.local_endpoint.service_name),
            start: nanoseconds(start)?,
            server: kind == KIND_SERVER,
            shared: span.shared.bool() == Some(true),
        });
        self.rests.push(Rest { duration, resource_end, fields_end: out.len() });
        Ok(())
    }

    fn into_request(mut self, id: Id<16>) -> Vec<u8> {
        separate(&mut self.members);
        // A span without a time would otherwise date from 1970.
        let earliest = self.members.iter().map(|span| span.start).filter(|&at| at > 0).min();
        let mut request = Vec::with_capacity(self.encoded.len() + 72 * self.members.len());
        let mut at = 0;
        for (member, rest) in self.members.iter().zip(&self.rests) {
            let start = member.start.max(earliest.unwrap_or(0));
            request.message(1, |out| {
                out.bytes(1, &self.encoded[at..rest.resource_end]);
                out.message(2, |out| {
                    out.message(2, |out| {
                        out.bytes(1, id.bytes());
                        out.span_id(2, member.id);
                        out.span_id(4, member.parent);
                        out.fixed64(7, start);
                        out.fixed64(8, start.saturating_add(rest.duration));
                        out.extend_from_slice(&self.encoded[rest.resource_end..rest.fields_end]);
                    });
                });
            });
            at = rest.fields_end;
        }
        request
    }
}
