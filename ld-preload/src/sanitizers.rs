//! The settings that sanitizers and valgrind need in a process that runs on Ferrule. They do nothing
//! in any other, so every program gets them, and the user's own come after them.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::links;

/// The preloaded libraries come before the sanitizer's, and replace nothing that it needs. Channels
/// need addresses below 2^40, which lie in its shadow gap; NVIDIA's driver needs that option too.
const ADDRESS_SANITIZER: &str = "verify_asan_link_order=0 protect_shadow_gap=0";

pub fn variables() -> impl Iterator<Item = (&'static str, OsString)> {
    // A program must still run where no file can be written.
    let suppress =
        |option: &str, text| Some(format!("{option}={}", links::file_with(text).ok()?.to_str()?));
    let options = [
        ("ASAN_OPTIONS", Some(ADDRESS_SANITIZER.into())),
        ("TSAN_OPTIONS", suppress("suppressions", include_str!("../suppressions/tsan.txt"))),
        ("VALGRIND_OPTS", suppress("--suppressions", include_str!("../suppressions/valgrind.txt"))),
    ];
    options.into_iter().filter_map(|(name, ours)| {
        let (ours, theirs) = (ours?, env::var_os(name).unwrap_or_default());
        // An outer `ferrule run` has been here.
        let is_set = theirs.as_bytes().starts_with(ours.as_bytes());
        (!is_set).then(|| (name, [ours.into(), theirs].join(" ".as_ref())))
    })
}
