//! OTLP's protobuf encoding, as far as files need it: counting spans and writing fields.

mod write;

use oddtrace_core::otlp::ScanError;
use oddtrace_core::otlp::wire::{Value, next};

pub use write::Write;

/// The field of a request that holds resources.
pub const RESOURCES: &[u32] = &[1];
/// The field of a resource that holds scopes, and the one that did before OTLP 0.15.
pub const SCOPES: &[u32] = &[2, 1000];
/// The field of a scope that holds spans.
pub const SPANS: &[u32] = &[2];

/// Calls `visit` with each message in a repeated field.
pub fn each<'a>(
    mut message: &'a [u8],
    numbers: &[u32],
    mut visit: impl FnMut(&'a [u8]) -> Result<(), ScanError>,
) -> Result<(), ScanError> {
    while !message.is_empty() {
        match next(&mut message)? {
            (number, _) if !numbers.contains(&number) => {}
            (_, Value::Bytes(inner)) => visit(inner)?,
            _ => return Err(ScanError::WireType),
        }
    }
    Ok(())
}

/// Calls `visit` with each span of a request.
pub fn each_span<'a>(
    request: &'a [u8],
    mut visit: impl FnMut(&'a [u8]) -> Result<(), ScanError>,
) -> Result<(), ScanError> {
    each(request, RESOURCES, |resource| {
        each(resource, SCOPES, |scope| each(scope, SPANS, &mut visit))
    })
}

/// What a quick walk over a request finds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Survey {
    /// 0 for a request of logs, metrics or profiles.
    pub spans: usize,
    /// The latest end time, in Unix nanoseconds.
    pub last_end: u64,
}

/// Counts the spans of a request. All signals nest alike and may share a file, but only a span has
/// a `fixed64` in field 7 or 8, or two ids in fields 1 and 2.
pub fn survey(request: &[u8]) -> Result<Survey, ScanError> {
    let (mut records, mut last_end, mut timed, mut ids) = (0, 0, false, 0);
    each_span(request, |mut record| {
        records += 1;
        while !record.is_empty() {
            match next(&mut record)? {
                (7, Value::Fixed64(_)) => timed = true,
                (8, Value::Fixed64(end)) => {
                    (timed, last_end) = (true, last_end.max(end));
                    break;
                }
                (1, Value::Bytes(id)) if id.len() == 16 => ids += 1,
                (2, Value::Bytes(id)) if id.len() == 8 => ids += 1,
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok(Survey { spans: if timed || ids == 2 * records { records } else { 0 }, last_end })
}
