//! Finds the commit for `--version`.

use std::process::Command;

/// `git archive` replaces this, for a build without a repository.
const ARCHIVED: &str = "$Format:%h$";

fn git(arguments: &[&str]) -> Option<String> {
    // A copy of the sources may lie within some other repository.
    let output = Command::new("git").arg("--git-dir=../.git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Some(log) = git(&["rev-parse", "--git-path", "logs/HEAD"]) {
        println!("cargo::rerun-if-changed={log}");
    }
    let archived = Some(ARCHIVED).filter(|commit| !commit.starts_with('$'));
    let commit = git(&["rev-parse", "--short", "HEAD"]);
    println!("cargo::rustc-env=COMMIT={}", commit.as_deref().or(archived).unwrap_or("unknown"));
}
