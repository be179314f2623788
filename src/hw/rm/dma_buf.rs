//! Video memory as a dma-buf, through which another device's driver reaches it.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nv_abi::ctrl::{self, gpu_info};
use nv_abi::escape::{self, Escape, ExportToDmaBuf};
use nv_abi::{Handle, Status};

use super::failure::{Cause, Failure, with_retries};
use super::gpu::Gpu;
use super::memory::Memory;
use super::physical::Physical;
use crate::error::{Error, Result};
use crate::hw::dump;

/// Whole pages of one object. The module refuses it once that has been freed.
#[derive(Clone, Copy)]
pub struct DmaBufRange {
    object: Handle,
    offset: u64,
    bytes: u64,
}

impl DmaBufRange {
    pub fn of_block(memory: &Memory, address: u64, bytes: u64) -> Self {
        Self { object: memory.object().handle, offset: address - memory.address(), bytes }
    }

    pub fn of(physical: &Physical, offset: u64, bytes: u64) -> Self {
        Self { object: physical.object.handle, offset, bytes }
    }
}

impl Gpu {
    /// Whether the kernel module can export dma-bufs. One that cannot answer cannot.
    pub fn has_dma_bufs(&self) -> bool {
        let mut request = ctrl::GpuGetInfoV2 { gpu_info_list_size: 1, ..Default::default() };
        request.gpu_info_list[0].index = gpu_info::DMABUF_CAPABILITY;
        self.subdevice.control(request).is_ok_and(|reply| reply.gpu_info_list[0].data != 0)
    }

    /// One dma-buf of all the ranges, in order. It keeps their memory alive.
    pub fn export_dma_buf(&self, ranges: &[DmaBufRange]) -> Result<OwnedFd> {
        let mut request = ExportToDmaBuf {
            h_client: self.client().handle,
            total_objects: ranges.len() as u32,
            total_size: ranges.iter().map(|range| range.bytes).sum(),
            ..Default::default()
        };
        let mut made: Option<OwnedFd> = None;
        for batch in ranges.chunks(request.handles.len()) {
            request.fd = made.as_ref().map_or(ExportToDmaBuf::NEW, AsRawFd::as_raw_fd);
            request.num_objects = batch.len() as u32;
            for (n, &DmaBufRange { object, offset, bytes }) in batch.iter().enumerate() {
                (request.handles[n], request.offsets[n], request.sizes[n]) =
                    (object, offset, bytes);
            }
            self.send_dma_buf_request(&mut request).map_err(|failure| match failure.cause {
                Cause::Status(Status::NOT_SUPPORTED) => {
                    Error::NotSupported.because("the kernel module exports no dma-bufs")
                }
                _ => failure.into(),
            })?;
            // SAFETY: the first request has made this descriptor for us.
            made.get_or_insert_with(|| unsafe { OwnedFd::from_raw_fd(request.fd) });
            request.index += request.num_objects;
        }
        made.ok_or(Error::InvalidValue)
    }

    /// The request's size, which is part of its number, depends on the release.
    fn send_dma_buf_request(&self, request: &mut ExportToDmaBuf) -> Result<(), Failure> {
        const CALL: &str = "EXPORT_TO_DMABUF_FD";
        with_retries(|| {
            let outcome = self.client().release.laid_out(request, |bytes| {
                let number = escape::request(ExportToDmaBuf::NUMBER, bytes.len());
                // SAFETY: the number has the size of these bytes, which hold no pointer.
                let outcome = unsafe { self.file.ioctl(number, bytes) };
                dump::escape(ExportToDmaBuf::NUMBER, bytes, &[]);
                outcome
            });
            outcome.map_err(Failure::os(CALL))?;
            Failure::check(CALL, request.status)
        })
    }
}
