//! Memory objects that cross clients and processes. Each process has a model of its own, so what
//! is shared must describe itself:
//!
//! - An export descriptor is replaced by a new description of the exporter's heap, positioned at a
//!   table of the exported pieces and holding them alive. It can be passed on like the real one.
//! - `RM_SHARE` adds an entry to [a table](super::shares) that says where the piece lies.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use nv_abi::escape::{self, SharePolicy};
use nv_abi::{Handle, Status, class, ctrl};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::Kind;
use super::shares::{self, ShareEntry};
use crate::files::{FileId, Node};
use crate::heap_file;
use crate::memory::{Memory, Place};
use crate::model::Model;
use crate::refusal::{Answer, OrRefuse, ensure, refuse};
use crate::sys::checked;

const MAGIC: [u8; 8] = *b"softgpu1";
/// The metadata of an export that stands for a dma-buf.
pub(super) const DMA_BUF: [u8; 64] = [0xdb; _];

/// The head of an export table. `max_objects` pieces follow it.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    gpu: u32,
    max_objects: u32,
    metadata: [u8; 64],
}

/// Some memory's bytes in its heap; empty for a slot that holds none.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Piece {
    pub(super) start: u64,
    pub(super) end: u64,
    /// The GPU that owns it.
    gpu: u32,
    is_video: u32,
}

impl Piece {
    pub(super) fn of(memory: &Memory) -> Answer<Self> {
        let Range { start, end } = memory.share().or_refuse(
            Status::NOT_SUPPORTED,
            "only memory that this process allocated can be shared",
        )?;
        system(memory.hold_own())?;
        Ok(Self {
            start,
            end,
            gpu: memory.place.owner().unwrap_or(0) as u32,
            is_video: matches!(memory.place, Place::Video(_)).into(),
        })
    }

    fn place(self) -> Place {
        let gpu = self.gpu as usize;
        if self.is_video != 0 { Place::Video(gpu) } else { Place::System(Some(gpu)) }
    }
}

fn system<T>(result: io::Result<T>) -> Answer<T> {
    result.ok().or_refuse(Status::OPERATING_SYSTEM, "a system call of the model failed")
}

/// An export descriptor, which stays the program's.
pub(super) struct Export {
    pub file: ManuallyDrop<File>,
    at: u64,
    header: Header,
}

impl Export {
    fn open(fd: RawFd) -> Answer<Self> {
        let export = Self::open_any(fd)?;
        ensure(export.header.metadata != DMA_BUF, Status::INVALID_PARAMETER, "a dma-buf")?;
        Ok(export)
    }

    pub fn open_dma_buf(fd: RawFd) -> Answer<Self> {
        let export = Self::open_any(fd).ok().filter(|export| export.header.metadata == DMA_BUF);
        export.or_refuse(Status::INVALID_ARGUMENT, "not a dma-buf")
    }

    fn open_any(fd: RawFd) -> Answer<Self> {
        let read = || {
            // SAFETY: never closed here; if `fd` is not open, the calls on it only fail.
            let mut file =
                ManuallyDrop::new(unsafe { File::from_raw_fd(Some(fd).filter(|&fd| fd >= 0)?) });
            let at = file.stream_position().ok()?;
            let mut header = Header::new_zeroed();
            file.read_exact_at(header.as_mut_bytes(), at).ok()?;
            (header.magic == MAGIC).then_some(Self { file, at, header })
        };
        read().or_refuse(Status::INVALID_PARAMETER, "not an export descriptor")
    }

    fn slot(&self, index: usize) -> Answer<u64> {
        ensure(
            index < self.header.max_objects as usize,
            Status::OUT_OF_RANGE,
            "beyond the export's slots",
        )?;
        Ok(self.at + (size_of::<Header>() + index * size_of::<Piece>()) as u64)
    }

    pub fn get(&self, index: usize) -> Answer<Option<Piece>> {
        let mut piece = Piece::default();
        system(self.file.read_exact_at(piece.as_mut_bytes(), self.slot(index)?))?;
        Ok((piece.start < piece.end).then_some(piece))
    }

    pub fn set(&self, index: usize, piece: Option<Piece>) -> Answer {
        if let Some(old) = self.get(index)? {
            system(heap_file::release_hold(self.file.as_raw_fd(), old.start..old.end))?;
        }
        if let Some(piece) = piece {
            system(heap_file::hold(self.file.as_raw_fd(), piece.start..piece.end))?;
        }
        system(self.file.write_all_at(piece.unwrap_or_default().as_bytes(), self.slot(index)?))
    }
}

