//! The engine's guarantees, on a simulated clock.
#![cfg(test)]

mod config;
mod failure;
mod fidelity;
mod keeping;
mod late;
mod limits;
mod memory;
mod offline;
mod rig;
mod runner;
mod scanner;
mod tenants;
mod traffic;
mod waiting;
