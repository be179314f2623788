//! Initialisation, and the devices that the program may see.

pub mod attributes;
mod mps;
pub mod resources;
mod visible;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt};

use crate::error::{Error, Result};
use crate::hw::{self, Card, Gpu};
use crate::trace::{self, Interest};
use crate::{logging, stream};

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

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ordinal.hash(state);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {}", self.ordinal)
    }
}

static DEVICES: OnceLock<Result<Vec<Device>>> = OnceLock::new();
static USABLE_GPUS: OnceLock<Vec<&'static Gpu>> = OnceLock::new();
static IS_READY: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Finds the devices, once. A failure is as final as a success.
pub fn init() -> Result<()> {
    if IS_FORKED.load(Ordering::Relaxed) {
        return Err(Error::NotInitialized
            .because("the driver cannot be used in a child forked after cuInit"));
    }
    static CAPPED: OnceLock<Result<()>> = OnceLock::new();
    let devices = DEVICES.get_or_init(find_devices).as_ref().map_err(|&error| error)?;
    (*CAPPED.get_or_init(|| mps::apply_caps(devices)))?;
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
        trace::set_interest(Interest::all(), Interest::empty());
        logging::close_in_forked_child();
        // SAFETY: this is such a child, and every call into the driver now fails.
        unsafe { hw::close_in_forked_child() };
    }
    extern "C" fn at_exit() {
        IS_EXITING.store(true, Ordering::Relaxed);
        if trace::wants(Interest::FILE) {
            stream::finish_trace();
        }
    }

    logging::start();
    nv_trace::Tool::watching().inspect(|tool| log::warn!("{tool}"));
    let mut cards = hw::discover()?;
    mps::refuse_server()?;
    trace::start();
    trace::sanitizer::start();
    crate::check::start();
    // SAFETY: the child's handler is async-signal-safe, and this library is never unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
        libc::atexit(at_exit);
    }

    match env::var("CUDA_DEVICE_ORDER").unwrap_or_default().as_str() {
        "PCI_BUS_ID" => {}
        "" | "FASTEST_FIRST" => sort_fastest_first(&mut cards),
        other => {
            return Err(Error::InvalidDevice.report(format_args!(
                "CUDA_DEVICE_ORDER is {other:?}: set it to FASTEST_FIRST or PCI_BUS_ID"
            )));
        }
    }

    let usable =
        USABLE_GPUS.get_or_init(|| cards.iter().flat_map(|card| &card.gpu).copied().collect());
    let gpus = match env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(list) => visible::gpus(&list.to_string_lossy(), &cards)?,
        None => {
            for card in &cards {
                if let Err(problem) = &card.gpu {
                    log::warn!("leaving out the GPU at {}: {problem}", card.pci);
                }
            }
            usable.clone()
        }
    };
    Ok(gpus.into_iter().enumerate().map(|(ordinal, gpu)| Device { ordinal, gpu }).collect())
}

/// Sorts by architecture, then SMs, then clock. Cards of one model keep their order,
/// whether or not they are usable.
fn sort_fastest_first(cards: &mut [Card]) {
    if cards.iter().all(|card| card.model == cards[0].model) {
        return;
    }
    let mut ranks = HashMap::<_, (u32, _)>::new();
    for card in &*cards {
        let properties = card.gpu.as_ref().ok().and_then(|gpu| gpu.properties().ok());
        let speed = properties.map(|it| (it.sms(), it.board.map(|board| board.sm_clock_khz)));
        let rank = ranks.entry(card.model).or_default();
        *rank = (card.identity.architecture, speed).max(*rank);
    }
    cards.sort_by_key(|card| Reverse(ranks[&card.model]));
}

/// Includes those that `CUDA_VISIBLE_DEVICES` hides.
pub fn usable_gpus() -> &'static [&'static Gpu] {
    USABLE_GPUS.get().map_or(&[], Vec::as_slice)
}

/// The GPU that owns another process's memory. `CUDA_VISIBLE_DEVICES` may hide it here.
pub fn gpu_with_uuid(uuid: hw::Uuid) -> Result<&'static Gpu> {
    let found = usable_gpus().iter().find(|gpu| gpu.uuid == uuid);
    let unknown = || Error::InvalidDevice.because("this process cannot open the memory's GPU");
    found.copied().ok_or_else(unknown)
}

impl Device {
    /// Empty until `init` has succeeded.
    pub fn all() -> &'static [Self] {
        DEVICES.get().and_then(|devices| devices.as_deref().ok()).unwrap_or_default()
    }

    /// The device that another process means, if it is visible here.
    pub fn with_uuid(uuid: hw::Uuid) -> Option<&'static Self> {
        Self::all().iter().find(|device| device.gpu.uuid == uuid)
    }

    /// From a `CUdevice`.
    pub fn get(ordinal: i32) -> Result<&'static Self> {
        usize::try_from(ordinal).ok().and_then(|n| Self::all().get(n)).ok_or(Error::InvalidDevice)
    }
}
