//! The C ABI. Every export catches panics, and the library keeps no global state.
#![allow(unsafe_code)]

pub mod buffer;
pub mod engine;
mod heap;
pub mod output;
pub mod status;

/// The version of this interface. It changes whenever a caller would have to.
pub const ODDTRACE_ABI_VERSION: u32 = 1;

/// The `ODDTRACE_ABI_VERSION` that the library was built with. Check it before any other call.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_abi_version() -> u32 {
    ODDTRACE_ABI_VERSION
}
