//! Starts the checker if `SOFTGPU_CHECK` asks for it, and connects it to the driver and to the kernels.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use check::{Checker, ClusterCheck, Note, Settings, Suppressions};
use check_abi::{FindListener, Listener};
use nv_abi::qmd::{self, Qmd};
use sass::Grid;

use crate::config::{CONFIG, fatal};
use crate::sys;

/// The driver asks for this once, before it makes anything.
#[unsafe(no_mangle)]
pub extern "C" fn softgpu_checker() -> Option<Listener> {
    const _: FindListener = softgpu_checker;
    (!CONFIG.checks.is_empty()).then(|| {
        Checker::start(settings);
        hear as Listener
    })
}

extern "C" fn hear(note: &Note<'_>) {
    let _uncancellable = sys::Uncancellable::new();
    if let Some(checker) = Checker::get() {
        // SAFETY: notes come from Ferrule's driver, whose timelines and heaps are as the checker needs.
        unsafe { checker.hear(note) }
    }
}

fn settings() -> Settings {
    let read = |path: &Path| {
        Suppressions::read(path).unwrap_or_else(|error| fatal(&format!("{path:?}: {error}")))
    };
    let open = |path: &Path| {
        let file = File::options().create(true).append(true).open(path).and_then(sys::above_stdio);
        file.unwrap_or_else(|error| fatal(&format!("cannot write findings to {path:?}: {error}")))
    };
    Settings {
        checks: CONFIG.checks.clone(),
        suppressions: CONFIG.suppressions.as_deref().map(read).unwrap_or_default(),
        log: CONFIG.check_log.as_deref().map(open),
    }
}

/// This runs after the program's exit handlers and destructors, which may still free memory.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_VERY_END: extern "C" fn() = {
    extern "C" fn finish() {
        Checker::get().inspect(|checker| checker.finish());
    }
    finish
};

/// The checker's side of one grid.
#[derive(Default)]
pub struct GridCheck {
    /// The driver knows a launch by the semaphore and the payload that its end releases.
    release: Option<(u64, u32)>,
    /// Looked up by the first cluster, outside the model's lock.
    launch: OnceLock<Option<Arc<check::Launch>>>,
}

impl GridCheck {
    pub fn new(words: &Qmd) -> Self {
        let enabled = (0..qmd::RELEASES).find(|&i| qmd::RELEASE_ENABLE[i].is_set(words));
        let release = enabled.filter(|_| Checker::get().is_some()).map(|i| {
            let payload = qmd::RELEASE_SEMAPHORE_PAYLOAD[i].get(words);
            (qmd::RELEASE_SEMAPHORE_ADDR[i].get(words), payload as u32)
        });
        Self { release, launch: OnceLock::new() }
    }

    /// `None` unless the grid is one of the program's, and is being checked.
    pub fn cluster(&self, grid: &Grid, index: u64) -> Option<ClusterCheck> {
        let (semaphore, payload) = self.release?;
        let launch = self.launch.get_or_init(|| Checker::get()?.launch(semaphore, payload, grid));
        Some(ClusterCheck::new(launch.as_ref()?, index))
    }
}
