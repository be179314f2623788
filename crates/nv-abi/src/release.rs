//! The releases of the kernel modules, and how their structs differ.
//!
//! A struct whose fields have moved has a second definition, marked `in` the releases that take it.
//! Most have only grown, and an [`Older`] layout says which bytes of today's are missing.

use crate::{Layout, Params, alloc, ctrl, escape, uvm};

/// The major numbers, in ascending order.
pub const RELEASES: &[u32] = &[535, 550, 570, 575, 580, 590, 595];

/// A struct as some releases lay it out: today's, less some bytes.
#[derive(Debug)]
pub struct Older {
    pub vendor_name: &'static str,
    releases: &'static [u32],
    pub size: usize,
    gaps: &'static [Gap],
}

/// `times` runs of missing bytes, each `stride` after the one before.
#[derive(Debug)]
struct Gap {
    start: usize,
    bytes: usize,
    stride: usize,
    times: usize,
}

const fn gap(start: usize, end: usize) -> Gap {
    Gap { start, bytes: end - start, stride: 0, times: 1 }
}

const fn older<P: Params>(releases: &'static [u32], size: usize, gaps: &'static [Gap]) -> Older {
    Older { vendor_name: <P as Params>::LAYOUT.vendor_name, releases, size, gaps }
}

/// Today's struct, cut short.
const fn shorter<P: Params>(releases: &'static [u32], size: usize) -> Older {
    older::<P>(releases, size, &[])
}

/// The size of a count followed by a list.
const fn list<Item>(items: usize) -> usize {
    size_of::<u32>() + items * size_of::<Item>()
}

/// Each SM's entry ends after `bytes`.
const fn in_each_sm(bytes: usize) -> Gap {
    const ENTRY: usize = size_of::<ctrl::GlobalSmId>();
    Gap { start: bytes, bytes: ENTRY - bytes, stride: ENTRY, times: 512 }
}

/// The GPUs past the 32nd, in a list of 256 that starts at `offset`.
const fn later_gpus(offset: usize) -> Gap {
    const ENTRY: usize = size_of::<uvm::GpuMappingAttributes>();
    gap(offset + 32 * ENTRY, offset + 256 * ENTRY)
}

const OLDER: &[Older] = &[
    shorter::<alloc::VaSpace>(&[535, 550, 570, 575], 48),
    shorter::<alloc::Channel>(&[535, 550], 360),
    shorter::<alloc::Memory>(&[535], 120),
    shorter::<ctrl::GpuGetInfoV2>(&[535], list::<ctrl::Info>(64)),
    shorter::<ctrl::GpuGetInfoV2>(&[550, 570], list::<ctrl::Info>(65)),
    shorter::<ctrl::GpuGetInfoV2>(&[575], list::<ctrl::Info>(66)),
    shorter::<ctrl::FbGetInfoV2>(&[535], list::<ctrl::Info>(54)),
    shorter::<ctrl::FbGetInfoV2>(&[550], list::<ctrl::Info>(55)),
    shorter::<ctrl::FbGetInfoV2>(&[570, 575], list::<ctrl::Info>(57)),
    shorter::<ctrl::GetEnginesV2>(&[535], list::<u32>(62)),
    shorter::<ctrl::GetEnginesV2>(&[550], list::<u32>(64)),
    shorter::<ctrl::survey::GetClassListV2>(&[535], list::<u32>(160)),
    shorter::<ctrl::survey::GetClassListV2>(&[550], list::<u32>(174)),
    shorter::<ctrl::survey::GetClassListV2>(&[570, 575], list::<u32>(100)),
    shorter::<ctrl::survey::GetProbedIds>(&[535, 550, 570, 575], 256),
    shorter::<ctrl::GpfifoSchedule>(&[535, 550, 570], 2),
    shorter::<ctrl::ConfComputeCapabilities>(&[535], 5),
    shorter::<ctrl::GlobalSmId>(&[535, 550, 570], 12),
    shorter::<ctrl::GlobalSmId>(&[575], 14),
    older::<ctrl::GrGetGlobalSmOrder>(&[535, 550, 570], 6168, &[in_each_sm(12)]),
    older::<ctrl::GrGetGlobalSmOrder>(&[575], 7192, &[in_each_sm(14)]),
    older::<ctrl::CeGetAllCaps>(&[535], 68, &[gap(64, 128)]),
    older::<ctrl::GetExportObjectInfo>(&[535], 76, &[gap(8, 12)]),
    older::<escape::ExportToDmaBuf>(&[535, 550], 2600, &[gap(32, 36), gap(548, 552)]),
    older::<uvm::MapExternalAllocation>(&[535], 1200, &[later_gpus(24)]),
    older::<uvm::AllocSemaphorePool>(&[535], 1184, &[later_gpus(16)]),
    older::<uvm::SetPreferredLocation>(&[535], 40, &[gap(32, 36)]),
];

impl Layout {
    pub fn size_in(&self, release: u32) -> usize {
        self.in_release(release).map_or(self.size, |older| older.size)
    }

    /// `None` if `release` has the struct as it is defined.
    pub fn in_release(&self, release: u32) -> Option<&'static Older> {
        OLDER.iter().find(|older| {
            older.releases.contains(&release) && older.vendor_name == self.vendor_name
        })
    }
}

impl Older {
    fn runs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.gaps
            .iter()
            .flat_map(|gap| (0..gap.times).map(|n| (gap.start + n * gap.stride, gap.bytes)))
    }

    /// Where the byte at `offset` of today's struct lies, or would.
    pub fn offset_of(&self, offset: usize) -> usize {
        let missing = self.runs().map(|(start, bytes)| offset.saturating_sub(start).min(bytes));
        (offset - missing.sum::<usize>()).min(self.size)
    }

    /// Calls `copy` with today's offset, the older one and the length of each part that both have.
    fn each_part(&self, new_size: usize, mut copy: impl FnMut(usize, usize, usize)) {
        let (mut new, mut old) = (0, 0);
        for (start, bytes) in self.runs().chain([(new_size, 0)]) {
            let length = (start - new).min(self.size - old);
            copy(new, old, length);
            (new, old) = (start + bytes, old + length);
        }
    }

    /// Fills `old`, which has `size` bytes, from today's struct.
    pub fn narrow(&self, new: &[u8], old: &mut [u8]) {
        self.each_part(new.len(), |from, to, length| {
            old[to..][..length].copy_from_slice(&new[from..][..length])
        });
    }

    /// The reverse. The bytes that `old` lacks stay as they are.
    pub fn widen(&self, old: &[u8], new: &mut [u8]) {
        self.each_part(new.len(), |to, from, length| {
            new[to..][..length].copy_from_slice(&old[from..][..length])
        });
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn an_older_reply_is_spread_over_todays_fields() {
        let older = <ctrl::GrGetGlobalSmOrder as Params>::LAYOUT.in_release(550).unwrap();
        let (mut old, mut new) = ([0; 6168], ctrl::GrGetGlobalSmOrder::default());
        (old[2 * 12 + 8], old[6144]) = (7, 3);
        older.widen(&old, new.as_mut_bytes());
        assert_eq!((new.global_sm_id[2].virtual_gpc_id, new.num_sm), (7, 3));
        let mut again = [0; 6168];
        older.narrow(new.as_bytes(), &mut again);
        assert_eq!(again, old);
    }
}
