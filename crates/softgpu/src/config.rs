//! The `SOFTGPU_*` variables, read once. A value that makes no sense ends the process with a line
//! that names it: a test must not pass in a mode other than the one it asked for.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::LazyLock;

use check_log::{CHECKS_VARIABLE, Check, LOG_VARIABLE, SUPPRESSIONS_VARIABLE};
use nv_abi::release::RELEASES;
use nv_chip::{Profile, profile};
use sass::{Simd, Tuning};

use crate::machine::MAX_GPUS;

/// The module releases that the model can pose as. The last is the default.
const VERSIONS: [&str; RELEASES.len()] =
    ["535.274.02", "550.163.01", "570.195.03", "575.64.05", "580.105.08", "590.48.01", "595.45.04"];

/// A condition of the machine that a driver has to cope with. `docs/soft-gpu.md` describes each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Confidential,
    Exclusive,
    ExclusiveTaken,
    Prohibited,
    FabricLate,
    FabricDown,
    HmmOff,
    NeighbourWithoutHmm,
    FirstGpuMig,
    TwoNumaNodes,
    SmallGpcs,
    UnlistedBoard,
}

const STATES: [(&str, State); 12] = [
    ("confidential", State::Confidential),
    ("exclusive", State::Exclusive),
    ("exclusive-taken", State::ExclusiveTaken),
    ("prohibited", State::Prohibited),
    ("fabric-late", State::FabricLate),
    ("fabric-down", State::FabricDown),
    ("hmm-off", State::HmmOff),
    ("neighbour-without-hmm", State::NeighbourWithoutHmm),
    ("first-gpu-mig", State::FirstGpuMig),
    ("two-numa-nodes", State::TwoNumaNodes),
    ("small-gpcs", State::SmallGpcs),
    ("unlisted-board", State::UnlistedBoard),
];

impl State {
    pub fn holds(self) -> bool {
        CONFIG.states.contains(&self)
    }
}

pub struct Config {
    pub trace: Option<PathBuf>,
    pub explain: bool,
    /// Set in the unkind mode.
    pub seed: Option<u64>,
    pub gpus: usize,
    pub first_minor: u32,
    /// The board that each GPU poses as.
    pub profiles: [&'static Profile; MAX_GPUS],
    /// Overrides the memory size of every board.
    video_mib: Option<u64>,
    pub version: String,
    /// The version's major number.
    pub release: u32,
    pub nvlink: bool,
    pub gvisor: bool,
    pub strict_doorbell: bool,
    pub fail_ioctl: u64,
    pub fail_alloc: u64,
    pub threads: usize,
    /// Empty unless the checker is on.
    pub checks: Vec<Check>,
    pub check_log: Option<PathBuf>,
    pub suppressions: Option<PathBuf>,
    pub code: Tuning,
    states: Vec<State>,
}

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let (version, release) = version();
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let flag = |name| number(name, 0..=1) == Some(1);
    let chips = text("SOFTGPU_CHIP")
        .map_or(vec![&profile::H100], |list| list.split(',').map(chip).collect());
    if chips.len() > MAX_GPUS {
        fatal(&format!("SOFTGPU_CHIP names {} GPUs; give at most {MAX_GPUS}", chips.len()));
    }
    Config {
        trace: path("SOFTGPU_TRACE"),
        explain: flag("SOFTGPU_EXPLAIN"),
        seed: number("SOFTGPU_SEED", 0..=u64::MAX),
        gpus: number("SOFTGPU_GPUS", 0..=MAX_GPUS as u64).map_or(chips.len(), |n| n as usize),
        first_minor: number("SOFTGPU_FIRST_MINOR", 0..=200).unwrap_or(0) as u32,
        profiles: std::array::from_fn(|gpu| chips[gpu % chips.len()]),
        video_mib: number("SOFTGPU_VIDEO_MIB", 1..=1 << 20),
        version,
        release,
        nvlink: flag("SOFTGPU_NVLINK"),
        gvisor: flag("SOFTGPU_GVISOR"),
        strict_doorbell: flag("SOFTGPU_STRICT_DOORBELL"),
        fail_ioctl: number("SOFTGPU_FAIL_IOCTL", 0..=u64::MAX).unwrap_or(0),
        fail_alloc: number("SOFTGPU_FAIL_ALLOC", 0..=u64::MAX).unwrap_or(0),
        threads: number("SOFTGPU_THREADS", 1..=1024).map_or_else(cores, |n| n as usize),
        checks: text(CHECKS_VARIABLE)
            .map_or(Vec::new(), |list| list.split(',').flat_map(checks).collect()),
        check_log: path(LOG_VARIABLE),
        suppressions: path(SUPPRESSIONS_VARIABLE),
        code: tuning(),
        states: text("SOFTGPU_STATE")
            .map_or(Vec::new(), |list| list.split(',').map(state).collect()),
    }
});

