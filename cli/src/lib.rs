//! Reads trace exports and label files. The `oddtrace` commands and the trainer share it.

pub mod input;
pub mod labels;
pub mod wire;
