//! Names the library, and keeps it loaded: its threads outlive any `dlclose`.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libsoftgpu.so,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
