//! Where the tools are looked for, and how one build of a tool is told from another.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The file that a tool was loaded from.
pub struct ToolFile {
    pub path: PathBuf,
    /// Differs between builds, which version numbers alone do not.
    pub identity: String,
}

impl ToolFile {
    pub fn new(path: &Path, version: &str) -> Option<Self> {
        let (path, metadata) = (path.canonicalize().ok()?, path.metadata().ok()?);
        let identity = format!("{path:?} {version} {} {}", metadata.len(), metadata.mtime());
        Some(Self { path, identity })
    }
}

/// An environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The folders that may hold the toolkit's programs, best first.
pub fn program_folders() -> Vec<PathBuf> {
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable);
    let path = variable("PATH").unwrap_or_default();
    // A relative entry would run whatever the working folder holds.
    let on_path =
        env::split_paths(&path).filter(|folder| folder.is_absolute()).flat_map(|folder| {
            // `nvcc` or `ptxas` may be a link to the toolkit's own folder.
            let beside = |name| Some(folder.join(name).canonicalize().ok()?.parent()?.to_owned());
            [beside("ptxas"), beside("nvcc")].into_iter().flatten()
        });
    let homes = homes.map(|home| Path::new(&home).join("bin"));
    homes.chain(on_path).chain([PathBuf::from("/usr/local/cuda/bin")]).collect()
}

/// What to pass to `dlopen` for a toolkit library: its bare name, then its path in each toolkit.
pub fn library_candidates(name: &str) -> Vec<PathBuf> {
    let in_toolkit = |bin: PathBuf| ["../lib64", "../lib"].map(|lib| bin.join(lib).join(name));
    let installed = program_folders().into_iter().flat_map(in_toolkit).filter(|path| path.exists());
    [PathBuf::from(name)].into_iter().chain(installed).collect()
}
