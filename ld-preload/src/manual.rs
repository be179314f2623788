//! Man pages and shell completions, from the definition of the command line.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

pub const REFERENCE: &str = "\
The exit status is the program's. It is 125 if ferrule itself fails, 126 if the program cannot be \
started, and 127 if it is not found.

FERRULE_GPU and SOFTGPU_CHIP stand in for --gpu and --chip. FERRULE_LOG=info explains each refused \
call. The manual is in share/doc/ferrule, beside this command's bin folder.";

pub fn print_completions(shell: Shell, command: Command) -> Result<ExitCode> {
    // The generators would offer hidden subcommands too.
    let shown = command.get_subcommands().filter(|own| !own.is_hide_set()).cloned();
    let mut visible = Command::new("ferrule").version(crate::VERSION).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible, "ferrule", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_pages(command: Command, folder: &Path) -> Result<ExitCode> {
    clap_mangen::generate_to(command, folder)
        .with_context(|| format!("cannot write to {folder:?}"))?;
    Ok(ExitCode::SUCCESS)
}
