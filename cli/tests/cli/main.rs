//! The readers through the library, and the commands through the built program.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod eval;
mod exporters;
mod formats;
mod labels;
mod replay;
mod report;
mod score;
mod support;
