//! Simulated systems.
