//! Appends fields to a message without building it as a struct first.

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

/// Appends protobuf fields. The first argument is the field's number.
pub trait Write {
    /// A nested message, whose fields `write` appends.
    fn message(&mut self, field: u32, write: impl FnOnce(&mut Self));
    /// Bytes or a string, even when empty, as a member of a `oneof` needs.
    fn present_bytes(&mut self, field: u32, value: &[u8]);
    /// An integer, even when 0.
    fn present_varint(&mut self, field: u32, value: u64);
    /// A time, or the bits of a double, even when 0.
    fn fixed64(&mut self, field: u32, value: u64);
    /// Flags, unless 0.
    fn fixed32(&mut self, field: u32, value: u32);

    /// Bytes or a string, unless empty.
    #[inline]
    fn bytes(&mut self, field: u32, value: &[u8]) {
        if !value.is_empty() {
            self.present_bytes(field, value);
        }
    }

    /// An integer, unless 0.
    #[inline]
    fn varint(&mut self, field: u32, value: u64) {
        if value != 0 {
            self.present_varint(field, value);
        }
    }

    /// A span id, unless 0.
    #[inline]
    fn span_id(&mut self, field: u32, id: u64) {
        if id != 0 {
            self.present_bytes(field, &id.to_be_bytes());
        }
    }
}

impl Write for Vec<u8> {
    #[inline]
    fn message(&mut self, field: u32, write: impl FnOnce(&mut Self)) {
        encode_key(field, WireType::LengthDelimited, self);
        // Most lengths fit one byte; a longer message is moved up to make room.
        self.push(0);
        let start = self.len();
        write(self);
        let length = self.len() - start;
        let extra = encoded_len_varint(length as u64) - 1;
        if extra == 0 {
            self[start - 1] = length as u8;
        } else {
            self.resize(self.len() + extra, 0);
            self.copy_within(start..start + length, start + extra);
            encode_varint(length as u64, &mut &mut self[start - 1..]);
        }
    }

    #[inline]
    fn present_bytes(&mut self, field: u32, value: &[u8]) {
        encode_key(field, WireType::LengthDelimited, self);
        encode_varint(value.len() as u64, self);
        self.extend_from_slice(value);
    }

    #[inline]
    fn present_varint(&mut self, field: u32, value: u64) {
        encode_key(field, WireType::Varint, self);
        encode_varint(value, self);
    }

    #[inline]
    fn fixed64(&mut self, field: u32, value: u64) {
        encode_key(field, WireType::SixtyFourBit, self);
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn fixed32(&mut self, field: u32, value: u32) {
        if value != 0 {
            encode_key(field, WireType::ThirtyTwoBit, self);
            self.extend_from_slice(&value.to_le_bytes());
        }
    }
}
