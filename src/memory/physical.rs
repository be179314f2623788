//! What virtual memory and pools have in common: physical memory at a location, rights to the
//! windows on it, and descriptors for other processes.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU32, Ordering};

use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use super::{Grant, Location, Rights, Traits};
use crate::core::ContextCore;
use crate::device::{self, Device};
use crate::error::{Error, Result, ensure};
use crate::hw::{FdExport, Gpu, MemoryWindow, Physical};

/// The kind of memory that the program asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub location: Location,
    /// Whether it may be exported.
    pub is_shareable: bool,
    pub residence: Residence,
}

/// How memory is tied to its location. Only a pool's can be managed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    Pinned,
    /// Its pages prefer the location.
    Managed,
    /// The location means nothing.
    ManagedAnywhere,
}

impl Origin {
    /// Pinned memory that stays in this process.
    pub fn private(location: Location) -> Self {
        Self { location, is_shareable: false, residence: Residence::Pinned }
    }

    pub fn is_managed(self) -> bool {
        self.residence != Residence::Pinned
    }

    /// The device that pointer queries name.
    pub(super) fn device(self) -> &'static Device {
        self.location.device().unwrap_or(&Device::all()[0])
    }

    pub fn traits(self) -> Traits {
        let (is_managed, is_shareable) = (self.is_managed(), self.is_shareable);
        Traits {
            is_on_host: self.location.device().is_none() && !is_managed,
            is_managed,
            is_shareable,
        }
    }

    /// The GPU that is to own new memory. Mapping host memory sets its owner up too, so that is
    /// one that the program uses anyway, if it can be.
    pub(super) fn owner(self) -> &'static Gpu {
        let Location::Host { node } = self.location else { return self.device().gpu };
        let current = ContextCore::current().ok().map(|context| context.device);
        let drawbacks = |device: &&Device| {
            let is_far = node.is_some() && device.gpu.numa_node() != node;
            (is_far, Some(*device) != current, !device.gpu.is_registered())
        };
        Device::all().iter().min_by_key(drawbacks).unwrap_or(self.device()).gpu
    }

    pub fn allocate(self, bytes: u64) -> Result<Physical> {
        self.allocate_through(self.owner(), bytes)
    }

    /// `gpu` is an earlier result of `owner`.
    pub(super) fn allocate_through(self, gpu: &'static Gpu, bytes: u64) -> Result<Physical> {
        match self.location {
            Location::Device(_) => Physical::video(gpu, bytes),
            Location::Host { node: None } => Physical::host(gpu, bytes),
            // An exported descriptor can hold only memory that one GPU owns.
            Location::Host { node: Some(node) } if self.is_shareable => {
                Physical::on_node(&[gpu], bytes, node)
            }
            Location::Host { node: Some(node) } => {
                // A sandbox may hide from us which GPUs are on the node.
                let others = Device::all().iter().map(|device| device.gpu);
                Physical::on_node(&[gpu].into_iter().chain(others).collect::<Vec<_>>(), bytes, node)
            }
        }
    }

    /// Fails unless such memory can be mapped for every processor that is to get a right.
    pub fn check(self, grants: &[Grant]) -> Result<()> {
        grants.iter().try_for_each(|&(user, access)| match (self.location, user) {
            (Location::Device(_), Location::Host { .. }) => Err(Error::NotSupported),
            (Location::Device(home), Location::Device(user))
                if home != user && access.is_some() =>
            {
                ensure!(user.gpu.link_to(home.gpu)?.has_access, Error::InvalidDevice);
                Ok(())
            }
            _ => Ok(()),
        })
    }

    /// A descriptor with empty slots of `slot_bytes` each, for memory that `gpu` owns.
    pub(super) fn export(
        self,
        gpu: &'static Gpu,
        purpose: Purpose,
        slots: u16,
        slot_bytes: u64,
    ) -> Result<(FdExport, Label)> {
        static EXPORTS: AtomicU32 = AtomicU32::new(0);
        let node = match self.location {
            Location::Device(_) => Label::NO_NODE,
            Location::Host { node } => node.unwrap_or(0).into(),
        };
        let id = [std::process::id(), EXPORTS.fetch_add(1, Ordering::Relaxed)];
        let label = Label { purpose, gpu: gpu.uuid, node, slot_bytes, id, unused: [0; 8] };
        ensure!(self.is_shareable, Error::InvalidValue);
        Ok((FdExport::new(gpu, slots, transmute!(label))?, label))
    }

    /// Opens what `export` made.
    pub(super) fn import(purpose: Purpose, fd: RawFd) -> Result<(Self, FdExport, Label)> {
        let label: Label = transmute!(FdExport::label(Device::all()[0].gpu, fd)?);
        if label.purpose != purpose {
            return Err(Error::InvalidValue.because("the descriptor holds something else"));
        }
        let hidden = || Error::InvalidDevice.because("the memory's GPU is not visible here");
        let location = match u16::try_from(label.node) {
            Ok(node) => Location::Host { node: Some(node) },
            Err(_) => Location::Device(Device::with_uuid(label.gpu).ok_or_else(hidden)?),
        };
        let origin = Self::private(location);
        Ok((origin, FdExport::open(device::gpu_with_uuid(label.gpu)?, fd)?, label))
    }
}

/// Says what a descriptor is for, and which version of its layout.
pub(super) type Purpose = [u8; 16];

/// Tells an export from the others that are open.
pub(super) type ExportId = [u32; 2];

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Label {
    purpose: Purpose,
    gpu: [u8; 16],
    node: u64,
    pub slot_bytes: u64,
    pub id: ExportId,
    unused: [u8; 8],
}

impl Label {
    const NO_NODE: u64 = u64::MAX;
}

/// A window whose rights are known.
pub struct Mapped {
    pub window: MemoryWindow,
    rights: Rights,
}

impl Mapped {
    /// # Safety
    /// The window must start where its memory does, and its reservations must outlive it.
    pub unsafe fn new(window: MemoryWindow) -> Self {
        Self { window, rights: Rights::default() }
    }

    pub fn rights(&self) -> Rights {
        self.rights
    }

    pub fn set_rights(&mut self, rights: Rights) -> Result<()> {
        for user in Device::all().iter().map(Location::Device).chain([Location::HOST]) {
            let access = rights.of(user);
            if access == self.rights.of(user) {
                continue;
            }
            match user {
                Location::Device(device) => self.window.allow(device.gpu, access),
                // SAFETY: the caller of `new` vouched for this.
                Location::Host { .. } => unsafe { self.window.allow_host(access) },
            }?;
            self.rights = self.rights.with(user, access);
        }
        Ok(())
    }
}

/// Applies the grants to all of the windows, or to none.
pub(super) fn grant(windows: &mut [&mut Mapped], grants: &[Grant]) -> Result<()> {
    let before: Vec<_> = windows.iter().map(|mapped| mapped.rights).collect();
    let outcome =
        windows.iter_mut().try_for_each(|mapped| mapped.set_rights(mapped.rights.after(grants)));
    if outcome.is_err() {
        for (mapped, rights) in windows.iter_mut().zip(before) {
            // This failure has been reported too, and the first is the one to return.
            let _ = mapped.set_rights(rights);
        }
    }
    outcome
}
