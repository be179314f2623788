//! Memory for generated code.
//!
//! A chunk is mapped twice, once to write and once to execute. So no page is both, and code can be
//! added while other threads run what is there. Bytes are written once, and a chunk is unmapped when
//! the last code in it is dropped.

use std::fs::File;
use std::io;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::host::CACHE_LINE_BYTES;

const CHUNK_BYTES: usize = 256 << 10;

/// Some code, kept mapped.
pub struct Code {
    pub start: *const u8,
    _chunk: Arc<Mmap>,
}

// SAFETY: the bytes never change, and the chunk may be unmapped from any thread.
unsafe impl Send for Code {}
// SAFETY: as above.
unsafe impl Sync for Code {}

struct Chunk {
    writable: MmapMut,
    executable: Arc<Mmap>,
    used: usize,
}

impl Chunk {
    fn new(bytes: usize) -> io::Result<Self> {
        let file = File::from(memfd_create("softgpu-code", MemfdFlags::CLOEXEC)?);
        file.set_len(bytes as u64)?;
        // SAFETY: nothing else can reach the file, and no slice of the executable view is ever made.
        let (writable, executable) =
            unsafe { (MmapMut::map_mut(&file)?, memmap2::MmapOptions::new().map_exec(&file)?) };
        Ok(Self { writable, executable: Arc::new(executable), used: 0 })
    }
}

/// Fills one chunk after another.
#[derive(Default)]
pub struct CodeHeap(Option<Chunk>);

impl CodeHeap {
    /// Fails if the host forbids executable memory.
    pub fn add(&mut self, bytes: &[u8]) -> io::Result<Code> {
        let chunk = match self.0.take().filter(|it| it.used + bytes.len() <= it.writable.len()) {
            Some(chunk) => chunk,
            None => Chunk::new(bytes.len().next_multiple_of(CHUNK_BYTES))?,
        };
        let Chunk { writable, executable, used } = self.0.insert(chunk);
        writable[*used..][..bytes.len()].copy_from_slice(bytes);
        let start = executable.as_ptr().wrapping_add(*used);
        // The next code starts on a cache line of its own, which no processor has yet fetched.
        *used += bytes.len().next_multiple_of(CACHE_LINE_BYTES);
        Ok(Code { start, _chunk: Arc::clone(executable) })
    }
}
