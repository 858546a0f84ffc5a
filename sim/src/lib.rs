//! Simulated distributed systems and the traces they send, with the truth about each trace.
//!
//! The built-in model is trained on nothing else. A [`Simulation`] is plain data: take a preset,
//! change any field, and run it as often as needed with the same result. Times are in seconds, and
//! moments count from the start of the run.
//!
//! ```
//! use oddtrace_sim::{Label, Simulation};
//!
//! let shop = Simulation::shop(1);
//! assert!(shop.traces().any(|trace| trace.truth.label == Label::Anomalous));
//! let first_otlp_request = shop.exports().next().unwrap();
//! assert!(first_otlp_request.spans <= 512);
//! ```

mod dice;
mod export;
mod fault;
mod presets;
mod run;
mod simulation;
mod system;
mod timeline;
mod trace;

pub use export::{Export, Exports};
pub use fault::{Fault, FaultKind};
pub use run::Traces;
pub use simulation::{Change, ChangeKind, Noise, Simulation, Traffic};
pub use system::{
    Call, Endpoint, Entry, Mode, Pod, Repeat, Role, Service, Shape, System, Timing, When,
};
pub use trace::{Effect, Label, Mark, Record, SimTrace, Truth};
