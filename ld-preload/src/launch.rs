//! The environment in which every kind of CUDA client finds the chosen driver and GPU.
//!
//! `LD_PRELOAD` wins over any search for `libcuda.so.1`. `LD_LIBRARY_PATH` catches clients that
//! ask for `libcuda.so`. Triton links against the file in `TRITON_LIBCUDA_PATH`.
//!
//! The soft GPU is preloaded too, so that the whole program sees its device nodes: JAX looks for
//! them. Its NVML and `nvidia-smi` go first on the search paths.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;

use crate::gpu::{self, Gpu};
use crate::layout::{
    self, CUPTI_LINK_NAME, CUPTI_SONAME, DRIVER_LINK_NAME, DRIVER_SONAME, Layout, NVML_LINK_NAME,
    NVML_SONAME, SOFT_GPU, SOFT_TOOLS,
};
use crate::links::{self, Links};
use crate::{sanitizers, smi};

/// Where libc looks for a program when `PATH` is unset.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// The driver and the GPU that a subcommand works on.
#[derive(Args)]
pub struct Target {
    /// The GPU to use [default: FERRULE_GPU, else auto]
    #[arg(long, value_enum)]
    gpu: Option<gpu::Choice>,
    /// The card that the soft GPU poses as; a list gives several GPUs [default: SOFTGPU_CHIP, else h100]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true, value_parser = chip_names())]
    chip: Vec<String>,
    /// Use another libcuda.so.1, such as NVIDIA's: the file or its folder
    #[arg(long, value_name = "PATH")]
    driver: Option<PathBuf>,
}

impl Target {
    /// Checking takes the soft GPU, whatever `FERRULE_GPU` says, and notes that only Ferrule's driver gives.
    pub fn for_checking(&self) -> Result<Self> {
        ensure!(self.driver.is_none(), "only Ferrule's own driver can be checked; drop --driver");
        let is_hardware = matches!(self.gpu, Some(gpu::Choice::Hardware));
        ensure!(!is_hardware, "only the soft GPU can check a program; drop --gpu hardware");
        Ok(Self { gpu: Some(gpu::Choice::Soft), chip: self.chip.clone(), driver: None })
    }
}

fn chip_names() -> PossibleValuesParser {
    PossibleValuesParser::new(nv_chip::profile::ALL.iter().map(|profile| profile.short_name))
}

pub struct Launcher {
    gpu: Gpu,
    other_driver: Option<PathBuf>,
    variables: Vec<(&'static str, OsString)>,
}

impl Launcher {
    pub fn new(target: &Target) -> Result<Self> {
        let layout = Layout::of_this_executable()?;
        let other_driver = target.driver.is_some();
        let driver = match &target.driver {
            Some(path) => layout::other_driver(path)?,
            None => layout.library(DRIVER_SONAME).or_else(|_| layout.library(DRIVER_LINK_NAME))?,
        };
        let gpu = Gpu::choose(target.gpu)?;
        ensure!(
            target.chip.is_empty() || gpu == Gpu::Soft,
            "--chip is for the soft GPU; add --gpu soft"
        );

        let natural = driver.parent().expect("a file's real path has a parent");
        let mut links = if other_driver { companions(natural)? } else { Links::new() };
        links.extend([DRIVER_SONAME, DRIVER_LINK_NAME].map(|name| (name.into(), driver.clone())));
        if !other_driver {
            links.insert(
                CUPTI_SONAME.into(),
                layout.library(CUPTI_SONAME).or_else(|_| layout.library(CUPTI_LINK_NAME))?,
            );
        }
        if gpu == Gpu::Soft {
            links.insert(SOFT_GPU.into(), layout.library(SOFT_GPU)?);
        }
        let folder = links::folder_with(&links, natural)?;

        let tools = (gpu == Gpu::Soft).then(|| soft_tools(&layout)).transpose()?;

        // Any other driver takes the soft GPU for hardware, even a second copy of Ferrule.
        let slipped_under = other_driver && gpu == Gpu::Soft;
        let mut preload = inherited_preloads();
        preload.extend((gpu == Gpu::Soft).then(|| folder.join(SOFT_GPU).into()));
        preload.push(folder.join(DRIVER_SONAME).into());
        preload.extend((!other_driver).then(|| folder.join(CUPTI_SONAME).into()));
        let mut search = vec![folder.clone().into_os_string()];
        search.extend(tools.clone());
        search.extend(inherited_folders("LD_LIBRARY_PATH").unwrap_or_default());
        let mut path = Vec::from_iter(tools);
        path.extend(inherited_folders("PATH").unwrap_or_else(|| vec![DEFAULT_PATH.into()]));

        let mut variables = vec![
            (gpu::VARIABLE, if slipped_under { Gpu::Hardware } else { gpu }.name().into()),
            ("LD_PRELOAD", preload.join(OsStr::new(":"))),
            ("LD_LIBRARY_PATH", search.join(OsStr::new(":"))),
            ("PATH", path.join(OsStr::new(":"))),
            ("TRITON_LIBCUDA_PATH", folder.into()),
        ];
        variables.extend(
            (!target.chip.is_empty()).then(|| ("SOFTGPU_CHIP", target.chip.join(",").into())),
        );
        variables.extend(layout.fallback_toolkit().map(|home| ("CUDA_HOME", home.into())));
        variables.extend(sanitizers::variables());
        Ok(Self { gpu, other_driver: other_driver.then_some(driver), variables })
    }

