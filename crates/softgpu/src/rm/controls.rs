//! `RM_CONTROL`: the checks that every control passes, and the controls that act on objects.

use nv_abi::alloc::notify_index;
use nv_abi::ctrl::survey::{self, GetAddrSpaceType, surface_info};
use nv_abi::{Handle, Status, class, ctrl, escape};
use zerocopy::IntoBytes;

use super::{Kind, device};
use crate::caller::{Caller, with};
use crate::config::{CONFIG, State};
use crate::files::FileId;
use crate::gpu::GroupId;
use crate::memory::{Memory, Place};
use crate::model::Model;
use crate::refusal::{Answer, ensure, refuse};
use crate::{board, gvisor, machine};

/// The most parameters that the module copies in.
const MAX_PARAMS_BYTES: u32 = 1 << 20;

/// Controls that NVIDIA's driver needs to succeed, whose effect the model has no use for or whose
/// reply may be all zeros. The last four have no public name.
const ACCEPTED: &[u32] = &[
    ctrl::SYSTEM_GET_FEATURES,
    ctrl::GPU_ATTACH_IDS,
    ctrl::GPU_DETACH_IDS,
    ctrl::GPU_ASYNC_ATTACH_ID,
    ctrl::GPU_WAIT_ATTACH_ID,
    ctrl::GPU_GET_MEMOP_ENABLE,
    ctrl::SYNC_GPU_BOOST_GROUP_INFO,
    ctrl::CLIENT_SET_INHERITED_SHARE_POLICY,
    ctrl::GPU_GET_VIRTUALIZATION_MODE,
    ctrl::FB_GET_CAPS_V2,
    ctrl::HOST_GET_CAPS_V2,
    ctrl::PERF_CUDA_LIMIT_SET_CONTROL,
    ctrl::GPU_GET_SIMULATION_INFO,
    ctrl::GPU_GET_SKYLINE_INFO,
    ctrl::FIFO_DISABLE_CHANNELS,
    ctrl::GR_SET_CTXSW_PREEMPTION_MODE,
    ctrl::GR_GET_CAPS_V2,
    ctrl::GR_GET_SM_ISSUE_RATE_MODIFIER,
    ctrl::MC_SERVICE_INTERRUPTS,
    ctrl::BUS_GET_PCI_BAR_INFO,
    ctrl::BUS_GET_PCIE_SUPPORTED_GPU_ATOMICS,
    ctrl::BUS_GET_C2C_INFO,
    ctrl::PERF_BOOST,
    ctrl::RC_RELEASE_WATCHDOG_REQUESTS,
    ctrl::RC_SOFT_DISABLE_WATCHDOG,
    ctrl::GSP_GET_FEATURES,
    ctrl::RESET_CHANNEL,
    ctrl::SET_TIMESLICE,
    ctrl::PREEMPT,
    0x2080_8159,
    0x2080_8162,
    0x2080_9038,
    0x2081_0108,
];

/// Whether an object of `class` takes the controls of class `family`.
fn takes(class: u32, kind: &Kind, family: u32) -> bool {
    /// Every channel class inherits the controls of the earlier ones, which all end alike.
    const CHANNEL_ENDING: u32 = 0x6f;
    match kind {
        Kind::Channel { .. } => family as u8 as u32 == CHANNEL_ENDING,
        Kind::Memory(_) => family == ctrl::class_of(ctrl::GET_SURFACE_INFO),
        _ => family == class,
    }
}

impl Model {
    pub(super) fn control(
        &mut self,
        file: FileId,
        p: &mut escape::Control,
        caller: Caller,
    ) -> Answer {
        gvisor::check_control(p.cmd)?;
        self.check_client(file, p.h_client)?;
        let object = self.rm.object(p.h_client, p.h_object)?;
        let fits_object = takes(object.class, &object.kind, ctrl::class_of(p.cmd));
        ensure(fits_object, Status::NOT_SUPPORTED, "not a control of this object's class")?;
        let mut layouts =
            ctrl::layouts(p.cmd).filter(|layout| layout.releases.contains(&CONFIG.release));
        let layout = layouts.next();
        let size_fits =
            layout.is_none_or(|layout| layout.size_in(CONFIG.release) == p.params_size as usize);
        ensure(
            size_fits && p.params_size <= MAX_PARAMS_BYTES,
            Status::INVALID_ARGUMENT,
            "the wrong size of parameters",
        )?;
        let size = layout.map_or(p.params_size as usize, |layout| layout.size);
        let mut params = caller.read_struct(p.params, size, layout)?;
        let before = params.clone();
        self.serve(p.h_client, p.h_object, p.cmd, &mut params, caller)?;
        if params == before { Ok(()) } else { caller.write_struct(p.params, &params, layout) }
    }

