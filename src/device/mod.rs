//! Initialisation, and the devices that the program may see.

pub mod attributes;
mod visible;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt};

use crate::error::{Error, Result};
use crate::hw::{self, Gpu};
use crate::{settings, stream, trace};

pub struct Device {
    pub ordinal: usize,
    pub gpu: &'static Gpu,
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal == other.ordinal
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {}", self.ordinal)
    }
}

static DEVICES: OnceLock<Result<Vec<Device>>> = OnceLock::new();
static IS_READY: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Finds the devices, once. A failure is as final as a success.
pub fn init() -> Result<()> {
    if IS_FORKED.load(Ordering::Relaxed) {
        return Err(Error::NotInitialized
            .because("the driver cannot be used in a child forked after cuInit"));
    }
    DEVICES.get_or_init(find_devices).as_ref().map_err(|&error| error)?;
    IS_READY.store(true, Ordering::Release);
    Ok(())
}

/// Whether `init` has succeeded in this very process.
#[inline]
pub fn is_ready() -> bool {
    IS_READY.load(Ordering::Acquire)
}

/// Whether the process is in `exit`, where nothing may wait for the GPU on its own account.
pub fn is_exiting() -> bool {
    IS_EXITING.load(Ordering::Relaxed)
}

fn find_devices() -> Result<Vec<Device>> {
    extern "C" fn in_child() {
        // The child shares the parent's rings, and has none of its threads.
        IS_FORKED.store(true, Ordering::Relaxed);
        IS_READY.store(false, Ordering::Release);
        trace::stop();
    }
    extern "C" fn at_exit() {
        IS_EXITING.store(true, Ordering::Relaxed);
        if trace::is_on() {
            stream::finish_trace();
        }
    }

    settings::start_log();
    let mut gpus = hw::discover()?;
    trace::start();
    // SAFETY: the child's handler only stores to atomics, and this library is never unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
        libc::atexit(at_exit);
    }

    match env::var("CUDA_DEVICE_ORDER").unwrap_or_default().as_str() {
        "PCI_BUS_ID" => {}
        "" | "FASTEST_FIRST" if gpus.len() == 1 => {}
        "" | "FASTEST_FIRST" => gpus.sort_by_cached_key(|gpu| {
            let speed =
                |board: &hw::Properties| u64::from(board.sms()) * u64::from(board.clock_khz);
            std::cmp::Reverse(gpu.properties().map_or(0, speed))
        }),
        other => {
            return Err(Error::InvalidDevice.report(format_args!(
                "CUDA_DEVICE_ORDER is {other:?}: set it to FASTEST_FIRST or PCI_BUS_ID"
            )));
        }
    }

    if let Some(list) = env::var_os("CUDA_VISIBLE_DEVICES") {
        let uuids: Vec<_> = gpus.iter().map(|gpu| gpu.uuid).collect();
        gpus = visible::choose(&list.to_string_lossy(), &uuids)?
            .into_iter()
            .map(|n| gpus[n])
            .collect();
    }
    Ok(gpus.into_iter().enumerate().map(|(ordinal, gpu)| Device { ordinal, gpu }).collect())
}

impl Device {
    /// Empty until `init` has succeeded.
    pub fn all() -> &'static [Self] {
        DEVICES.get().and_then(|devices| devices.as_deref().ok()).unwrap_or_default()
    }

    /// The device that another process means.
    pub fn with_uuid(uuid: hw::Uuid) -> Result<&'static Self> {
        let found = Self::all().iter().find(|device| device.gpu.uuid == uuid);
        found.ok_or_else(|| Error::InvalidDevice.because("the memory's GPU is not visible here"))
    }

    /// From a `CUdevice`.
    pub fn get(ordinal: i32) -> Result<&'static Self> {
        usize::try_from(ordinal).ok().and_then(|n| Self::all().get(n)).ok_or(Error::InvalidDevice)
    }
}
