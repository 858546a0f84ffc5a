//! Bytes that the library hands over.

/// Bytes that the caller owns: a UTF-8 message, JSON or saved state. They do not end in a NUL.
pub struct Buffer(Vec<u8>);

impl Buffer {
    pub(crate) fn boxed(bytes: Vec<u8>) -> Box<Self> {
        Box::new(Self(bytes))
    }
}

/// The bytes, valid until the buffer is freed. Null for null.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_buffer_data(buffer: Option<&Buffer>) -> *const u8 {
    buffer.map_or(std::ptr::null(), |buffer| buffer.0.as_ptr())
}

/// The number of bytes. 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_buffer_len(buffer: Option<&Buffer>) -> usize {
    buffer.map_or(0, |buffer| buffer.0.len())
}

/// Frees a buffer. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_buffer_free(buffer: Option<Box<Buffer>>) {
    drop(buffer);
}
