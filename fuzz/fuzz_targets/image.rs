//! Feeds arbitrary bytes to the fat binary, cubin and PTX readers, none of which may panic.

#![no_main]

#[path = "../../crates/image/tests/support/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = exercise::exercise(bytes);
});
