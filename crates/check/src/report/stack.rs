//! Stacks of the host's threads. They are taken often and looked up seldom, so they stay addresses until then.

use std::ffi::{CStr, c_void};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use check_log::{Frame, bare_name};
use rustc_hash::FxHashSet;

use crate::lock::SignalSafeMutex;

const MAX_TAKEN: usize = 64;
const MAX_SHOWN: usize = 12;

/// Return addresses, the innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    addresses: Arc<[usize]>,
    is_from_handler: bool,
}

impl Stack {
    pub fn capture() -> Self {
        static KNOWN: LazyLock<SignalSafeMutex<FxHashSet<Arc<[usize]>>>> =
            LazyLock::new(Default::default);
        let mut found = Vec::with_capacity(MAX_TAKEN);
        backtrace::trace(|frame| {
            found.push(frame.ip() as usize);
            found.len() < MAX_TAKEN
        });
        let mut known = KNOWN.lock();
        let addresses = known.get(&found[..]).cloned().unwrap_or_else(|| found.into());
        known.insert(addresses.clone());
        Self { addresses, is_from_handler: false }
    }

    /// The stack of the code that a signal has interrupted.
    pub fn capture_in_handler() -> Self {
        Self { is_from_handler: true, ..Self::capture() }
    }

    /// The program's own frames, without those of the driver, the model and the CUDA runtime.
    pub fn frames(&self) -> Vec<Frame> {
        let located = self.addresses.iter().filter_map(|&ip| Some((ip, Module::of(ip)?)));
        let mut own = located.filter(|(_, module)| !module.is_ours()).collect::<Vec<_>>();
        if self.is_from_handler && own.len() > 1 {
            // The first is the return from the handler. The next is no return address, as the rest are.
            own.remove(0);
            own[0].0 += 1;
        }
        let mut frames: Vec<_> = own.iter().flat_map(|(ip, module)| resolve(*ip, module)).collect();
        let name = |frame: &Frame| frame.function.clone().unwrap_or_default();
        let in_runtime = frames.iter().take(MAX_SHOWN).rposition(|it| is_of_runtime(&name(it)));
        frames.drain(..in_runtime.map_or(0, |last| last + 1));
        // Of a chain of templates, only the one that the program called tells the user anything.
        let is_library = |frame: &Frame| frame.file.as_deref().is_some_and(|file| !is_users(file));
        frames.reverse();
        frames.dedup_by(|inner, outer| is_library(inner) && is_library(outer));
        frames.reverse();
        let main = frames.iter().position(|frame| name(frame) == "main");
        frames.truncate(main.map_or(MAX_SHOWN, |main| MAX_SHOWN.min(main + 1)));
        frames
    }
}

/// Whether a file is the user's, and not a header of CUDA or of the system.
pub fn is_users(file: &str) -> bool {
    let is_toolkit = |folder: &Path| folder.join("cuda_runtime.h").exists();
    !file.starts_with("/usr/include/") && !Path::new(file).ancestors().skip(1).any(is_toolkit)
}

/// The executable or library that holds some code.
struct Module {
    name: String,
    base: usize,
}

impl Module {
    fn of(address: usize) -> Option<Self> {
        // SAFETY: the struct is made of pointers. If `dladdr` succeeds, the name is a C string.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as *const c_void, &mut info) != 0).then(|| {
                let path = CStr::from_ptr(info.dli_fname).to_string_lossy();
                let name = path.rsplit('/').next().unwrap_or_default().into();
                Self { name, base: info.dli_fbase as usize }
            })
        }
    }

    fn is_ours(&self) -> bool {
        ["libsoftgpu.so", "libcuda.so", "libcudart."].iter().any(|it| self.name.starts_with(it))
    }
}

/// The runtime is usually linked into the program, and nvcc adds stubs that call it.
fn is_of_runtime(function: &str) -> bool {
    let name = bare_name(function);
    let is_call = |rest: &str| rest.starts_with(|letter: char| letter.is_ascii_uppercase());
    let prefixes = ["libcudart_static", "__cuda", "__device_stub", "__wrapper__device_stub"];
    name.strip_prefix("cuda").is_some_and(is_call) || prefixes.iter().any(|it| name.starts_with(it))
}

/// The function at a return address, and those that it is inlined into.
fn resolve(address: usize, module: &Module) -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::resolve(address as *mut c_void, |symbol| {
        let name = symbol.name().map(|it| image::demangle(&String::from_utf8_lossy(it.as_bytes())));
        let file = symbol.filename().map(|path| path.to_string_lossy().into_owned());
        frames.push(Frame { function: name, file, line: symbol.lineno() });
    });
    frames.resize_with(frames.len().max(1), Frame::default);
    for frame in frames.iter_mut().filter(|frame| frame.function.is_none()) {
        frame.function = Some(format!("{}+{:#x}", module.name, address - module.base));
    }
    frames
}
