//! Memory and semaphores of other APIs, and ours for other devices.

use std::os::fd::{IntoRawFd, RawFd};

use super::args::memory_operation::enqueue_all;
use super::args::prelude::*;
use super::args::semaphores::{Semaphores, Signals, Use, Waits};
use crate::memory::dma_buf;
use crate::memory::external::{ExternalMemory, ExternalSemaphore};
use crate::texture::MipmappedArray;

fn refuse_other_handles() -> Error {
    Error::NotSupported.report("of other APIs' handles, only opaque descriptors can be imported")
}

#[entry(unsafe_in_capture)]
fn cuImportExternalMemory(
    out: Out<Handle>,
    description: In<CUDA_EXTERNAL_MEMORY_HANDLE_DESC>,
) -> Result<()> {
    let (context, out, description) = (Context::current()?, out.required()?, description.get()?);
    let is_valid = description.size > 0 && description.flags <= CUDA_EXTERNAL_MEMORY_DEDICATED;
    ensure!(is_valid, Error::InvalidValue);
    match description.r#type {
        CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD => {}
        CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32..=CU_EXTERNAL_MEMORY_HANDLE_TYPE_DMABUF_FD => {
            return Err(refuse_other_handles());
        }
        _ => return Err(Error::InvalidValue),
    }
    out.set(ExternalMemory::import(&context, *description.handle.fd(), description.size)?)
}

#[entry]
fn cuExternalMemoryGetMappedBuffer(
    out: Out<u64>,
    memory: Handle,
    description: In<CUDA_EXTERNAL_MEMORY_BUFFER_DESC>,
) -> Result<()> {
    let (out, description) = (out.required()?, description.get()?);
    ensure!(description.flags == 0, Error::InvalidValue);
    out.set(ExternalMemory::get(memory)?.map(description.offset, description.size)?)
}

#[entry]
fn cuExternalMemoryGetMappedMipmappedArray(
    out: Out<Handle>,
    memory: Handle,
    description: In<CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC>,
) -> Result<()> {
    let (out, description) = (out.required()?, description.get()?);
    let memory = ExternalMemory::get(memory)?;
    let (context, descriptor) = (Context::get(memory.context)?, (&description.arrayDesc).into());
    let place = Some((&**memory, description.offset));
    out.set(MipmappedArray::create(&context.textures, &descriptor, description.numLevels, place)?)
}

#[entry(unsafe_in_capture)]
fn cuDestroyExternalMemory(memory: Handle) -> Result<()> {
    ExternalMemory::destroy(memory)
}

#[entry(unsafe_in_capture)]
fn cuImportExternalSemaphore(
    out: Out<Handle>,
    description: In<CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC>,
) -> Result<()> {
    let (context, out, description) = (Context::current()?, out.required()?, description.get()?);
    ensure!(description.flags == 0, Error::InvalidValue);
    let is_timeline = match description.r#type {
        CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD => false,
        CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD => true,
        CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32
            ..=CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32 => {
            return Err(refuse_other_handles());
        }
        _ => return Err(Error::InvalidValue),
    };
    out.set(ExternalSemaphore::import(&context, *description.handle.fd(), is_timeline)?)
}

#[entry(unsafe_in_capture)]
fn cuDestroyExternalSemaphore(semaphore: Handle) -> Result<()> {
    ExternalSemaphore::destroy(semaphore)
}

fn submit<U: Use>(semaphores: Semaphores<U>, stream: StreamArg) -> Result<()> {
    let queue = stream.capturable()?;
    queue.submit(
        || enqueue_all(&queue, semaphores.operations()?.into_iter().map(Ok)),
        || semaphores.task_in(&queue.context.core),
    )
}

#[entry(cuSignalExternalSemaphoresAsync_ptsz)]
fn cuSignalExternalSemaphoresAsync(
    semaphores: In<CUexternalSemaphore>,
    params: In<CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS>,
    count: u32,
    stream: StreamArg,
) -> Result<()> {
    submit(Signals::new(semaphores, params, count)?, stream)
}

#[entry(cuWaitExternalSemaphoresAsync_ptsz)]
fn cuWaitExternalSemaphoresAsync(
    semaphores: In<CUexternalSemaphore>,
    params: In<CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS>,
    count: u32,
    stream: StreamArg,
) -> Result<()> {
    submit(Waits::new(semaphores, params, count)?, stream)
}

#[entry]
fn cuMemGetHandleForAddressRange(
    out: Out<RawFd>,
    address: u64,
    bytes: u64,
    handle_type: u32,
    flags: u64,
) -> Result<()> {
    let out = Context::current().and(out.required())?;
    let through_pcie = CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE.into();
    let is_known = handle_type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags <= through_pcie;
    ensure!(is_known, Error::InvalidValue);
    ensure!(
        flags != through_pcie,
        Error::NotSupported.because("only a GPU with a coherent link to the CPU has this choice")
    );
    out.set(dma_buf::export(address, bytes)?.into_raw_fd())
}
