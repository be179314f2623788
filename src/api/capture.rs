//! Stream capture.

use std::cell::Cell;

use super::prelude::*;

/// `CU_STREAM_CAPTURE_STATUS_NONE`.
const NOT_CAPTURING: u32 = 0;
/// `CU_STREAM_CAPTURE_MODE_RELAXED`.
const LAST_MODE: u32 = 2;

#[entry(
    cuStreamIsCapturing_ptsz,
    cuStreamGetCaptureInfo,
    cuStreamGetCaptureInfo_ptsz,
    cuStreamGetCaptureInfo_v2,
    cuStreamGetCaptureInfo_v2_ptsz,
    cuStreamGetCaptureInfo_v3,
    cuStreamGetCaptureInfo_v3_ptsz
)]
fn cuStreamIsCapturing(stream: StreamArg, status: Out<u32>) -> Result<()> {
    stream.get().and(status.set(NOT_CAPTURING))
}

#[entry]
fn cuThreadExchangeStreamCaptureMode(mode: *mut u32) -> Result<()> {
    thread_local! {
        static MODE: Cell<u32> = const { Cell::new(0) };
    }
    // SAFETY: it is this entry point's argument.
    let (new, old) = unsafe { (In::from_raw(mode), Out::from_raw(mode)) };
    let new = *new.get()?;
    Error::InvalidValue.unless(new <= LAST_MODE)?;
    old.set(MODE.replace(new))
}
