//! Where the tools are looked for, and how one build of a tool is told from another.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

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
    homes.chain(on_path).chain(in_wheels()).chain([PathBuf::from("/usr/local/cuda/bin")]).collect()
}

/// Where NVIDIA's wheels put their programs, if Ferrule is installed in a Python environment.
fn in_wheels() -> Vec<PathBuf> {
    let own = loaded_folders().into_iter().filter(|folder| folder.ends_with("lib/ferrule"));
    let siblings = own.filter_map(|folder| fs::read_dir(folder.parent()?).ok()).flatten().flatten();
    siblings
        .filter(|entry| entry.file_name().as_bytes().starts_with(b"python"))
        .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)))
        .map(|packages| packages.join("nvidia/cu13/bin"))
        .collect()
}

/// The folders that this process has loaded code from.
fn loaded_folders() -> BTreeSet<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let folder = |line: &[u8]| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let is_code = fields.split(|&byte| byte == b' ').nth(1)?.contains(&b'x');
        Path::new(OsStr::from_bytes(path)).parent().filter(|_| is_code).map(Path::to_owned)
    };
    maps.split(|&byte| byte == b'\n').filter_map(folder).collect()
}

/// What to pass to `dlopen` for a toolkit library: its bare name, its path in each toolkit, and its
/// path beside each loaded library. Python's wheels keep CUDA 13 in one folder that no path names.
pub fn library_candidates(name: &str) -> Vec<PathBuf> {
    let in_toolkit = |bin: PathBuf| ["lib64", "lib"].map(|lib| bin.with_file_name(lib).join(name));
    let beside = loaded_folders().into_iter().map(|folder| folder.join(name));
    let paths = program_folders().into_iter().flat_map(in_toolkit).chain(beside);
    [PathBuf::from(name)].into_iter().chain(paths.filter(|path| path.exists())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_looked_for_beside_loaded_code() {
        let program = env::current_exe().unwrap();
        let name = program.file_name().unwrap().to_str().unwrap();
        assert_eq!(library_candidates(name), [Path::new(name), &program]);
    }
}
