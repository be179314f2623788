//! dma-bufs of video memory. The model's is an [export](super::sharing) whose slots hold the ranges
//! in order. It keeps them alive, but no driver of Linux can attach to it.

use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::FileExt;

use nv_abi::Status;
use nv_abi::escape::ExportToDmaBuf;

use super::sharing::{DMA_BUF, Export, Piece};
use crate::files::{FileId, Node};
use crate::memory::Place;
use crate::model::Model;
use crate::refusal::{Answer, ensure, refuse};
use crate::sys::page_bytes;

impl Model {
    pub(super) fn export_dma_buf(&mut self, file: FileId, p: &mut ExportToDmaBuf) -> Answer {
        let Node::Gpu(gpu) = self.files[file].node else {
            return refuse(libc::EINVAL, "not a GPU's descriptor");
        };
        let (first, count, total) = (p.index as usize, p.num_objects as usize, p.total_objects);
        let is_valid = (1..=p.handles.len()).contains(&count)
            && first + count <= total as usize
            && p.mapping_type <= ExportToDmaBuf::MAPPING_FORCE_PCIE;
        ensure(is_valid, Status::INVALID_ARGUMENT, "the counts or the mapping type make no sense")?;
        ensure(
            p.mapping_type == ExportToDmaBuf::MAPPING_DEFAULT,
            Status::NOT_SUPPORTED,
            "only a GPU with a coherent link to the CPU can be forced to PCIe",
        )?;
        let pieces = (0..count).map(|n| self.range_to_export(gpu, p, n));
        let pieces = pieces.collect::<Answer<Vec<_>>>()?;

        let is_new = p.fd == ExportToDmaBuf::NEW;
        let new = is_new.then(|| self.new_export(gpu, total, DMA_BUF)).transpose()?;
        let export = Export::open_dma_buf(new.as_ref().map_or(p.fd, AsRawFd::as_raw_fd))?;
        for (index, piece) in (first..).zip(pieces) {
            ensure(export.get(index)?.is_none(), Status::STATE_IN_USE, "the slot has a range")?;
            export.set(index, Some(piece))?;
        }
        let sizes = Vec::from_iter(ranges(&export).map(|piece| piece.end - piece.start));
        ensure(
            sizes.len() < total as usize || sizes.iter().sum::<u64>() == p.total_size,
            Status::INVALID_ARGUMENT,
            "the ranges do not add up to the total size",
        )?;
        p.fd = new.map_or(p.fd, IntoRawFd::into_raw_fd);
        Ok(())
    }

    fn range_to_export(&self, gpu: usize, p: &ExportToDmaBuf, index: usize) -> Answer<Piece> {
        let memory = self.rm.memory(p.h_client, p.handles[index])?;
        let (offset, size) = (p.offsets[index], p.sizes[index]);
        let is_own = memory.place.owner() == Some(gpu);
        ensure(is_own, Status::INVALID_OBJECT_PARENT, "the memory is another GPU's")?;
        let is_video = matches!(memory.place, Place::Video(_));
        ensure(is_video, Status::INVALID_ARGUMENT, "a card exports only video memory")?;
        ensure(
            size > 0 && (offset | size).is_multiple_of(page_bytes()) && memory.holds(offset, size),
            Status::INVALID_ARGUMENT,
            "not whole pages of the object",
        )?;
        let mut piece = Piece::of(memory)?;
        (piece.start, piece.end) = (piece.start + offset, piece.start + offset + size);
        Ok(piece)
    }
}

/// Up to the first slot that is empty.
fn ranges(export: &Export) -> impl Iterator<Item = Piece> {
    (0..).map_while(|index| export.get(index).ok()?)
}

/// Reads from the start of a dma-buf, as another device would. Returns how many bytes it had.
pub fn read(fd: RawFd, into: &mut [u8]) -> Option<usize> {
    let export = Export::open_dma_buf(fd).ok()?;
    ranges(&export).try_fold(0, |done, piece| {
        let bytes = (into.len() - done).min((piece.end - piece.start) as usize);
        export.file.read_exact_at(&mut into[done..][..bytes], piece.start).ok()?;
        Some(done + bytes)
    })
}
