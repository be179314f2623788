//! What a GPU says about itself.

use std::collections::BTreeMap;

use nv_abi::ctrl::{self, fb_info, gr_info};
use nv_chip::{Board, Chip};

use super::client::Object;
use super::failure::Failure;
use crate::KIB;

#[derive(Debug)]
pub struct Properties {
    pub name: String,
    /// Each id has the vendor in its low half.
    pub pci_device_id: u32,
    pub pci_subsystem_id: u32,
    /// For each TPC, in the order of `%smid`, the bit that stands for it in a QMD's mask.
    pub tpc_bits: Vec<u128>,
    /// The bits of the TPCs of each virtual GPC, which may be a lone TPC. A cluster lies within one.
    pub gpcs: Vec<u128>,
    pub sms_per_tpc: u32,
    /// The TPCs of the whole chip, enabled or not.
    pub tpc_slots: u32,
    pub memory_bytes: u64,
    pub bus_width_bits: u32,
    pub l2_bytes: u32,
    /// `None` for a board that is not listed, whose clocks are then unknown. The module tells them
    /// only through controls that are not public, and that a sandbox refuses.
    pub board: Option<&'static Board>,
    pub has_ecc: bool,
    pub has_watchdog: bool,
    /// As `CUcomputemode`.
    pub compute_mode: u32,
    /// The copy engines that have a runlist of their own, by index, with their capabilities.
    pub(super) copy_engines: Vec<(u32, u8)>,
}

impl Properties {
    pub(super) fn read(chip: &Chip, subdevice: &Object) -> Result<Self, Failure> {
        let pci = subdevice.ask::<ctrl::BusGetPciInfo>()?;
        let board = chip.board((pci.pci_device_id >> u16::BITS) as u16);

        let mut infos = [
            gr_info::LITTER_NUM_GPCS,
            gr_info::LITTER_NUM_TPC_PER_GPC,
            gr_info::LITTER_NUM_SM_PER_TPC,
        ]
        .map(|index| ctrl::Info { index, data: 0 });
        let request = ctrl::GrGetInfo {
            gr_info_list_size: infos.len() as u32,
            gr_info_list: infos.as_mut_ptr() as u64,
            ..Default::default()
        };
        // SAFETY: the pointer leads to as many writable entries as the request counts.
        unsafe { subdevice.client.control_with_pointers(subdevice.handle, request) }?;
        let [gpc_slots, tpc_slots_per_gpc, sms_per_tpc] = infos.map(|info| info.data);

        let order = subdevice.ask::<ctrl::GrGetGlobalSmOrder>()?;
        let sms = order.global_sm_id.iter().take(order.num_sm.into());
        let tpcs = Vec::from_iter(sms.filter(|sm| sm.local_sm_id == 0));
        let (tpc_bits, gpcs) = number_tpcs(chip, &tpcs);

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
            tpc_bits,
            gpcs,
            sms_per_tpc,
            tpc_slots: gpc_slots * tpc_slots_per_gpc,
            memory_bytes: u64::from(memory_kib) * KIB,
            bus_width_bits,
            l2_bytes,
            board,
            has_ecc: ecc.current_configuration != 0,
            has_watchdog: watchdog.watchdog_status_flags & ctrl::GetWatchdogInfo::RUNNING != 0,
            compute_mode: mode.rules,
            copy_engines,
        })
    }

    pub fn l2_way_bytes(&self) -> u32 {
        self.l2_bytes / nv_chip::Limits::L2_WAYS
    }

    pub fn tpcs(&self) -> u32 {
        self.tpc_bits.len() as u32
    }

    pub fn sms(&self) -> u32 {
        self.tpcs() * self.sms_per_tpc
    }

    /// How many SMs of each virtual GPC the `excluded` bits leave.
    pub fn sms_by_gpc(&self, excluded: u128) -> impl Iterator<Item = u32> {
        self.gpcs.iter().map(move |gpc| (gpc & !excluded).count_ones() * self.sms_per_tpc)
    }
}

/// Makes `tpc_bits` and `gpcs` from the first SM of each TPC, as NVIDIA's driver numbers them.
///
/// A mask lists the TPCs GPC by GPC. On a chip with clusters, each virtual GPC has room there for
/// as many as a GPC can have, and the lone TPCs come last. On earlier chips there are no gaps.
fn number_tpcs(chip: &Chip, tpcs: &[&ctrl::GlobalSmId]) -> (Vec<u128>, Vec<u128>) {
    let has_clusters = chip.limits.cluster_blocks > 0;
    let mut members = BTreeMap::<u32, Vec<usize>>::new();
    for (number, tpc) in tpcs.iter().enumerate() {
        let gpc = if has_clusters { tpc.virtual_gpc_id } else { tpc.gpc_id };
        members.entry(gpc.into()).or_default().push(number);
    }
    let (mut tpc_bits, mut gpcs, mut next_bit) = (vec![0; tpcs.len()], Vec::new(), 0);
    for (gpc, numbers) in members {
        if has_clusters {
            let whole_gpcs = gpc.min(chip.max_gpcs);
            next_bit = whole_gpcs * chip.max_tpcs_per_gpc + (gpc - whole_gpcs);
        }
        for &number in &numbers {
            tpc_bits[number] = 1_u128.unbounded_shl(next_bit);
            next_bit += 1;
        }
        gpcs.push(numbers.iter().map(|&number| tpc_bits[number]).sum());
    }
    (tpc_bits, gpcs)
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
