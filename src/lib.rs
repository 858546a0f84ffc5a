//! The oddtrace engine. The modules follow the way a span travels.

pub mod detect;
pub mod graph;
pub mod model;
pub mod span;
