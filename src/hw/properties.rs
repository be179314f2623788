//! What a GPU says about itself.

use std::collections::BTreeMap;

use nv_abi::ctrl::{self, fb_info, gr_info};

use super::rm::{Failure, Object};
use crate::KIB;

#[derive(Debug)]
pub struct Properties {
    pub name: String,
    /// Each has the vendor in its low half.
    pub pci_device_id: u32,
    pub pci_subsystem_id: u32,
    /// The SMs of each virtual GPC, which may be a lone TPC. A cluster lies within one.
    pub sms_by_gpc: Vec<u32>,
    pub sms_per_tpc: u32,
    /// The TPCs of the whole chip, enabled or not.
    pub tpc_slots: u32,
    pub memory_bytes: u64,
    pub bus_width_bits: u32,
    pub l2_bytes: u32,
    pub clock_khz: u32,
    pub memory_clock_khz: u32,
    pub has_ecc: bool,
    pub has_watchdog: bool,
    /// As `CUcomputemode`.
    pub compute_mode: u32,
    /// The copy engines that have a runlist of their own, by index, with their capabilities.
    pub(super) copy_engines: Vec<(u32, u8)>,
}

/// Peak SM and memory clocks in kHz by PCI device id, from NVIDIA's product briefs. A sandbox does
/// not pass the controls that read them. The first row also stands for boards that are not listed.
const CLOCKS: [(u16, u32, u32); 4] = [
    (0x2330, 1_980_000, 2_619_000), // H100 SXM
    (0x2331, 1_755_000, 1_593_000), // H100 PCIe
    (0x2321, 1_785_000, 2_619_000), // H100 NVL
    (0x2335, 1_980_000, 3_201_000), // H200
];

impl Properties {
    pub(super) fn read(subdevice: &Object) -> Result<Self, Failure> {
        let pci = subdevice.ask::<ctrl::BusGetPciInfo>()?;
        let is_board = |row: &&(u16, u32, u32)| u32::from(row.0) == pci.pci_device_id >> u16::BITS;
        let &(_, clock_khz, memory_clock_khz) = CLOCKS.iter().find(is_board).unwrap_or(&CLOCKS[0]);

        let mut chip = [
            gr_info::LITTER_NUM_GPCS,
            gr_info::LITTER_NUM_TPC_PER_GPC,
            gr_info::LITTER_NUM_SM_PER_TPC,
        ]
        .map(|index| ctrl::Info { index, data: 0 });
        subdevice.control(ctrl::GrGetInfo {
            gr_info_list_size: chip.len() as u32,
            gr_info_list: chip.as_mut_ptr() as u64,
            ..Default::default()
        })?;
        let [gpc_slots, tpc_slots_per_gpc, sms_per_tpc] = chip.map(|info| info.data);

        let order = subdevice.ask::<ctrl::GrGetGlobalSmOrder>()?;
        let mut sms_by_gpc = BTreeMap::new();
        for sm in order.global_sm_id.iter().take(order.num_sm.into()) {
            *sms_by_gpc.entry(sm.virtual_gpc_id).or_default() += 1;
        }

        let [memory_kib, bus_width_bits, l2_bytes] = memory_info(
            subdevice,
            [fb_info::HEAP_SIZE, fb_info::BUS_WIDTH, fb_info::L2CACHE_SIZE],
        )?;

        let engines = subdevice.ask::<ctrl::CeGetAllCaps>()?;
        let copy_engines = bits(engines.present)
            .map(|index| (index, engines.caps_tbl[index as usize][0]))
            .filter(|(_, capabilities)| capabilities & ctrl::CeGetCapsV2::GRCE == 0)
            .collect();

        // A board without one of these features refuses the question.
        let ecc = subdevice.ask::<ctrl::QueryEccConfiguration>().unwrap_or_default();
        let watchdog = subdevice.ask::<ctrl::GetWatchdogInfo>().unwrap_or_default();
        let mode = subdevice.ask::<ctrl::QueryComputeModeRules>().unwrap_or_default();

        Ok(Self {
            name: subdevice.client.release.gpu_name(subdevice)?,
            pci_device_id: pci.pci_device_id,
            pci_subsystem_id: pci.pci_sub_system_id,
            sms_by_gpc: sms_by_gpc.into_values().collect(),
            sms_per_tpc,
            tpc_slots: gpc_slots * tpc_slots_per_gpc,
            memory_bytes: u64::from(memory_kib) * KIB,
            bus_width_bits,
            l2_bytes,
            clock_khz,
            memory_clock_khz,
            has_ecc: ecc.current_configuration != 0,
            has_watchdog: watchdog.watchdog_status_flags & ctrl::GetWatchdogInfo::RUNNING != 0,
            compute_mode: mode.rules,
            copy_engines,
        })
    }

    pub fn tpcs(&self) -> u32 {
        self.sms() / self.sms_per_tpc
    }

    pub fn sms(&self) -> u32 {
        self.sms_by_gpc.iter().sum()
    }
}

fn bits(mask: u64) -> impl Iterator<Item = u32> {
    (0..u64::BITS).filter(move |bit| mask >> bit & 1 != 0)
}

pub(super) fn memory_info<const N: usize>(
    subdevice: &Object,
    indices: [u32; N],
) -> Result<[u32; N], Failure> {
    let mut request = ctrl::FbGetInfoV2 { fb_info_list_size: N as u32, ..Default::default() };
    request.fb_info_list[..N].copy_from_slice(&indices.map(|index| ctrl::Info { index, data: 0 }));
    let reply = subdevice.control(request)?;
    Ok(std::array::from_fn(|n| reply.fb_info_list[n].data))
}