    fn serve(
        &mut self,
        client: Handle,
        handle: Handle,
        command: u32,
        params: &mut [u8],
        caller: Caller,
    ) -> Answer {
        let object = self.rm.object(client, handle)?;
        match (command, object.kind.clone()) {
            _ if ACCEPTED.contains(&command) => Ok(()),
            (ctrl::CONF_COMPUTE_SYSTEM_GET_CAPABILITIES, _) => {
                with(params, |p: &mut ctrl::ConfComputeCapabilities| {
                    *p = Default::default();
                    if State::Confidential.holds() {
                        p.cc_feature = ctrl::ConfComputeCapabilities::FEATURE_HCC_ENABLED;
                    }
                    Ok(())
                })
            }
            (ctrl::GPU_ACQUIRE_COMPUTE_MODE_RESERVATION, _) => {
                self.reserve_gpu(client, self.rm.gpu_of(client, handle)?)
            }
            (ctrl::GPU_RELEASE_COMPUTE_MODE_RESERVATION, _) => {
                let gpu = self.rm.gpu_of(client, handle)?;
                let is_holder = self.rm.reservations.get(&gpu) == Some(&client);
                ensure(is_holder, Status::STATE_IN_USE, "the client holds no reservation")?;
                self.rm.reservations.remove(&gpu);
                Ok(())
            }
            (ctrl::OS_UNIX_EXPORT_OBJECT_TO_FD, _) => {
                with(params, |p| self.export_object(client, p))
            }
            (ctrl::OS_UNIX_IMPORT_OBJECT_FROM_FD, _) => {
                with(params, |p| self.import_object(client, p))
            }
            (ctrl::OS_UNIX_CREATE_EXPORT_OBJECT_FD, _) => {
                with(params, |p| self.create_export(client, p))
            }
            (ctrl::OS_UNIX_EXPORT_OBJECTS_TO_FD, _) => {
                with(params, |p| self.export_objects(client, p))
            }
            (ctrl::OS_UNIX_IMPORT_OBJECTS_FROM_FD, _) => {
                with(params, |p| self.import_objects(client, p))
            }
            (ctrl::OS_UNIX_GET_EXPORT_OBJECT_INFO, _) => with(params, super::sharing::export_info),
            (ctrl::CLIENT_GET_ADDR_SPACE_TYPE, _) => with(params, |p: &mut GetAddrSpaceType| {
                p.addr_space_type = address_space_type(self.rm.memory(client, p.h_object)?);
                Ok(())
            }),
            (ctrl::GET_SURFACE_INFO, Kind::Memory(memory)) => {
                with(params, |p: &mut survey::GetSurfaceInfo| {
                    device::answer_list(
                        caller,
                        p.surface_info_list,
                        p.surface_info_list_size,
                        |index| match index {
                            surface_info::PHYS_SIZE => {
                                (memory.size / surface_info::PHYS_SIZE_UNIT) as u32
                            }
                            surface_info::PHYS_SIZE_LO => memory.size as u32,
                            surface_info::PHYS_SIZE_HI => (memory.size >> u32::BITS) as u32,
                            surface_info::ADDR_SPACE_TYPE => address_space_type(&memory),
                            _ => 0,
                        },
                    )
                })
            }
            (ctrl::FIFO_GET_CHANNELLIST, _) => with(params, |p: &mut survey::GetChannelList| {
                (0..u64::from(p.num_channels)).try_for_each(|i| {
                    let channel =
                        self.rm.channel(client, caller.read(p.p_channel_handle_list + 4 * i)?)?;
                    caller.write(p.p_channel_list + 4 * i, &channel.number)
                })
            }),
            (ctrl::EVENT_SET_NOTIFICATION, _) => {
                with(params, |p: &mut ctrl::EventSetNotification| {
                    if p.event == notify_index::RC_ERROR
                        && p.action == ctrl::EventSetNotification::ACTION_DISABLE
                    {
                        self.rm.armed.remove(&(client, handle));
                    } else if p.event == notify_index::RC_ERROR {
                        let is_new = self.rm.armed.insert((client, handle));
                        ensure(is_new, Status::INVALID_STATE, "already armed")?;
                    }
                    Ok(())
                })
            }
            (ctrl::GPFIFO_SCHEDULE, Kind::Group { id, .. }) => self.schedule(id, params),
            (ctrl::CHANNEL_GPFIFO_SCHEDULE, Kind::Channel { id, .. }) => {
                self.schedule(id.group, params)
            }
            (ctrl::GPFIFO_GET_WORK_SUBMIT_TOKEN, Kind::Channel { id, .. }) => {
                with(params, |p: &mut ctrl::GetWorkSubmitToken| {
                    p.work_submit_token = self.hardware.channel(id).publish_token();
                    Ok(())
                })
            }
            (ctrl::GET_CLASS_ENGINEID, Kind::Channel { id, .. }) => {
                with(params, |p: &mut survey::GetClassEngineId| {
                    p.class_id = self.rm.object(client, p.h_object)?.class;
                    p.class_engine_id = p.class_id;
                    p.engine_id = self.hardware.group(id.group).engine;
                    Ok(())
                })
            }
            (_, Kind::Debugger(group)) => self.debug((client, handle), group, command, params),
            _ => match object.gpu {
                None if object.class == class::ROOT => {
                    device::system_control(command, params, caller)
                }
                Some(gpu) => {
                    device::gpu_control(gpu, self.heap.video_bytes(gpu), command, params, caller)
                }
                None => refuse(Status::NOT_SUPPORTED, "the model lacks this control"),
            },
        }
    }

