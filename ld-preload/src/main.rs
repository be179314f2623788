//! The `ferrule` command: starts programs on Ferrule, or on another driver for comparison.
//!
//! Unless there is a report to follow, the program replaces this process, so its exit status, signals
//! and standard streams are its own. The command's own failures use the statuses of `env(1)`.

mod check;
mod doctor;
mod gpu;
mod launch;
mod layout;
mod links;
mod manual;
mod sanitizers;
mod sigpipe;
mod smi;
mod summary;
mod supervise;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, ValueHint};
use nv_trace::Tool;

use launch::{Launcher, Target};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (commit ", env!("COMMIT"), ")");

const OWN_FAILURE: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Runs CUDA programs on Ferrule, a drop-in libcuda.so.1.
#[derive(Parser)]
#[command(name = "ferrule", version = VERSION, after_long_help = manual::REFERENCE)]
enum Cli {
    /// Run a program with Ferrule as its CUDA driver
    Run {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        program: Program,
    },
    /// Run a program on the soft GPU, and report its bad accesses, races and misused barriers
    Check(check::Arguments),
    /// Run a program and record a timeline for Perfetto, or its command stream
    Trace {
        #[command(flatten)]
        target: Target,
        /// Where to write [default: ferrule-trace.json, or stderr with --pushbuffer]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// List ioctls, methods and QMDs by name instead of writing a timeline
        #[arg(long)]
        pushbuffer: bool,
        /// Print the time by kernel and by call; the timeline is kept only with --output
        #[arg(long, conflicts_with = "pushbuffer")]
        summary: bool,
        #[command(flatten)]
        program: Program,
    },
    /// Show the GPUs, their memory and their processes, as nvidia-smi does
    Smi {
        #[command(flatten)]
        target: Target,
        /// For nvidia-smi, such as -L, --query-gpu=FIELD,... or `topo -m`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Check step by step that the driver works on this machine
    Doctor(doctor::Doctor),
    /// Print the script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual's pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// What `doctor` runs in each child process
    #[command(hide = true)]
    DoctorStep { name: String },
}

#[derive(Args)]
struct Program {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

impl Program {
    /// Becomes the program. Returns only if it cannot be started.
    fn exec(self, launcher: &Launcher) -> ExitCode {
        if let Some(tool) = Tool::run_by(self.words[0].as_ref()).filter(|_| launcher.is_ferrule()) {
            eprintln!("ferrule: {tool}");
            return ExitCode::from(OWN_FAILURE);
        }
        self.failure(&self.command(launcher).exec())
    }

    fn command(&self, launcher: &Launcher) -> Command {
        let (name, arguments) = self.words.split_first().expect("clap requires a program");
        let mut command = launcher.command(name);
        sigpipe::inherit(command.args(arguments));
        command
    }

    /// Says why the program could not be started.
    fn failure(&self, error: &std::io::Error) -> ExitCode {
        eprintln!("ferrule: cannot run {:?}: {error}", self.words[0]);
        ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
    }
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    match cli {
        Cli::Run { target, program } => Ok(program.exec(&Launcher::new(&target)?)),
        Cli::Trace { target, output, summary: true, program, .. } => {
            summary::run(Launcher::new(&target)?, output.as_deref(), &program)
        }
        Cli::Trace { target, output, pushbuffer, program, .. } => {
            let mut launcher = Launcher::new(&target)?;
            if pushbuffer {
                launcher.record_command_stream(output.as_deref())?;
            } else {
                launcher.record_timeline(&output.unwrap_or_else(|| "ferrule-trace.json".into()))?;
            }
            Ok(program.exec(&launcher))
        }
        Cli::Smi { target, arguments } => {
            let words = [smi::NAME.into()].into_iter().chain(arguments).collect();
            Ok(Program { words }.exec(&Launcher::new(&target)?))
        }
        Cli::Check(arguments) => arguments.run(),
        Cli::Doctor(doctor) => doctor.run(),
        Cli::Completions { shell } => manual::print_completions(shell, Cli::command()),
        Cli::Manual { folder } => manual::write_pages(Cli::command(), &folder),
        Cli::DoctorStep { name } => doctor::perform_step(&name),
    }
}

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|name| Path::new(&name).ends_with(smi::NAME)) {
        return smi::main();
    }
    dispatch(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("ferrule: {error:#}");
        ExitCode::from(OWN_FAILURE)
    })
}