pub fn export_info(p: &mut ctrl::GetExportObjectInfo) -> Answer {
    let Header { gpu, max_objects, metadata, .. } = Export::open(p.fd)?.header;
    (p.device_instance, p.gpu_instance_id, p.max_objects, p.metadata) =
        (gpu, u32::MAX, max_objects as u16, metadata);
    Ok(())
}

fn check_type(object: &ctrl::ExportObject) -> Answer {
    ensure(
        object.r#type == ctrl::ExportObject::TYPE_RM,
        Status::INVALID_PARAMETER,
        "not an RM object",
    )
}

impl Model {
    /// A descriptor with empty slots.
    pub(super) fn new_export(
        &self,
        gpu: usize,
        max_objects: u32,
        metadata: [u8; 64],
    ) -> Answer<File> {
        let size = (size_of::<Header>() + max_objects as usize * size_of::<Piece>()) as u64;
        let table = system(self.heap.own.reserve(size))?;
        let header = Header { magic: MAGIC, gpu: gpu as u32, max_objects, metadata };
        let mut file = system(heap_file::reopen(self.heap.own.file.as_raw_fd()))?;
        system(heap_file::hold(file.as_raw_fd(), table.clone()))?;
        system(file.write_all_at(header.as_bytes(), table.start))?;
        system(file.seek(SeekFrom::Start(table.start)))?;
        self.heap.own.release(table, true);
        Ok(file)
    }

    /// Turns a fresh control descriptor into an export with empty slots.
    fn become_export(
        &mut self,
        fd: RawFd,
        gpu: usize,
        max_objects: u16,
        metadata: [u8; 64],
    ) -> Answer<Export> {
        ensure(max_objects != 0, Status::INVALID_ARGUMENT, "an export without slots")?;
        ensure(Export::open(fd).is_err(), Status::STATE_IN_USE, "already an export descriptor")?;
        let is_control =
            self.files.id(fd).is_some_and(|file| self.files[file].node == Node::Control);
        ensure(is_control, Status::INVALID_PARAMETER, "not a control descriptor")?;
        let file = self.new_export(gpu, max_objects.into(), metadata)?;
        self.close(fd);
        // SAFETY: takes no pointers; the program gave `fd` to be made into this.
        system(checked(unsafe {
            let close_on_exec = libc::fcntl(fd, libc::F_GETFD) & libc::FD_CLOEXEC != 0;
            libc::dup3(file.as_raw_fd(), fd, if close_on_exec { libc::O_CLOEXEC } else { 0 })
        }))?;
        Export::open(fd)
    }

    pub(super) fn export_object(
        &mut self,
        client: Handle,
        p: &mut ctrl::ExportObjectToFd,
    ) -> Answer {
        check_type(&p.object)?;
        let gpu = self.rm.gpu_of(client, p.object.h_device)?;
        let piece = Piece::of(self.rm.memory(client, p.object.h_object)?)?;
        self.become_export(p.fd, gpu, 1, [0; 64])?.set(0, Some(piece))
    }

    pub(super) fn create_export(
        &mut self,
        client: Handle,
        p: &mut ctrl::CreateExportObjectFd,
    ) -> Answer {
        let gpu = self.rm.gpu_of(client, p.h_device)?;
        self.become_export(p.fd, gpu, p.max_objects, p.metadata).map(drop)
    }

    pub(super) fn export_objects(
        &mut self,
        client: Handle,
        p: &mut ctrl::ExportObjectsToFd,
    ) -> Answer {
        let gpu = self.rm.gpu_of(client, p.h_device)?;
        let handles = p
            .objects
            .get(..p.num_objects.into())
            .or_refuse(Status::INVALID_ARGUMENT, "too many objects")?;
        let export = Export::open(p.fd)
            .or_else(|_| self.become_export(p.fd, gpu, p.max_objects, p.metadata))?;
        let same_heap =
            system(export.file.metadata())?.ino() == system(self.heap.own.file.metadata())?.ino();
        ensure(
            same_heap,
            Status::NOT_SUPPORTED,
            "only the process that made an export can add to it",
        )?;
        for (index, &handle) in (p.index.into()..).zip(handles) {
            ensure(
                handle == 0 || self.rm.gpu_of(client, handle)? == export.header.gpu as usize,
                Status::INVALID_PARAMETER,
                "the object is beneath another device than the export's",
            )?;
            let piece = (handle != 0).then(|| Piece::of(self.rm.memory(client, handle)?));
            export.set(index, piece.transpose()?)?;
        }
        Ok(())
    }

