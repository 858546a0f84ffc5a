//! What the built-in model must and must not flag, on traffic small enough to reason about.

mod changes;
mod damaged_input;
mod incomplete_traces;
mod names;
mod outliers;
mod repeatability;
mod rig;
mod usual_variety;
