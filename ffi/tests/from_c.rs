//! Compiles `lifecycle.c` against the header and the library, and runs it.

use std::path::Path;
use std::process::Command;

#[test]
fn a_c_program_can_use_the_library() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let this_test = std::env::current_exe().unwrap();
    let library_dir = this_test.parent().unwrap();
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("lifecycle");
    let mut compile = Command::new("cc");
    compile.args(["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]);
    compile.arg(root.join("tests/lifecycle.c")).arg("-I").arg(root.join("include"));
    compile.arg("-L").arg(library_dir).arg("-loddtrace_ffi").arg("-o").arg(&program);
    assert!(compile.status().unwrap().success());
    assert!(Command::new(program).env("LD_LIBRARY_PATH", library_dir).status().unwrap().success());
}
