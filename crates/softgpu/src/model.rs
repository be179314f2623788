//! The whole model of one process, behind one lock, and the system calls that reach it.

use std::cell::Cell;
use std::ffi::c_int;
use std::io;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError, RwLock};

use nv_abi::escape::request_word;
use nv_abi::fault::xid;
use nv_abi::{Layout, Status, escape};

use crate::caller::Caller;
use crate::config::{CONFIG, fatal};
use crate::files::{FileId, Files, Node};
use crate::gpu::Hardware;
use crate::memory::{Heap, Memory, Place};
use crate::refusal::{Answer, ErrorCode, OrRefuse, Refusal, ensure, refuse};
use crate::rm::Rm;
use crate::uvm::Uvm;
use crate::workers::WorkerPool;
use crate::{gvisor, sys, trace};

/// Null until first used, and again in a forked child, which leaves the parent's model untouched.
static CURRENT: AtomicPtr<Shared> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    /// Whether this thread is running the model, whose own calls to libc must pass straight through.
    pub static INSIDE: Cell<bool> = const { Cell::new(false) };
}

pub struct Shared {
    model: Mutex<Model>,
    /// Threads of the program that want the lock. Workers stand back for them.
    pub callers: AtomicUsize,
    /// Wakes workers.
    pub work: Condvar,
    /// Wakes those who wait for the GPU to settle.
    pub settled: Condvar,
    /// Read-locked by each turn of a kernel, and while a piece of a copy moves.
    pub turns: RwLock<()>,
    /// A `vfork` child shares this memory but not the descriptors.
    pub pid: u32,
}

impl Shared {
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or a leaked box.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
    }

    pub fn get() -> &'static Self {
        Self::existing().unwrap_or_else(|| {
            extern "C" fn forget() {
                CURRENT.store(std::ptr::null_mut(), Ordering::Release);
            }
            static AT_FORK: Once = Once::new();
            // SAFETY: `forget` only stores to an atomic.
            AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget)) });
            let fresh = Box::into_raw(Box::new(Self::new()));
            let null = std::ptr::null_mut();
            if CURRENT.compare_exchange(null, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: another thread won, so nothing else has seen this box.
                drop(unsafe { Box::from_raw(fresh) });
            }
            Self::get()
        })
    }

    fn new() -> Self {
        let heap = Heap::new()
            .unwrap_or_else(|error| fatal(&format!("cannot create its memory: {error}")));
        let model = Model {
            files: Files::default(),
            rm: Rm::default(),
            uvm: Uvm::default(),
            hardware: Hardware::new(),
            heap,
            workers: WorkerPool::default(),
            ioctls: Attempts { count: 0, failing: CONFIG.fail_ioctl },
            allocations: Attempts { count: 0, failing: CONFIG.fail_alloc },
            took_memory_away: false,
        };
        Self {
            model: Mutex::new(model),
            callers: AtomicUsize::new(0),
            work: Condvar::new(),
            settled: Condvar::new(),
            turns: RwLock::new(()),
            pid: std::process::id(),
        }
    }

    /// As `call`, for what only a panic can fail.
    pub fn notify(&'static self, notify: impl FnOnce(&mut Model)) {
        let _ = self.call(|model| {
            notify(model);
            Ok(())
        });
    }

    pub fn lock_for_worker(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lock(&self) -> MutexGuard<'_, Model> {
        self.callers.fetch_add(1, Ordering::Relaxed);
        let model = self.lock_for_worker();
        self.callers.fetch_sub(1, Ordering::Relaxed);
        model
    }

    /// Runs one system call, and gives its result or an errno. When it returns, no kernel still
    /// touches memory that it unmapped. A panic fails the call with `EIO`.
    pub fn call<T>(
        &'static self,
        call: impl FnOnce(&mut Model) -> Result<T, c_int>,
    ) -> Result<T, c_int> {
        let _uncancellable = sys::Uncancellable::new();
        let mut model = self.lock();
        INSIDE.set(true);
        let result = catch_unwind(AssertUnwindSafe(|| call(&mut model))).unwrap_or_else(|_| {
            model.fail_after_panic();
            Err(libc::EIO)
        });
        if model.hardware.has_channels() {
            model.workers.expect_work(self);
        }
        let took_memory_away = std::mem::take(&mut model.took_memory_away);
        INSIDE.set(false);
        drop(model);
        if took_memory_away {
            drop(self.turns.write());
        }
        result
    }
}

