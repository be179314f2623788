//! What surrounds the body of every entry point.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use cuda_abi::In;
use serde_json::json;

use super::log_callbacks::report_failure;
use crate::error::{Error, Result, ensure};
use crate::trace::{self, Interest, Moment, Track};
use crate::{cupti, logging};

/// When a call may be made. Each kind allows more than the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allowed {
    AfterInit,
    InHostFunction,
    Always,
}

/// A call that began while someone was listening.
struct Watched {
    start: u64,
    profiled: Option<cupti::Call>,
    /// What `profiled` points to.
    _arguments: Box<dyn Any>,
}

/// Runs the body of a function that `cuda.h` lacks, and makes its `CUresult`.
#[inline(always)]
pub fn call(name: &'static str, allowed: Allowed, body: impl FnOnce() -> Result<()>) -> u32 {
    call_with(name, allowed, || (), body)
}

/// The same for an entry point. `arguments` makes a C struct of them, if a profiler listens.
#[inline(always)]
pub fn call_with<T: 'static>(
    name: &'static str,
    allowed: Allowed,
    arguments: impl FnOnce() -> T,
    body: impl FnOnce() -> Result<()>,
) -> u32 {
    let guarded = || {
        ensure!(allowed == Allowed::Always || crate::device::is_ready(), Error::NotInitialized);
        ensure!(
            allowed != Allowed::AfterInit || !crate::stream::in_host_function(),
            Error::NotPermitted
        );
        body()
    };
    let began = trace::wants(Interest::all()).then(|| begin(name, Box::new(arguments())));
    // The panic hook has printed the message.
    let outcome = panic::catch_unwind(AssertUnwindSafe(guarded)).unwrap_or(Err(Error::Unknown));
    if outcome.is_ok() && began.is_none() { 0 } else { conclude(name, began, outcome) }
}

#[cold]
fn begin(name: &str, arguments: Box<dyn Any>) -> Box<Watched> {
    trace::sanitizer::call_begins();
    // SAFETY: these are the arguments of the entry point, and they are kept until it ends.
    let given = unsafe { In::from_raw((&raw const *arguments).cast()) };
    let profiled = trace::wants(Interest::CALLS).then(|| cupti::Call::of_driver(name, given));
    Box::new(Watched { start: trace::now(), profiled: profiled.flatten(), _arguments: arguments })
}

/// Logs a failure, and reports the end of a call whose start was reported.
#[cold]
fn conclude(name: &str, began: Option<Box<Watched>>, outcome: Result<()>) -> u32 {
    if let Err(error) = outcome {
        log::debug!("{name} gives {error}");
        report_failure(name, error);
    }
    let result = outcome.map_or_else(|error| error as u32, |()| 0);
    let Some(mut began) = began else { return result };
    trace::sanitizer::call_ends();
    if trace::wants(Interest::FILE) {
        let details =
            outcome.map_or_else(|error| json!({"result": error.to_string()}), |()| json!({}));
        let start = Moment { track: Track::this_thread(), time: began.start };
        trace::span("api", name, start, Some(trace::now()), details);
        crate::stream::flush_trace();
    }
    if let Some(call) = began.profiled.take() {
        call.exit(&result);
    }
    result
}

/// Refuses a call, and says so the first time.
#[cold]
pub fn refuse(name: &str, said: &Once) -> u32 {
    logging::start();
    said.call_once(|| log::warn!("{name} is not supported (see docs/coverage.md)"));
    conclude(name, None, Err(Error::NotSupported))
}
