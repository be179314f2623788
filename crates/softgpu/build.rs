//! Names the library, and keeps it loaded: its threads outlive any `dlclose`.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libsoftgpu.so,-z,nodelete");
    // For `softgpu_claim_nvml`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-rpath,$ORIGIN");
    println!("cargo::rerun-if-changed=build.rs");
}