/// Counts requests of one kind, and fails a chosen one.
pub struct Attempts {
    pub count: u64,
    failing: u64,
}

impl Attempts {
    pub fn fail_nth_from_now(&mut self, nth: u64) {
        self.failing = self.count.saturating_add(nth);
    }

    /// Counts one. Whether it may go ahead.
    pub fn admit(&mut self) -> bool {
        self.count += 1;
        self.count != self.failing
    }
}

pub struct Model {
    pub files: Files,
    pub rm: Rm,
    pub uvm: Uvm,
    pub hardware: Hardware,
    pub heap: Arc<Heap>,
    pub workers: WorkerPool,
    pub ioctls: Attempts,
    pub allocations: Attempts,
    /// Set by a call that unmaps memory from a GPU or stops a kernel.
    pub took_memory_away: bool,
}

/// The arguments of `mmap`, but for the descriptor.
#[derive(Clone, Copy)]
pub struct MapRequest {
    pub at: u64,
    pub length: u64,
    pub prot: c_int,
    pub flags: c_int,
    pub offset: u64,
}

impl MapRequest {
    /// Shows `memory` from `offset` on where the program asked.
    pub fn map(&self, memory: &Memory, offset: u64) -> Answer<u64> {
        let (fd, start) =
            memory.in_file().or_refuse(libc::EINVAL, "pinned pages cannot be mapped again")?;
        // SAFETY: the address and flags are the program's own request.
        let mapped =
            unsafe { sys::mmap(self.at, self.length, self.prot, self.flags, fd, start + offset) };
        mapped.or_else(|error| refuse(errno(&error), "the mapping failed"))
    }
}

impl Model {
    /// A panic may have left work half done, so every channel stops, as if its GPU were lost.
    pub fn fail_after_panic(&mut self) {
        let stop = || {
            self.hardware.raise_error(xid::FALLEN_OFF_THE_BUS, 0, "the model panicked");
            self.deliver_signals();
        };
        if catch_unwind(AssertUnwindSafe(stop)).is_err() {
            fatal("the model panicked, and cannot stop its channels");
        }
    }

    pub fn open(&mut self, node: Node, flags: c_int) -> io::Result<RawFd> {
        let cloexec = if flags & libc::O_CLOEXEC != 0 { libc::EFD_CLOEXEC } else { 0 };
        // SAFETY: takes no pointers.
        let fd = sys::checked(unsafe { libc::eventfd(0, libc::EFD_NONBLOCK | cloexec) })? as RawFd;
        // The number's last owner may have been closed behind our back.
        self.close(fd);
        self.files.open(fd, node, flags & libc::O_NONBLOCK != 0);
        Ok(fd)
    }

    pub fn close(&mut self, fd: RawFd) {
        if let Some(file) = self.files.close(fd) {
            self.close_uvm(file);
            self.free_clients_of(file);
        }
    }

