//! One trace of the JSON that Jaeger's UI downloads.

use foldhash::HashMap;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::cursor::{Attempt, invalid};
use super::scalars::{Id, OrNull, Scalar, Text, Unsigned};
use super::shared_ids::{Member, separate};
use super::tagged::{nanoseconds, write_attribute, write_service, write_tags};
use crate::wire::Write;

#[derive(Deserialize)]
#[serde(bound = "'de: 'a", expecting = "a Jaeger trace")]
struct Trace<'a> {
    spans: OrNull<Vec<Span<'a>>>,
    #[serde(default)]
    processes: OrNull<HashMap<String, Process<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a", expecting = "a Jaeger span")]
struct Span<'a> {
    #[serde(rename = "traceID")]
    trace_id: Id<16>,
    #[serde(rename = "spanID")]
    span_id: Id<8>,
    #[serde(default, rename = "parentSpanID")]
    parent_span_id: Id<8>,
    #[serde(default)]
    operation_name: OrNull<Text<'a>>,
    #[serde(default)]
    references: OrNull<Vec<Reference<'a>>>,
    start_time: Unsigned,
    #[serde(default)]
    duration: Unsigned,
    #[serde(default)]
    tags: OrNull<Vec<Tag<'a>>>,
    #[serde(default)]
    logs: OrNull<Vec<Log<'a>>>,
    #[serde(default, rename = "processID")]
    process_id: OrNull<Text<'a>>,
    #[serde(default)]
    process: Option<Process<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a reference")]
struct Reference<'a> {
    ref_type: Text<'a>,
    #[serde(rename = "traceID")]
    trace_id: Id<16>,
    #[serde(rename = "spanID")]
    span_id: Id<8>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a process")]
struct Process<'a> {
    service_name: OrNull<Text<'a>>,
    tags: OrNull<Vec<Tag<'a>>>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound = "'de: 'a", expecting = "a log")]
struct Log<'a> {
    timestamp: Unsigned,
    fields: OrNull<Vec<Tag<'a>>>,
}

#[derive(Deserialize, Default)]
#[serde(default, bound = "'de: 'a", expecting = "a tag")]
struct Tag<'a> {
    key: Text<'a>,
    value: Scalar<'a>,
}

/// Appends one trace to a request.
pub(super) fn read(attempt: &mut Attempt<'_>, request: &mut Vec<u8>) -> serde_json::Result<()> {
    let trace: Trace<'_> = attempt.value()?;
    let processes = trace.spans.iter().map(|span| trace.process_of(span));
    let processes = processes.collect::<serde_json::Result<Vec<_>>>()?;
    let members = trace.spans.iter().zip(&processes).map(|(span, process)| span.member(process));
    let mut members = members.collect::<serde_json::Result<Vec<_>>>()?;
    separate(&mut members);

    let spans: Vec<_> = trace.spans.iter().zip(members).zip(processes).collect();
    for run in spans.chunk_by(|a, b| std::ptr::eq(a.1, b.1)) {
        let process = run[0].1;
        request.message(1, |out| {
            out.message(1, |out| {
                write_service(&process.service_name, out);
                process.tags.iter().for_each(|tag| write_attribute(1, &tag.key, &tag.value, out));
            });
            out.message(2, |out| {
                for ((span, member), _) in run {
                    out.message(2, |out| span.write(member, out));
                }
            });
        });
    }
    Ok(())
}

impl<'a> Trace<'a> {
    fn process_of<'t>(&'t self, span: &'t Span<'a>) -> serde_json::Result<&'t Process<'a>> {
        let name = String::from_utf8_lossy(&span.process_id);
        span.process.as_ref().or_else(|| self.processes.get(&*name)).ok_or_else(|| {
            let id = const_hex::encode(span.span_id.bytes());
            invalid(format!("span {id} names the process {name:?}, which its trace does not list"))
        })
    }
}

impl Span<'_> {
    /// The first `CHILD_OF` within the trace, or else the first reference within it.
    fn parent(&self) -> Id<8> {
        (self.references.iter())
            .filter(|to| to.trace_id == self.trace_id || to.trace_id.0.is_none())
            .min_by_key(|to| *to.ref_type != *b"CHILD_OF")
            .map_or(self.parent_span_id, |to| to.span_id)
    }

    fn member(&self, process: &Process<'_>) -> serde_json::Result<Member> {
        let is_server = |tag: &Tag<'_>| {
            *tag.key == *b"span.kind"
                && matches!(&tag.value, Scalar::Text(kind) if kind == "server")
        };
        Ok(Member {
            id: self.span_id.0.map_or(0, u64::from_be_bytes),
            parent: self.parent().0.map_or(0, u64::from_be_bytes),
            service: xxh3_64(&process.service_name),
            start: nanoseconds(self.start_time.0)?,
            server: self.tags.iter().any(is_server),
            shared: false,
        })
    }

    fn write(&self, member: &Member, out: &mut Vec<u8>) {
        out.bytes(1, self.trace_id.bytes());
        out.span_id(2, member.id);
        out.span_id(4, member.parent);
        out.bytes(5, &self.operation_name);
        out.fixed64(7, member.start);
        // Jaeger prints a negative duration as a huge one, and wrapping undoes that.
        out.fixed64(8, member.start.wrapping_add(self.duration.0.wrapping_mul(1000)));
        write_tags(self.tags.iter().map(|tag| (&*tag.key, &tag.value)), out);
        for log in self.logs.iter() {
            out.message(11, |out| {
                out.fixed64(1, log.timestamp.0.saturating_mul(1000));
                for Tag { key, value } in log.fields.iter() {
                    match (&**key, value) {
                        (b"event", Scalar::Text(name)) => out.bytes(2, name.as_bytes()),
                        _ => write_attribute(3, key, value, out),
                    }
                }
            });
        }
        let parent = self.parent();
        for link in self.references.iter().filter(|to| to.span_id != parent) {
            out.message(13, |out| {
                out.bytes(1, link.trace_id.bytes());
                out.bytes(2, link.span_id.bytes());
            });
        }
    }
}
