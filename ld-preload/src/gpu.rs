//! Which GPU to use: `--gpu`, else `FERRULE_GPU`, else whichever the machine has.

use std::fs::File;
use std::io::ErrorKind;

use anyhow::{Result, anyhow};
use clap::ValueEnum;

pub const VARIABLE: &str = "FERRULE_GPU";
const CONTROL_DEVICE: &str = "/dev/nvidiactl";

/// What the user asked for.
#[derive(Clone, Copy, ValueEnum)]
pub enum Choice {
    /// The hardware if NVIDIA's kernel module answers, else the soft GPU
    Auto,
    /// A real GPU
    Hardware,
    /// The software model of an H100
    Soft,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gpu {
    Hardware,
    Soft,
}

impl Gpu {
    /// Settles the choice. Falling back to the soft GPU is announced in one line on stderr.
    pub fn choose(option: Option<Choice>) -> Result<Self> {
        Ok(match option.map_or_else(from_environment, Ok)? {
            Choice::Hardware => Self::Hardware,
            Choice::Soft => Self::Soft,
            Choice::Auto => detect(),
        })
    }

    /// The value of `FERRULE_GPU` that selects this GPU.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Soft => "soft",
        }
    }
}

fn from_environment() -> Result<Choice> {
    match std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        None => Ok(Choice::Auto),
        Some(value) => Choice::from_str(&value.to_string_lossy(), false)
            .map_err(|_| anyhow!("{VARIABLE} is {value:?}; set it to auto, hardware or soft")),
    }
}

fn detect() -> Gpu {
    let Err(error) = File::options().read(true).write(true).open(CONTROL_DEVICE) else {
        return Gpu::Hardware;
    };
    let cause = match error.kind() {
        ErrorKind::NotFound => "no NVIDIA GPU found".to_owned(),
        _ => format!("cannot open {CONTROL_DEVICE}: {error}"),
    };
    eprintln!("ferrule: {cause}; using the soft GPU");
    Gpu::Soft
}
