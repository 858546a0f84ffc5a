//! Any saved state that restores, even with a forged checksum, can be scored with and saved again.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use oddtrace_core::model::Model;
use oddtrace_fuzz::{edited, engine, pass, traffic};

/// The signature and the version, which the checksum follows.
const HEAD: usize = 9;

static SAVED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let engine = engine(Model::builtin());
    pass(&engine, &traffic(200), 0);
    engine.save()
});

fuzz_target!(|input: &[u8]| {
    let body = edited(&SAVED[HEAD + size_of::<u64>()..], input);
    let checksum = xxhash_rust::xxh3::xxh3_64(&body).to_le_bytes();
    for saved in [input, &[&SAVED[..HEAD], &checksum, &body].concat()] {
        let engine = engine(Model::builtin());
        if engine.restore(saved).is_ok() {
            pass(&engine, &traffic(16), 0);
            engine.save();
        }
    }
});
