//! Any model file that loads can score traces.
#![no_main]

use std::sync::Arc;

use libfuzzer_sys::fuzz_target;
use oddtrace_core::model::Model;
use oddtrace_fuzz::{edited, engine, pass, traffic};

const BUILTIN: &[u8] = include_bytes!("../../models/builtin.safetensors");

fuzz_target!(|input: &[u8]| {
    for file in [input, &edited(BUILTIN, input)] {
        if let Ok(model) = Model::from_bytes(file) {
            pass(&engine(Arc::new(model)), &traffic(40), 0);
        }
    }
});