    pub fn set(&mut self, variable: &'static str, value: impl Into<OsString>) {
        self.variables.push((variable, value.into()));
    }

    /// Has the driver write a timeline to `file`.
    pub fn record_timeline(&mut self, file: &Path) -> Result<()> {
        ensure!(
            self.other_driver.is_none(),
            "only Ferrule writes a timeline; use --pushbuffer with --driver"
        );
        self.variables.push(("FERRULE_TRACE", reset(file, nv_trace::EMPTY_TIMELINE)?));
        // The driver is preloaded, so NVTX finds it by this name.
        self.variables.push(("NVTX_INJECTION64_PATH", DRIVER_SONAME.into()));
        Ok(())
    }

    /// Has the command stream listed in `file`, or on stderr.
    pub fn record_command_stream(&mut self, file: Option<&Path>) -> Result<()> {
        let variable = self.command_stream_variable()?;
        self.variables
            .push((variable, file.map_or(Ok("/dev/stderr".into()), |file| reset(file, ""))?));
        Ok(())
    }

    /// The variable that names the file for the command stream.
    pub fn command_stream_variable(&self) -> Result<&'static str> {
        match (&self.other_driver, self.gpu) {
            (None, _) => Ok("FERRULE_PUSHBUFFER"),
            (Some(_), Gpu::Soft) => Ok("SOFTGPU_TRACE"),
            (Some(_), Gpu::Hardware) => bail!("another driver can be traced only with --gpu soft"),
        }
    }

    pub fn is_ferrule(&self) -> bool {
        self.other_driver.is_none()
    }

    /// Names the driver and the GPU.
    pub fn description(&self) -> String {
        let driver =
            self.other_driver.as_ref().map_or("Ferrule".into(), |path| format!("{path:?}"));
        match self.gpu {
            Gpu::Hardware => format!("{driver} on the hardware"),
            Gpu::Soft => format!("{driver} on the soft GPU"),
        }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }
}

/// The libraries that NVIDIA's driver loads from beside itself, such as its PTX compiler.
fn companions(folder: &Path) -> Result<Links> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot list {folder:?}"))?;
    Ok(entries
        .flatten()
        .filter(|entry| entry.file_name().as_bytes().starts_with(b"libnvidia-"))
        .filter_map(|entry| Some((entry.file_name(), entry.path().canonicalize().ok()?)))
        .collect())
}

/// A folder with NVML and `nvidia-smi`, which are other names for the soft GPU and this executable.
fn soft_tools(layout: &Layout) -> Result<OsString> {
    let soft_gpu = layout.library(SOFT_GPU)?;
    let mut links =
        Links::from([NVML_SONAME, NVML_LINK_NAME].map(|name| (name.into(), soft_gpu.clone())));
    links.insert(smi::NAME.into(), env::current_exe()?);
    Ok(links::folder_with(&links, &soft_gpu.with_file_name(SOFT_TOOLS))?.into())
}

/// The folders of a search path, less the one that an outer `ferrule run` added for the soft GPU.
fn inherited_folders(variable: &str) -> Option<Vec<OsString>> {
    let is_soft_tools = |folder: &Path| {
        fs::read_link(folder.join(NVML_SONAME)).is_ok_and(|target| target.ends_with(SOFT_GPU))
    };
    let inherited = env::var_os(variable).filter(|path| !path.is_empty())?;
    Some(
        env::split_paths(&inherited)
            .filter(|folder| !is_soft_tools(folder))
            .map(Into::into)
            .collect(),
    )
}

/// The user's own preloads stay first, as sanitizers require. An outer `ferrule run` loses its own.
fn inherited_preloads() -> Vec<OsString> {
    let ours = |entry: &&OsStr| {
        let name = Path::new(entry).file_name().unwrap_or_default().as_bytes();
        [DRIVER_LINK_NAME, CUPTI_LINK_NAME, SOFT_GPU]
            .iter()
            .any(|library| name.starts_with(library.as_bytes()))
    };
    let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
    (inherited.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes))
        .filter(|entry| !entry.is_empty() && !ours(entry))
        .map(OsStr::to_owned)
        .collect()
}

/// Starts an output file afresh now, so that a bad path is reported before the program runs, and
/// returns a name for it that survives a change of directory.
fn reset(file: &Path, contents: &str) -> Result<OsString> {
    fs::write(file, contents).with_context(|| format!("cannot write {file:?}"))?;
    Ok(std::path::absolute(file)?.into())
}
