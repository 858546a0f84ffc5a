//! OTLP's protobuf encoding, as far as files need it: counting spans and writing fields.

mod write;

use prost::encoding::{WireType, decode_key, decode_varint};

pub use write::Write;

/// The bytes are not a protobuf message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("not valid OTLP protobuf: a field is garbled or cut short")]
pub struct Garbled;

/// One field of a message.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    /// Its number in the schema.
    pub number: u32,
    /// How it is encoded.
    pub kind: WireType,
    /// Its value, without key or length.
    pub value: &'a [u8],
}

impl Field<'_> {
    /// The value of a `fixed64`.
    pub fn fixed64(&self) -> Option<u64> {
        let bytes = self.value.try_into().ok().filter(|_| self.kind == WireType::SixtyFourBit);
        bytes.map(u64::from_le_bytes)
    }
}

/// The fields of a message. It ends after an error.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Garbled>> {
    std::iter::from_fn(move || {
        (!message.is_empty()).then(|| take_field(&mut message).inspect_err(|_| message = &[]))
    })
}

#[inline]
fn take_field<'a>(rest: &mut &'a [u8]) -> Result<Field<'a>, Garbled> {
    let (number, kind) = decode_key(rest).map_err(|_| Garbled)?;
    let length = match kind {
        WireType::Varint => rest.iter().position(|byte| byte & 0x80 == 0).ok_or(Garbled)? + 1,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::LengthDelimited => decode_varint(rest).map_err(|_| Garbled)? as usize,
        WireType::StartGroup | WireType::EndGroup => return Err(Garbled),
    };
    Ok(Field { number, kind, value: rest.split_off(..length).ok_or(Garbled)? })
}

/// Calls `visit` with each message in the repeated field `number`.
pub fn each<'a>(
    message: &'a [u8],
    number: u32,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Garbled>,
) -> Result<(), Garbled> {
    fields(message).try_for_each(|field| match field? {
        field if field.number != number => Ok(()),
        Field { kind: WireType::LengthDelimited, value, .. } => visit(value),
        _ => Err(Garbled),
    })
}

/// Calls `visit` with each span of a request.
pub fn each_span<'a>(
    request: &'a [u8],
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Garbled>,
) -> Result<(), Garbled> {
    each(request, 1, |resource| each(resource, 2, |scope| each(scope, 2, &mut visit)))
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
pub fn survey(request: &[u8]) -> Result<Survey, Garbled> {
    let (mut records, mut last_end, mut timed, mut ids) = (0, 0, false, 0);
    each_span(request, |record| {
        records += 1;
        for field in fields(record) {
            let field = field?;
            match (field.number, field.fixed64(), field.value.len()) {
                (7, Some(_), _) => timed = true,
                (8, Some(end), _) => {
                    (timed, last_end) = (true, last_end.max(end));
                    break;
                }
                (1, None, 16) | (2, None, 8) => ids += 1,
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok(Survey { spans: if timed || ids == 2 * records { records } else { 0 }, last_end })
}
