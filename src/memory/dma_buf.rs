//! Ranges of addresses as dma-bufs, for network cards and other devices.

use std::os::fd::OwnedFd;

use super::{Kind, find, registry, virtual_memory};
use crate::check::{self, Note};
use crate::error::{Error, Result, ensure};
use crate::hw::{DmaBufRange, page_bytes};

/// The range is whole pages of one allocation of `cuMemAlloc`, or of mappings that touch.
pub fn export(address: u64, bytes: u64) -> Result<OwnedFd> {
    ensure!(bytes > 0 && (address | bytes).is_multiple_of(page_bytes()), Error::InvalidValue);
    let found =
        find(address).filter(|found| !found.kind.is_managed()).ok_or(Error::InvalidValue)?;
    check::tell(|| Note::Export { address });
    let ranges = match found.kind {
        Kind::Mapped(traits) if !traits.is_on_host => {
            virtual_memory::dma_buf_ranges(address, bytes, found.device)?
        }
        Kind::Device => {
            let end = found.end().next_multiple_of(page_bytes());
            ensure!(bytes <= end - address, Error::InvalidValue);
            vec![registry::change_with_backing(address, |allocation, backing| {
                allocation.syncs_memory_operations = true;
                let piece = &backing.exported(allocation.kind)?.piece;
                piece.with_memory(|memory| Ok(DmaBufRange::of_block(memory, address, bytes)))
            })??]
        }
        _ => {
            return Err(Error::NotSupported
                .because("only video memory of cuMemAlloc or cuMemMap can become a dma-buf"));
        }
    };
    found.device.gpu.export_dma_buf(&ranges)
}
