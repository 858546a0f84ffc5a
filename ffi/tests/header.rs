//! The committed header against the source. `ODDTRACE_UPDATE_HEADER=1` rewrites it.

use std::path::Path;

#[test]
fn the_header_matches_the_source() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let header = root.join("include/oddtrace.h");
    if std::env::var_os("ODDTRACE_UPDATE_HEADER").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    assert!(
        std::fs::read(header).unwrap() == generated,
        "the header is stale: run ODDTRACE_UPDATE_HEADER=1 cargo test -p oddtrace-ffi"
    );
}