    pub(super) fn import_object(
        &mut self,
        client: Handle,
        p: &mut ctrl::ImportObjectFromFd,
    ) -> Answer {
        check_type(&p.object)?;
        let piece = Export::open(p.fd)?
            .get(0)?
            .or_refuse(Status::INVALID_PARAMETER, "the export is empty")?;
        let memory = system(self.heap.import(p.fd, piece.start..piece.end, piece.place()))?;
        self.adopt(client, p.object.h_parent, &mut p.object.h_object, memory)
    }

    pub(super) fn import_objects(
        &mut self,
        client: Handle,
        p: &mut ctrl::ImportObjectsFromFd,
    ) -> Answer {
        const NONE: u8 = 0;
        const VIDMEM: u8 = 1;
        const SYSMEM: u8 = 2;
        let export = Export::open(p.fd)?;
        ensure(
            usize::from(p.num_objects) <= p.objects.len(),
            Status::INVALID_ARGUMENT,
            "too many objects",
        )?;
        for i in 0..p.num_objects.into() {
            p.object_types[i] = NONE;
            if let Some(piece) = export.get(usize::from(p.index) + i)? {
                let memory = system(self.heap.import(p.fd, piece.start..piece.end, piece.place()))?;
                self.adopt(client, p.h_parent, &mut p.objects[i], memory)?;
                p.object_types[i] = if piece.is_video == 0 { SYSMEM } else { VIDMEM };
            }
        }
        Ok(())
    }

    /// Makes a new object of memory that already exists.
    fn adopt(
        &mut self,
        client: Handle,
        parent: Handle,
        handle: &mut Handle,
        memory: Arc<Memory>,
    ) -> Answer {
        self.rm.gpu_of(client, parent)?;
        *handle = self.rm.vacant_handle(client, *handle)?;
        let class = if let Place::Video(_) = memory.place {
            class::MEMORY_LOCAL_USER
        } else {
            class::MEMORY_SYSTEM
        };
        self.rm.insert(client, parent, *handle, class, Kind::Memory(memory));
        Ok(())
    }

    pub(super) fn share(&mut self, file: FileId, p: &mut escape::Share) -> Answer {
        self.check_client(file, p.h_client)?;
        let policy = p.share_policy;
        let memory = self.rm.memory(p.h_client, p.h_object)?;
        let grants = policy.access_mask & SharePolicy::ACCESS_DUP_OBJECT != 0
            && policy.action & SharePolicy::ACTION_REVOKE == 0
            && policy.r#type != SharePolicy::TYPE_PID;
        let share = if grants {
            let only_for =
                if policy.r#type == SharePolicy::TYPE_CLIENT { policy.target.into() } else { 0 };
            let (client, object, piece) = (p.h_client, p.h_object, Piece::of(memory)?);
            let share = ShareEntry { client, object, only_for, piece };
            Some(system(self.rm.shares.insert(share, self.heap.own.file.as_raw_fd()))?)
        } else {
            None
        };
        let row = &mut self.rm.object_mut(p.h_client, p.h_object)?.share;
        if let Some(old) = std::mem::replace(row, share) {
            self.rm.shares.remove(old);
        }
        Ok(())
    }

    pub(super) fn duplicate(&mut self, file: FileId, p: &mut escape::DupObject) -> Answer {
        self.check_client(file, p.h_client)?;
        if self.rm.file_of(p.h_client_src).is_none() {
            let memory = self.import_shared(p)?;
            return self.adopt(p.h_client, p.h_parent, &mut p.h_object, memory);
        }
        let source = self.rm.object(p.h_client_src, p.h_object_src)?;
        let (class, kind @ (Kind::Memory(_) | Kind::VaSpace { .. })) =
            (source.class, source.kind.clone())
        else {
            return refuse(Status::NOT_SUPPORTED, "the model duplicates only memory and VA spaces");
        };
        self.rm.gpu_of(p.h_client, p.h_parent)?;
        p.h_object = self.rm.vacant_handle(p.h_client, p.h_object)?;
        self.rm.insert(p.h_client, p.h_parent, p.h_object, class, kind);
        Ok(())
    }

    fn import_shared(&self, p: &escape::DupObject) -> Answer<Arc<Memory>> {
        let found = shares::find(p.h_client_src, p.h_object_src).ok();
        let found = found.or_refuse(Status::INVALID_CLIENT, "no such client")?;
        let found = found.filter(|(share, _)| [0, p.h_client.into()].contains(&share.only_for));
        let (ShareEntry { piece, .. }, heap) =
            found.or_refuse(Status::INSUFFICIENT_PERMISSIONS, "the object is not shared")?;
        system(self.heap.import(heap.as_raw_fd(), piece.start..piece.end, piece.place()))
    }
}
