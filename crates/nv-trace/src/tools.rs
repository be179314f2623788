//! NVIDIA's debuggers and profilers. They need private functions of NVIDIA's driver, so all that
//! Ferrule can do is to recognise them and name its own.

use std::os::unix::process::parent_id;
use std::path::Path;
use std::{env, fmt, fs};

pub struct Tool {
    name: &'static str,
    command: &'static str,
    /// What it sets for the programs that it starts, if anything.
    variable: Option<&'static str>,
    instead: &'static str,
}

const TIMELINE: &str = "`ferrule trace` records a timeline, with NVTX ranges";
const FAULTS: &str = "`ferrule check` finds bad accesses and races, and names their source lines";

static TOOLS: [Tool; 4] = [
    Tool {
        name: "compute-sanitizer",
        command: "compute-sanitizer",
        variable: Some("NV_SANITIZER_INJECTION_PORT_BASE"),
        instead: FAULTS,
    },
    Tool { name: "cuda-gdb", command: "cuda-gdb", variable: None, instead: FAULTS },
    Tool {
        name: "Nsight Systems",
        command: "nsys",
        variable: Some("NSYS_PROFILING_SESSION_ID"),
        instead: TIMELINE,
    },
    Tool {
        name: "Nsight Compute",
        command: "ncu",
        variable: Some("NV_NSIGHT_INJECTION_PORT_BASE"),
        instead: TIMELINE,
    },
];

impl Tool {
    pub fn run_by(command: &Path) -> Option<&'static Self> {
        let name = command.file_name()?;
        TOOLS.iter().find(|tool| name == tool.command)
    }

    /// The tool that started this process.
    pub fn watching() -> Option<&'static Self> {
        let has_set = |tool: &&Self| tool.variable.and_then(env::var_os).is_some();
        let parent = || fs::read_link(format!("/proc/{}/exe", parent_id())).ok();
        TOOLS.iter().find(has_set).or_else(|| Self::run_by(&parent()?))
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} sees the GPU only through NVIDIA's driver; {}", self.name, self.instead)
    }
}