impl Config {
    pub fn video_bytes(&self, gpu: usize) -> u64 {
        self.video_mib.unwrap_or(self.profiles[gpu].memory_mib) << 20
    }
}

fn chip(name: &str) -> &'static Profile {
    Profile::named(name.trim()).unwrap_or_else(|| {
        let names =
            Vec::from_iter(profile::ALL.iter().map(|profile| profile.short_name)).join(", ");
        fatal(&format!("SOFTGPU_CHIP has {name:?}; it takes {names}"))
    })
}

fn tuning() -> Tuning {
    let mut tuning = Tuning::default();
    if let Some(name) = text("SOFTGPU_SIMD") {
        let available = Simd::available();
        tuning.simd =
            available.iter().copied().find(|simd| simd.name() == name).unwrap_or_else(|| {
                let names = Vec::from_iter(available.iter().map(|simd| simd.name())).join(", ");
                fatal(&format!("SOFTGPU_SIMD is {name:?}; on this processor it takes {names}"))
            });
    }
    match text("SOFTGPU_COMPILE").as_deref() {
        None | Some("hot") => {}
        Some("all") => tuning.compile_after = Some(0),
        Some("none") => tuning.compile_after = None,
        Some(other) => fatal(&format!("SOFTGPU_COMPILE is {other:?}; it takes hot, all or none")),
    }
    tuning
}

fn state(name: &str) -> State {
    let known = STATES.iter().find(|(own, _)| *own == name.trim());
    known.map(|&(_, state)| state).unwrap_or_else(|| {
        let names = STATES.map(|(name, _)| name).join(", ");
        fatal(&format!("SOFTGPU_STATE has {name:?}; it takes {names}"))
    })
}

fn checks(name: &str) -> Vec<Check> {
    match name.trim() {
        "all" => Check::USUAL.into(),
        name => vec![name.parse().unwrap_or_else(|_| {
            fatal(&format!("{CHECKS_VARIABLE} has {name:?}; it takes all, {}", Check::names()))
        })],
    }
}

fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(Into::into)
}

fn text(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

fn number(name: &str, range: RangeInclusive<u64>) -> Option<u64> {
    let text = text(name)?;
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.or_else(|| {
        fatal(&format!(
            "{name} is {text:?}; give a number from {} to {}",
            range.start(),
            range.end()
        ))
    })
}

/// A full version of another release gets the nearest layouts, to show how a driver refuses it.
fn version() -> (String, u32) {
    let asked = text("SOFTGPU_MODULE").unwrap_or_else(|| VERSIONS[VERSIONS.len() - 1].to_owned());
    let known = VERSIONS.iter().find(|version| version.split('.').next() == Some(&asked));
    let version = known.map_or(asked, |&version| version.to_owned());
    let release = match version.split_once('.').and_then(|(major, _)| major.parse().ok()) {
        Some(major) => RELEASES.iter().copied().rfind(|&own| own <= major).unwrap_or(RELEASES[0]),
        None => fatal(&format!(
            "SOFTGPU_MODULE is {version:?}; give one of {RELEASES:?} or a full version"
        )),
    };
    (version, release)
}

/// Ends the process over a setting that cannot be honoured.
pub fn fatal(message: &str) -> ! {
    crate::trace::tell_user(message);
    // SAFETY: `_exit` has no preconditions. Exit handlers are skipped: they would call the driver.
    unsafe { libc::_exit(2) }
}