    /// The module enforces a compute mode here alone, so a driver that never asks overrides it.
    fn reserve_gpu(&mut self, client: Handle, gpu: usize) -> Answer {
        let is_granted = match machine::compute_mode() {
            ctrl::QueryComputeModeRules::NONE => true,
            ctrl::QueryComputeModeRules::PROHIBITED => false,
            _ => !State::ExclusiveTaken.holds() && !self.rm.reservations.contains_key(&gpu),
        };
        ensure(is_granted, Status::STATE_IN_USE, "the compute mode admits no further client")?;
        self.rm.reservations.insert(gpu, client);
        Ok(())
    }

    fn schedule(&mut self, id: GroupId, params: &mut [u8]) -> Answer {
        ensure(
            params.len() == size_of::<ctrl::GpfifoSchedule>(),
            Status::INVALID_ARGUMENT,
            "the wrong size of parameters",
        )?;
        with(params, |p: &mut ctrl::GpfifoSchedule| {
            let group = self.hardware.group(id);
            let unbound = board::on_graphics_runlist(group.engine)
                && group.channels.iter().any(|c| !c.is_bound());
            ensure(
                p.b_enable == 0 || !unbound,
                Status::INVALID_STATE,
                "UVM has not registered every channel",
            )?;
            group.schedule(p.b_enable != 0);
            Ok(())
        })
    }

    fn debug(
        &mut self,
        debugger @ (client, _): (Handle, Handle),
        watched: GroupId,
        command: u32,
        params: &mut [u8],
    ) -> Answer {
        match command {
            // The model's SMs enter a trap handler in either mode.
            ctrl::SM_DEBUG_MODE_ENABLE => {
                ensure(params.is_empty(), Status::INVALID_ARGUMENT, "it takes no parameters")
            }
            ctrl::DEBUG_SET_EXCEPTION_MASK => with(params, |p: &mut ctrl::SetExceptionMask| {
                let defers = p.exception_mask & ctrl::SetExceptionMask::FATAL != 0;
                self.hardware.defer_recovery(watched, debugger, defers);
                Ok(())
            }),
            ctrl::DEBUG_READ_ALL_SM_ERROR_STATES => {
                with(params, |p: &mut ctrl::ReadAllSmErrorStates| {
                    let sms = machine::profile(self.rm.gpu_of(debugger.0, debugger.1)?).sms();
                    let count = p.num_sms_to_read as usize;
                    let fits = count <= p.sm_error_state_array.len()
                        && p.starting_sm.saturating_add(p.num_sms_to_read) <= sms;
                    ensure(fits, Status::INVALID_ARGUMENT, "more SMs than fit or exist")?;
                    let state = self
                        .hardware
                        .group(self.rm.channel(client, p.h_target_channel)?.group)
                        .error_state;
                    p.sm_error_state_array.as_mut_bytes().fill(0);
                    let index = state.sm.checked_sub(p.starting_sm).map(|index| index as usize);
                    if let Some(index) = index.filter(|&index| index < count) {
                        p.sm_error_state_array[index] = state.registers;
                    }
                    p.mmu_fault.valid = state.mmu.is_some().into();
                    Ok(())
                })
            }
            ctrl::DEBUG_CLEAR_ALL_SM_ERROR_STATES => {
                with(params, |p: &mut ctrl::ClearAllSmErrorStates| {
                    let group = self.rm.channel(client, p.h_target_channel)?.group;
                    self.hardware.group(group).error_state.registers = Default::default();
                    Ok(())
                })
            }
            ctrl::DEBUG_READ_MMU_FAULT_INFO => with(params, |p: &mut ctrl::ReadMmuFaultInfo| {
                let fault =
                    self.hardware.find_group(watched).and_then(|group| group.error_state.mmu);
                p.count = fault.is_some().into();
                p.mmu_fault_info_list[0] = fault.unwrap_or_default();
                Ok(())
            }),
            _ => refuse(Status::NOT_SUPPORTED, "the model lacks this control"),
        }
    }
}

fn address_space_type(memory: &Memory) -> u32 {
    match memory.place {
        Place::Video(_) => GetAddrSpaceType::VIDMEM,
        Place::Registers => GetAddrSpaceType::REGMEM,
        _ => GetAddrSpaceType::SYSMEM,
    }
}
