//! How the GPU tells of an error: a channel's notifier or the trap handler's flag says that there
//! was one, and the debugger object says what the SMs saw.

use std::fmt;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering};

use nv_abi::fault::{Notification, mmu, warp_error, warp_esr, xid};
use nv_abi::{Handle, alloc, ctrl};

use super::client::Object;
use super::failure::Failure;
use super::gpu::Gpu;
use super::memory::{Memory, system_object};
use super::space::{Aperture, Reservation, View};
use crate::error::{Error, Result};
use crate::hw::options::Options;
use crate::hw::page_bytes;

/// The page in which the module records a channel's error.
pub struct Notifier(View);

impl Notifier {
    pub(super) fn new(gpu: &Gpu) -> Result<Self, Failure> {
        let object = system_object(gpu, alloc::Memory::TYPE_NOTIFIER, page_bytes(), None)?;
        View::new(gpu, object, Aperture::Host, Reservation::new(page_bytes(), page_bytes())?)
            .map(Self)
    }

    pub(super) fn handle(&self) -> Handle {
        self.0.object.handle
    }

    /// The Xid that stopped the channel.
    #[inline]
    pub fn error(&self) -> Option<u32> {
        let record = self.0.addresses.address() as usize
            + Notification::ERROR_RECORD * size_of::<Notification>();
        // SAFETY: both fields are aligned, and mapped for as long as `self` lives.
        let (status, xid) = unsafe {
            (
                AtomicU16::from_ptr((record + offset_of!(Notification, status)) as *mut u16),
                AtomicU32::from_ptr((record + offset_of!(Notification, info32)) as *mut u32),
            )
        };
        (status.load(Ordering::Acquire) == Notification::WRITTEN)
            .then(|| xid.load(Ordering::Relaxed))
    }
}

/// The word that the trap handler sets.
pub struct TrapFlag(Memory);

impl TrapFlag {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        Memory::pinned(gpu, page_bytes()).map(Self)
    }

    pub fn address(&self) -> u64 {
        self.0.address()
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.word(self.address()).load(Ordering::Acquire) != 0
    }
}

pub(super) struct Debugger {
    object: Object,
    sms: u32,
}

impl Debugger {
    pub fn new(gpu: &Gpu, compute_object: Handle) -> Result<Self> {
        let object = gpu.device.alloc(alloc::Debugger {
            h_app_client: gpu.client().handle,
            h_class3d_object: compute_object,
            ..Default::default()
        })?;
        // NVIDIA's choice. What matters is that it leaves out `FATAL`.
        use ctrl::SetExceptionMask as Mask;
        let exception_mask = Mask::TRAP | Mask::INT | Mask::CILP | Mask::PREEMPTION_STARTED;
        object.control(Mask { exception_mask })?;
        if Options::SM_DEBUG_MODE.is_on() {
            object.command(ctrl::SM_DEBUG_MODE_ENABLE)?;
        }
        Ok(Self { object, sms: gpu.properties()?.sms() })
    }

