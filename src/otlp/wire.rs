//! Protobuf fields, borrowed from the bytes they lie in.

use prost::encoding::{WireType, decode_varint, encode_varint, encoded_len_varint};

use super::ScanError;

/// The value of one field.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

/// Takes a varint off the front of `rest`.
#[inline(always)]
pub fn varint(rest: &mut &[u8]) -> Result<u64, ScanError> {
    let (value, after) = match **rest {
        [low @ ..0x80, ref after @ ..] => (low.into(), after),
        [low, high @ ..0x80, ref after @ ..] => {
            (u64::from(low & 0x7f) | u64::from(high) << 7, after)
        }
        _ => long_varint(rest)?,
    };
    *rest = after;
    Ok(value)
}

/// Out of line and by value, so that callers keep their cursor in registers.
#[cold]
fn long_varint(mut rest: &[u8]) -> Result<(u64, &[u8]), ScanError> {
    let value = decode_varint(&mut rest).map_err(|_| ScanError::Encoding)?;
    Ok((value, rest))
}

/// Takes a length and that many bytes off the front of `rest`.
#[inline(always)]
pub fn delimited<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], ScanError> {
    let len = usize::try_from(varint(rest)?).map_err(|_| ScanError::Truncated)?;
    rest.split_off(..len).ok_or(ScanError::Truncated)
}

/// Takes `N` bytes off the front of `rest`.
#[inline(always)]
pub fn fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], ScanError> {
    let (bytes, after) = rest.split_first_chunk().ok_or(ScanError::Truncated)?;
    *rest = after;
    Ok(*bytes)
}

/// Takes one field off the front of `rest`, and returns its number and value.
#[inline(always)]
pub fn next<'a>(rest: &mut &'a [u8]) -> Result<(u32, Value<'a>), ScanError> {
    let key = key(rest)?;
    Ok((key >> 3, value(key, rest)?))
}

/// What a field starts with: its number and its type.
pub const fn key_of(number: u32, wire_type: WireType) -> u32 {
    number << 3 | wire_type as u32
}

/// Takes a field's key off the front of `rest`.
#[inline(always)]
pub fn key(rest: &mut &[u8]) -> Result<u32, ScanError> {
    u32::try_from(varint(rest)?).map_err(|_| ScanError::Encoding)
}

/// Takes the value that follows `key` off the front of `rest`.
#[inline(always)]
pub fn value<'a>(key: u32, rest: &mut &'a [u8]) -> Result<Value<'a>, ScanError> {
    match key & 7 {
        _ if key < 8 => Err(ScanError::Encoding),
        2 => Ok(Value::Bytes(delimited(rest)?)),
        0 => Ok(Value::Varint(varint(rest)?)),
        1 => Ok(Value::Fixed64(u64::from_le_bytes(fixed(rest)?))),
        5 => fixed::<4>(rest).map(|_| Value::Fixed32),
        _ => Err(ScanError::Encoding),
    }
}

/// The fields of a message that was validated before: number, value, and all the field's bytes.
pub fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, Value<'_>, &[u8])> {
    std::iter::from_fn(move || {
        let before = rest;
        if rest.is_empty() {
            return None;
        }
        let (number, value) = next(&mut rest).ok()?;
        Some((number, value, &before[..before.len() - rest.len()]))
    })
}

/// The contents of each field `number` of a message that was validated before.
pub fn repeated(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |field| match field {
        (found, Value::Bytes(bytes), _) if found == number => Some(bytes),
        _ => None,
    })
}

/// Writes a varint.
#[inline(always)]
pub fn put_varint(value: usize, out: &mut Vec<u8>) {
    if value >= 0x4000 {
        return encode_varint(value as u64, out);
    }
    // One byte or two is a toss-up, which a branch would often guess wrong.
    let is_long = value >= 0x80;
    out.extend_from_slice(&[value as u8 | u8::from(is_long) << 7, (value >> 7) as u8]);
    out.truncate(out.len() - usize::from(!is_long));
}

/// Opens a length-delimited field; `len` bytes must follow.
#[inline]
pub fn put_header(number: u32, len: usize, out: &mut Vec<u8>) {
    put_varint(key_of(number, WireType::LengthDelimited) as usize, out);
    put_varint(len, out);
}

/// Writes a length-delimited field.
#[inline]
pub fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    put_header(number, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// The size of a length-delimited field numbered under 16 that holds `len` bytes.
pub fn delimited_len(len: usize) -> usize {
    1 + encoded_len_varint(len as u64) + len
}
