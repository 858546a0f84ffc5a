//! The oddtrace engine.
//!
//! A span travels through [`otlp`], the buffer, [`graph`], [`detect`] with its [`model`],
//! [`policy`] and [`output`]. [`engine`] joins these stages and has no threads or clock of its own;
//! [`runner`] supplies both for the Collector, and [`offline`] runs it over recordings.

mod buffer;
pub mod config;
pub mod detect;
pub mod engine;
pub mod graph;
mod memory;
pub mod model;
pub mod offline;
pub mod otlp;
pub mod output;
pub mod policy;
pub mod runner;
mod sampling;
pub mod span;
pub mod stats;
mod verdicts;
