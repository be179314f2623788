//! `ferrule check`: runs a program with the soft GPU's checker on, and reports what its processes found.

mod annotations;
mod formats;
mod log;

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use check_log::{CHECKS_VARIABLE, Check, LOG_VARIABLE, SUPPRESSIONS_VARIABLE, Suppressions};
use clap::Args;

use self::formats::Format;
use crate::launch::{Launcher, Target};
use crate::{Program, supervise};

/// The exit status when there is a finding.
const FOUND: u8 = 86;

/// PyTorch reads the first of these that is set.
const TORCH_ALLOCATOR_VARIABLES: [&str; 2] = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];
/// Makes each tensor an allocation of the driver's, in stream order and of its exact size.
const TORCH_ALLOCATOR: &str = "backend:cudaMallocAsync";

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Only these of: memory, uninitialised, races, streams, barriers
    #[arg(long, value_name = "CHECK,...", value_delimiter = ',', value_parser = check_named)]
    only: Vec<Check>,
    /// Also report the allocations that are never freed
    #[arg(long)]
    leaks: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Where to write the report [default: stderr]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A file that names kernels whose findings are not wanted
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

fn check_named(name: &str) -> Result<Check, String> {
    name.trim().parse().map_err(|_| format!("the checks are {}", Check::names()))
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let mut launcher = Launcher::new(&self.target.for_checking()?)?;
        let usual = if self.only.is_empty() { &Check::USUAL[..] } else { &self.only };
        let checks = usual.iter().chain(self.leaks.then_some(&Check::Leaks)).map(Check::to_string);
        launcher.set(CHECKS_VARIABLE, Vec::from_iter(checks).join(","));
        if let Some(path) = &self.suppressions {
            Suppressions::read(path).with_context(|| format!("cannot use {path:?}"))?;
            launcher.set(SUPPRESSIONS_VARIABLE, path::absolute(path)?);
        }
        if TORCH_ALLOCATOR_VARIABLES.iter().all(|name| env::var_os(name).is_none()) {
            launcher.set(TORCH_ALLOCATOR_VARIABLES[0], TORCH_ALLOCATOR);
        }
        let create = |path| File::create(path).with_context(|| format!("cannot write {path:?}"));
        let output = self.output.as_ref().map(create).transpose()?;
        let log =
            tempfile::NamedTempFile::with_prefix("ferrule-check-").context("cannot make a log")?;
        launcher.set(LOG_VARIABLE, path::absolute(log.path())?);

        let status = match supervise::run(&mut self.program.command(&launcher)) {
            Ok(status) => status,
            Err(error) => return Ok(self.program.failure(&error)),
        };
        let findings = log::read(log.path())?;
        drop(log);
        let report = self.format.render(&findings);
        match output {
            Some(mut file) => file.write_all(report.as_bytes()),
            None => io::stderr().write_all(report.as_bytes()),
        }
        .context("cannot write the report")?;
        if let Some(path) = self.output.filter(|_| !findings.is_empty()) {
            eprintln!("ferrule: {} in {path:?}", formats::count(&findings));
        }
        Ok(if findings.is_empty() { supervise::pass_on(status) } else { ExitCode::from(FOUND) })
    }
}
