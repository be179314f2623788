//! Gives the dynamic loader a folder that holds the libraries under the names clients ask for.
//!
//! Clients open `libcuda.so.1` or `libcuda.so`, and a build leaves only the latter. The loader
//! also splits its variables at spaces, colons and semicolons and expands `$`, with no escape.
//! A folder of symbolic links solves both. It is named after its contents, so concurrent and
//! later runs share it, and it must outlive this process because the program replaces it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// File names, each with the real path that it must lead to.
pub type Links = BTreeMap<OsString, PathBuf>;

const WRITABLE_BY_OTHERS: u32 = libc::S_IWGRP | libc::S_IWOTH;

/// Returns `natural` if the loader can use it as it is, and otherwise a folder of links.
pub fn folder_with(links: &Links, natural: &Path) -> Result<PathBuf> {
    let present = |(name, target): (&OsString, &PathBuf)| {
        natural.join(name).canonicalize().is_ok_and(|real| real == *target)
    };
    if loader_can_name(natural) && links.iter().all(present) {
        return Ok(natural.to_owned());
    }

    let folder = named_after(links)?;
    make_folder(&folder)?;
    for (name, target) in links {
        let link = folder.join(name);
        unless_it_exists(symlink(target, &link))
            .with_context(|| format!("cannot make {link:?}"))?;
    }
    Ok(folder)
}

/// A file that holds `text`, and outlives this process.
pub fn file_with(text: &str) -> Result<PathBuf> {
    let path = named_after(text)?;
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(own_temporary_folder()?)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path)?;
    }
    Ok(path)
}

fn named_after(contents: impl Hash) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    Ok(own_temporary_folder()?.join(format!("{:016x}", hasher.finish())))
}

fn loader_can_name(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte))
}

/// `TMPDIR`, or `/tmp` if that does not exist or the loader cannot take its name.
pub fn temporary_root() -> PathBuf {
    let chosen = Some(std::env::temp_dir()).filter(|base| loader_can_name(base) && base.is_dir());
    chosen.unwrap_or_else(|| "/tmp".into())
}

/// Code is loaded from this folder, so nobody else may be able to write to it.
fn own_temporary_folder() -> Result<PathBuf> {
    // SAFETY: geteuid has no preconditions and cannot fail.
    let user = unsafe { libc::geteuid() };
    let folder = temporary_root().join(format!("ferrule-{user}"));
    make_folder(&folder)?;
    let found = fs::symlink_metadata(&folder)?;
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & WRITABLE_BY_OTHERS == 0,
        "{folder:?} is not a folder that only you can write to; remove it or set TMPDIR"
    );
    Ok(folder)
}

fn make_folder(path: &Path) -> Result<()> {
    unless_it_exists(DirBuilder::new().mode(0o755).create(path))
        .with_context(|| format!("cannot make {path:?} (set TMPDIR to a writable folder)"))
}

fn unless_it_exists(result: io::Result<()>) -> io::Result<()> {
    result
        .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