    fn read_into(&self, channel: Handle, fault: &mut Fault) -> Result<(), Failure> {
        let mut request =
            ctrl::ReadAllSmErrorStates { h_target_channel: channel, ..Default::default() };
        let at_once = request.sm_error_state_array.len();
        for starting_sm in (0..self.sms).step_by(at_once) {
            request.starting_sm = starting_sm;
            request.num_sms_to_read = (self.sms - starting_sm).min(at_once as u32);
            let reply = self.object.control(request)?;
            fault.is_mmu_fault |= reply.mmu_fault.valid != 0;
            let warps = reply.sm_error_state_array.iter().map(|state| WarpFault {
                code: warp_esr::ERROR.get(state.hww_warp_esr),
                pc: state.hww_warp_esr_pc64,
                address: state.hww_esr_addr,
            });
            fault.warp = fault.warp.or(warps.clone().find(|warp| warp.code != 0));
            fault.stopped_at = fault.stopped_at.or(warps.map(|warp| warp.pc).find(|&pc| pc != 0));
        }
        if fault.is_mmu_fault {
            // A sandbox refuses this control, and the address then stays unknown.
            let reply = self.object.ask::<ctrl::ReadMmuFaultInfo>().unwrap_or_default();
            fault.access = (reply.count > 0).then_some(reply.mmu_fault_info_list[0]);
        }
        if fault.warp.is_some() {
            // The module would keep the state beyond this context.
            let clear = ctrl::ClearAllSmErrorStates {
                h_target_channel: channel,
                num_sms_to_clear: self.sms,
            };
            self.object.control(clear)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
struct WarpFault {
    code: u32,
    /// 0 if unknown.
    pc: u64,
    address: u64,
}

#[derive(Default)]
pub struct Fault {
    /// `None` if the SMs have told of the fault before the module has.
    xid: Option<u32>,
    warp: Option<WarpFault>,
    /// An instruction that an SM has recorded, with or without an error of its own.
    stopped_at: Option<u64>,
    is_mmu_fault: bool,
    access: Option<ctrl::MmuFaultEntry>,
}

impl Fault {
    pub(super) fn read(
        debugger: Option<&Debugger>,
        channel: Handle,
        xid: Option<u32>,
    ) -> Option<Self> {
        let mut fault = Self { xid, ..Self::default() };
        if let Some(debugger) = debugger {
            debugger.read_into(channel, &mut fault).unwrap_or_else(Failure::warn);
        }
        (!fault.is_bare_trap()).then_some(fault)
    }

    /// Whether only the trap handler has told of it. A trap need not count as an error in an SM.
    pub fn is_bare_trap(&self) -> bool {
        self.xid.is_none() && self.warp.is_none() && !self.is_mmu_fault
    }

    /// The instruction that faulted.
    pub fn pc(&self) -> Option<u64> {
        self.warp.map(|warp| warp.pc).or(self.stopped_at.filter(|_| self.is_mmu_fault))
    }

    /// The global address that could not be used.
    pub fn address(&self) -> Option<u64> {
        let is_global = |warp: &WarpFault| {
            [warp_error::MMU_FAULT, warp_error::MISALIGNED_ADDRESS].contains(&warp.code)
        };
        let of_warp = self.warp.filter(|warp| is_global(warp) && warp.address != 0);
        self.access.map(|access| access.fault_address).or(of_warp.map(|warp| warp.address))
    }

    /// The CUDA error. A hardware error takes precedence, since it may be what stopped a warp.
    pub fn error(&self) -> Error {
        use warp_error::*;
        match (self.warp.map(|warp| warp.code), self.xid) {
            (
                _,
                Some(
                    xid::ECC_DBE
                    | xid::UNCONTAINED_ERROR
                    | xid::ECC_ERROR_ESCAPE
                    | xid::UNCORRECTABLE_DRAM_ERROR
                    | xid::UNCORRECTABLE_SRAM_ERROR,
                ),
            ) => Error::EccUncorrectable,
            (_, Some(xid::NVLINK_ERROR)) => Error::NvlinkUncorrectable,
            (_, Some(xid::CONTAINED_ERROR)) => Error::Contained,
            (Some(STACK_ERROR | API_STACK_ERROR | STACK_OVERFLOW), _) => Error::HardwareStackError,
            (Some(OUT_OF_RANGE_ADDRESS | MMU_FAULT), _) => Error::IllegalAddress,
            (Some(MISALIGNED_ADDRESS), _) => Error::MisalignedAddress,
            (Some(INVALID_ADDRESS_SPACE), _) => Error::InvalidAddressSpace,
            (Some(MISALIGNED_PC | PC_OVERFLOW), _) => Error::InvalidPc,
            (
                Some(
                    MISALIGNED_REGISTER
                    | ILLEGAL_INSTRUCTION
                    | ILLEGAL_PARAMETER
                    | OUT_OF_RANGE_REGISTER
                    | INVALID_CONSTANT_ADDRESS,
                ),
                _,
            ) => Error::IllegalInstruction,
            _ if self.is_mmu_fault => Error::IllegalAddress,
            (_, Some(xid::IDLE_TIMEOUT)) => Error::LaunchTimeout,
            _ => Error::LaunchFailed,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.access {
            Some(access) if access.fault_type == mmu::FAULT_RO_VIOLATION => {
                f.write_str("write to read-only memory")?
            }
            Some(access) if access.access_type == mmu::ACCESS_READ => {
                f.write_str("read of unmapped memory")?
            }
            Some(_) => f.write_str("write to unmapped memory")?,
            None if self.is_bare_trap() => f.write_str("trap")?,
            None => f.write_str(&self.error().description().to_string_lossy())?,
        }
        if let Some(WarpFault { code, .. }) = self.warp {
            write!(f, ", warp error {code:#x} {}", warp_error::name(code).unwrap_or("UNKNOWN"))?;
        }
        if let Some(xid) = self.xid {
            write!(f, ", Xid {xid} {}", xid::name(xid).unwrap_or("UNKNOWN"))?;
        }
        Ok(())
    }
}
