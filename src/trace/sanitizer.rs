//! Tells ThreadSanitizer of the order that streams give to host functions. It runs through the GPU's
//! semaphores and our own locks, and the sanitizer sees neither.
//!
//! A host function is taken to follow every call made so far, and every call that returns to follow
//! the host functions that have ended. That is more order than CUDA promises, so no report is false.

use std::ffi::c_void;
use std::sync::LazyLock;

use libloading::os::unix::Library;

use super::{Interest, set_interest, wants};

type Annotation = extern "C" fn(*const c_void);

struct Annotations {
    acquire: Annotation,
    release: Annotation,
}

static ANNOTATIONS: LazyLock<Option<Annotations>> = LazyLock::new(|| {
    let process = Library::this();
    // SAFETY: these are their types in `tsan_interface.h`, and the runtime is never unloaded.
    let find = |name: &str| unsafe { process.get::<Annotation>(name).ok().map(|symbol| *symbol) };
    Some(Annotations { acquire: find("__tsan_acquire")?, release: find("__tsan_release")? })
});

/// Only their addresses matter.
static CALLS: u8 = 0;
static HOST_FUNCTIONS: u8 = 1;

/// Starts listening, if the program was built with the sanitizer.
pub fn start() {
    if ANNOTATIONS.is_some() {
        set_interest(Interest::SANITIZER, Interest::SANITIZER);
    }
}

fn annotate(pick: fn(&Annotations) -> Annotation, order: &'static u8) {
    if let Some(Some(annotations)) = wants(Interest::SANITIZER).then(|| &*ANNOTATIONS) {
        pick(annotations)(std::ptr::from_ref(order).cast());
    }
}

pub fn call_begins() {
    annotate(|own| own.release, &CALLS);
}

pub fn call_ends() {
    annotate(|own| own.acquire, &HOST_FUNCTIONS);
}

/// Runs a function of the program's on a thread of the driver.
pub fn in_order(function: impl FnOnce()) {
    annotate(|own| own.acquire, &CALLS);
    call_ends();
    function();
    annotate(|own| own.release, &HOST_FUNCTIONS);
}
