//! Reports the instructions of a disassembly that the interpreter cannot run, or reads differently.
//!
//! `cuobjdump -sass PROGRAM | cargo run --release -p sass --example coverage`

#[path = "../tests/kernels/listing.rs"]
mod listing;

use std::collections::BTreeMap;
use std::io::{read_to_string, stdin};
use std::process::ExitCode;

fn main() -> std::io::Result<ExitCode> {
    let text = read_to_string(stdin())?;
    let lines = listing::parse(&text);
    let mut problems = BTreeMap::new();
    for line in &lines {
        if let Some(problem) = line.disagreement() {
            problems.entry(line.mnemonic()).or_insert((0, problem)).0 += 1;
        }
    }
    for (count, example) in problems.values() {
        println!("{count:6} x {example}");
    }
    let failed: usize = problems.values().map(|(count, _)| count).sum();
    println!("{} of {} instructions are understood", lines.len() - failed, lines.len());
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
