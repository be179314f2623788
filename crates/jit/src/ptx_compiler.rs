//! The compiler in NVIDIA's driver package, through the documented `nvPTXCompiler` interface.

use std::ffi::{c_char, c_int};

use crate::link::Session;
use crate::native::{self, Getter, Handle, Library, Status};
use crate::search::ToolFile;
use crate::{Backend, Error, Options, Output, Result};

const COMPILATION_FAILURE: Status = 3;
const UNSUPPORTED_PTX_VERSION: Status = 7;

pub struct PtxCompiler {
    file: ToolFile,
    create: unsafe extern "C" fn(*mut Handle, usize, *const u8) -> Status,
    compile: unsafe extern "C" fn(Handle, c_int, *const *const c_char) -> Status,
    destroy: unsafe extern "C" fn(*mut Handle) -> Status,
    program: Getter,
    error_log: Getter,
    info_log: Getter,
}

impl PtxCompiler {
    pub fn find() -> Option<Self> {
        let library = Library::open("libnvidia-ptxjitcompiler.so.1".as_ref())?;
        // SAFETY: the signatures are those of NVIDIA's PTX Compiler API reference.
        unsafe {
            Some(Self {
                file: library.file("nvPTXCompilerGetVersion")?,
                create: library.function("nvPTXCompilerCreate")?,
                compile: library.function("nvPTXCompilerCompile")?,
                destroy: library.function("nvPTXCompilerDestroy")?,
                program: library.getter("nvPTXCompilerGetCompiledProgram")?,
                error_log: library.getter("nvPTXCompilerGetErrorLog")?,
                info_log: library.getter("nvPTXCompilerGetInfoLog")?,
            })
        }
    }
}

impl Backend for PtxCompiler {
    fn file(&self) -> &ToolFile {
        &self.file
    }

    fn compile(&self, ptx: &[u8], options: &Options) -> Result<Output> {
        let mut arguments = options.ptxas_arguments();
        arguments.push(format!("--gpu-name={}", options.target_for(ptx)));
        let (text, mut handle) = (native::terminated(ptx), std::ptr::null_mut());
        // SAFETY: the text and the arguments outlive the calls that read them. The handle is used
        // by this thread alone, between its creation and its destruction.
        unsafe {
            native::check((self.create)(&mut handle, ptx.len(), text.as_ptr()))?;
            let compile = |count, arguments| (self.compile)(handle, count, arguments);
            let result = match native::with_arguments(arguments, compile) {
                native::SUCCESS => (self.program.bytes(handle))
                    .map(|cubin| Output { cubin, log: self.info_log.text(handle) }),
                UNSUPPORTED_PTX_VERSION => Err(Error::PtxTooNew(self.error_log.text(handle))),
                COMPILATION_FAILURE => Err(Error::from_compiler_log(self.error_log.text(handle))),
                status => {
                    Err(Error::Tool(format!("status {status} {}", self.error_log.text(handle))))
                }
            };
            (self.destroy)(&mut handle);
            result
        }
    }

    fn can_link(&self) -> bool {
        false
    }

    fn start_link(&self, _: &Options) -> Result<Box<dyn Session + '_>> {
        Err(Error::NoLinker)
    }
}