    /// Serves an ioctl; the error is an errno.
    pub fn ioctl(
        &mut self,
        file: FileId,
        request: u32,
        argument: u64,
        caller: Caller,
    ) -> Result<(), c_int> {
        let is_uvm = self.files[file].node == Node::Uvm;
        let number = if is_uvm { request } else { request_word::NUMBER.get(request) };
        let (size, layout) = if is_uvm {
            let layout = layout_of(nv_abi::uvm::REQUESTS, number, |_| true);
            (layout.map_or(0, |layout| layout.size), layout)
        } else {
            let size = request_word::SIZE.get(request) as usize;
            let fits = |layout: &Layout| layout.size_in(CONFIG.release) == size;
            let layout = layout_of(escape::REQUESTS, number, fits);
            (layout.map_or(size, |layout| layout.size), layout)
        };
        let admitted = self.ioctls.admit();
        let mut params =
            caller.read_struct(argument, size, layout.copied()).map_err(|_| libc::EFAULT)?;
        let status = layout.and_then(|layout| {
            layout.fields.iter().find(|field| matches!(field.name, "status" | "rm_status"))
        });
        let answer = match (admitted, status) {
            (false, Some(_)) => refuse(Status::INSUFFICIENT_RESOURCES, "chosen to fail"),
            (false, None) => refuse(libc::ENOMEM, "chosen to fail"),
            _ if is_uvm => {
                gvisor::check_uvm(number).and_then(|()| self.uvm_call(file, number, &mut params))
            }
            _ => gvisor::check_escape(number)
                .and_then(|()| self.escape(file, number, layout.is_some(), &mut params, caller)),
        };
        let code = answer.map_or_else(|refusal| refusal.code, |()| Status::OK.into());
        if let (ErrorCode::Status(code), Some(field)) = (code, status) {
            params[field.offset..][..field.size].copy_from_slice(&code.0.to_ne_bytes());
        }
        record(answer.err(), || {
            if is_uvm {
                return nv_trace::uvm_text(number, &params);
            }
            nv_trace::escape_text(number, &params, &|address, bytes| {
                caller.read_into(address, bytes).is_ok()
            })
        });
        match code {
            ErrorCode::Errno(errno) => Err(errno),
            ErrorCode::Status(_) if size == 0 => Ok(()),
            ErrorCode::Status(_) => {
                caller.write_struct(argument, &params, layout.copied()).map_err(|_| libc::EFAULT)
            }
        }
    }

    /// Serves `mmap` of a device file; the error is an errno.
    pub fn mmap(&mut self, file: FileId, request: MapRequest) -> Result<u64, c_int> {
        let answer = match self.files[file].node {
            Node::Uvm => self.map_managed(file, request),
            _ => self.map_window(file, request),
        };
        record(answer.err(), || {
            let MapRequest { length, prot, offset, .. } = request;
            format!(
                "mmap length={length:x} prot={prot:x} offset={offset:x} at={:x}",
                answer.unwrap_or(0)
            )
        });
        answer.map_err(|refusal| match refusal.code {
            ErrorCode::Errno(errno) => errno,
            ErrorCode::Status(Status::NO_MEMORY) => libc::ENOMEM,
            ErrorCode::Status(_) => libc::EINVAL,
        })
    }

    /// New memory, counted against its GPU.
    pub fn allocate(&mut self, place: Place, size: u64) -> Answer<Arc<Memory>> {
        /// More system or managed memory than any machine has.
        const HOST_BYTES: u64 = 1 << 42;
        let room = match place {
            Place::Video(gpu) => CONFIG.video_bytes(gpu).saturating_sub(self.heap.video_bytes(gpu)),
            _ => HOST_BYTES,
        };
        ensure(
            place == Place::Registers || self.allocations.admit(),
            Status::NO_MEMORY,
            "chosen to fail",
        )?;
        ensure(size <= room, Status::NO_MEMORY, "not enough memory")?;
        self.heap
            .allocate(place, size)
            .ok()
            .or_refuse(Status::NO_MEMORY, "the host, or `ulimit -f`, leaves no room")
    }
}

/// The layout of a request in the release that the model poses as.
fn layout_of(
    requests: &'static [(u32, Layout)],
    number: u32,
    fits: impl Fn(&Layout) -> bool,
) -> Option<&'static Layout> {
    let layouts = requests.iter().filter(|request| request.0 == number).map(|request| &request.1);
    layouts.filter(|layout| layout.releases.contains(&CONFIG.release)).find(|layout| fits(layout))
}

fn record(refusal: Option<Refusal>, text: impl Fn() -> String) {
    let line = || match refusal {
        None => text(),
        Some(Refusal { code: ErrorCode::Status(_), why }) => format!("{}: {why}", text()),
        Some(Refusal { code: ErrorCode::Errno(errno), why }) => {
            format!("{} errno={errno}: {why}", text())
        }
    };
    trace::line(line);
    if CONFIG.explain && refusal.is_some() {
        trace::tell_user(&line());
    }
}

pub fn errno(error: &io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EIO)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_fails_its_call_and_no_later_one() {
        assert_eq!(Shared::get().call::<()>(|_| panic!("on purpose")), Err(libc::EIO));
        assert!(!INSIDE.get());
        assert_eq!(Shared::get().call(|model| Ok(model.uvm.range_count())), Ok(0));
    }
}
