//! Status codes, and the way errors and arguments cross the boundary.

use std::fmt::Display;

use oddtrace_core::engine::{Refusal, guarded};
use oddtrace_core::otlp::ScanError;

use crate::buffer::Buffer;

/// The call succeeded.
pub const ODDTRACE_OK: u32 = 0;
/// A required pointer is null, or a number is out of range.
pub const ODDTRACE_INVALID_ARGUMENT: u32 = 1;
/// A setting cannot be used. The message names its key.
pub const ODDTRACE_BAD_CONFIG: u32 = 2;
/// The model file cannot be used. The message names it and the cause.
pub const ODDTRACE_BAD_MODEL: u32 = 3;
/// The bytes are not an OTLP trace request.
pub const ODDTRACE_MALFORMED: u32 = 4;
/// There is no room now. The batch may be pushed again.
pub const ODDTRACE_FULL: u32 = 5;
/// The engine was closed.
pub const ODDTRACE_CLOSED: u32 = 6;
/// The tenant is new, and 1,000 others are active.
pub const ODDTRACE_TOO_MANY_TENANTS: u32 = 7;
/// The saved state cannot be used.
pub const ODDTRACE_BAD_STATE: u32 = 8;
/// A fault in the library. The message says what it was.
pub const ODDTRACE_PANIC: u32 = 9;
/// The batch will never fit.
pub const ODDTRACE_TOO_LARGE: u32 = 10;
/// No output is ready.
pub const ODDTRACE_EMPTY: u32 = 11;

pub(crate) struct Failure {
    status: u32,
    message: String,
}

impl Failure {
    pub(crate) fn new(status: u32, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn invalid(argument: &str) -> Self {
        Self::new(ODDTRACE_INVALID_ARGUMENT, format_args!("invalid argument `{argument}`"))
    }
}

impl From<ScanError> for Failure {
    fn from(error: ScanError) -> Self {
        let too_large = error == ScanError::TooLarge;
        Self::new(if too_large { ODDTRACE_TOO_LARGE } else { ODDTRACE_MALFORMED }, error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Full => ODDTRACE_FULL,
            Refusal::TooLarge => ODDTRACE_TOO_LARGE,
            Refusal::TooManyTenants => ODDTRACE_TOO_MANY_TENANTS,
            Refusal::Closed => ODDTRACE_CLOSED,
            Refusal::BadRuleMatches => ODDTRACE_INVALID_ARGUMENT,
        };
        Self::new(status, refusal)
    }
}

/// Where a call leaves an object that the caller then owns. It may be uninitialised before.
pub(crate) type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<Box<T>>>;

/// Runs the body of an export, and turns its failure or panic into a status and a message.
pub(crate) fn report(error: Out<'_, Buffer>, body: impl FnOnce() -> Result<(), Failure>) -> u32 {
    let result = guarded(body).unwrap_or_else(|panic| Err(Failure::new(ODDTRACE_PANIC, panic)));
    let Err(Failure { status, message }) = result else { return ODDTRACE_OK };
    if let Some(error) = error {
        error.write(Buffer::boxed(message.into_bytes()));
    }
    status
}

/// The caller's array, whose pointer may be null if it is empty.
///
/// # Safety
/// Unless `len` is 0 or `data` null, `data` must point to `len` items that stay as they are for `'a`.
pub(crate) unsafe fn array<'a, T>(
    data: *const T,
    len: usize,
    name: &str,
) -> Result<&'a [T], Failure> {
    match len {
        0 => Ok(&[]),
        _ if data.is_null() => Err(Failure::invalid(name)),
        // SAFETY: the caller vouches for a pointer that is not null.
        _ => Ok(unsafe { std::slice::from_raw_parts(data, len) }),
    }
}
