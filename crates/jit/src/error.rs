//! Why code could not be compiled or linked. Each kind has its own CUDA result code.

/// The result of compiling or linking.
pub type Result<T> = std::result::Result<T, Error>;

/// Why code could not be compiled or linked. The text is the tool's own log.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this code is PTX, and no PTX compiler was found: install NVIDIA's \
         libnvidia-ptxjitcompiler, or a CUDA toolkit with its bin folder on PATH or its root in \
         CUDA_HOME, or the wheel's extra ferrule-cuda[ptx], or build the program with -arch=sm_90"
    )]
    NoCompiler,
    #[error(
        "this code must be linked, and no device linker was found: install a CUDA toolkit with \
         its bin folder on PATH or its root in CUDA_HOME, or put libnvJitLink on LD_LIBRARY_PATH"
    )]
    NoLinker,
    #[error("the code is PTX, and CUDA_DISABLE_PTX_JIT is set")]
    PtxForbidden,
    #[error("{0}")]
    InvalidPtx(String),
    #[error("{0}")]
    PtxTooNew(String),
    /// The linker could not use one of its inputs.
    #[error("{0}")]
    InvalidInput(String),
    /// The inputs do not make a program: a symbol is missing or defined twice, say.
    #[error("{0}")]
    Link(String),
    #[error(transparent)]
    Image(#[from] image::Error),
    /// The tool could not be run, or broke down.
    #[error("the PTX compiler or linker did not run: {0}")]
    Tool(String),
}

impl Error {
    /// Sorts a compiler's refusal by its log, since not every tool has a status for each cause.
    pub(crate) fn from_compiler_log(log: String) -> Self {
        // The second comes from a compiler that is older than the GPU.
        if log.contains("Unsupported .version") || log.contains("for option 'gpu-name'") {
            Self::PtxTooNew(log)
        } else {
            Self::InvalidPtx(log)
        }
    }

    /// Whether the fault may lie with the tool, so that another is worth trying.
    pub(crate) fn may_be_the_tools(&self) -> bool {
        matches!(self, Self::PtxTooNew(_) | Self::InvalidInput(_) | Self::Tool(_))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Tool(error.to_string())
    }
}
