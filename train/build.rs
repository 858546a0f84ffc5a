//! Records where libtorch is, so that the trainer runs with no library path set.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let folder = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys exports its folder");
    println!("cargo:rustc-link-arg=-Wl,-rpath,{folder}");
}
