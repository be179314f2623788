//! Notices the host's accesses to pinned and managed memory that queued work may use.
//!
//! Such pages are protected from when the work is queued until the host has waited for it. The model reaches
//! them through mappings of its own. A fault only records the access, as one more operation, and opens the
//! page: whether it races is decided as for any other.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use check_abi::MemoryKind;
use check_log::Check;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::memory::{Storage, Use, UseKind};
use crate::order::{Clock, Moment, Operation, TimelineId};
use crate::program::Program;
use crate::report::Stack;
use crate::{Checker, checker};

/// After this many faults an allocation is left open until more work is queued on it.
const MAX_FAULTS: u32 = 1024;
const MAX_LOCK_WAIT: Duration = Duration::from_secs(10);

static IS_ANY_SET: AtomicBool = AtomicBool::new(false);
/// The handler that ours has replaced.
static PREVIOUS: Mutex<Option<libc::sigaction>> = Mutex::new(None);

thread_local! {
    /// Whether the thread is in the checker's own system call, or in the previous handler.
    static IS_NESTED: Cell<bool> = const { Cell::new(false) };
    /// The address of the thread's last fault that no tripwire explained.
    static UNEXPLAINED: Cell<u64> = const { Cell::new(0) };
}

struct Tripwire {
    storage: Arc<Storage>,
    /// The last step of each timeline that may use the memory.
    steps: FxHashMap<TimelineId, u64>,
    /// The pages that have been opened for reading since they were protected.
    readable: Vec<u64>,
    faults: u32,
}

/// By the address of the allocation.
#[derive(Default)]
pub struct Tripwires(BTreeMap<u64, Tripwire>);

fn page_bytes() -> u64 {
    // SAFETY: `sysconf` only reads, and knows this name on every Linux.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

fn pages_of(addresses: &Range<u64>) -> Range<u64> {
    addresses.start - addresses.start % page_bytes()..addresses.end.next_multiple_of(page_bytes())
}

/// Whether that worked.
fn protect(addresses: &Range<u64>, allowed: c_int) -> bool {
    let Range { start, end } = pages_of(addresses);
    // SAFETY: whoever noted the allocation vouches that the pages hold nothing else, and were open to
    // both kinds of access. The handler serves every access to them.
    unsafe { libc::mprotect(start as *mut c_void, (end - start) as usize, allowed) == 0 }
}

const OPEN: c_int = libc::PROT_READ | libc::PROT_WRITE;

impl Tripwires {
    /// Watches part of an allocation until the host knows that `moment` is past.
    pub fn set(&mut self, storage: &Arc<Storage>, addresses: Range<u64>, moment: &Moment) {
        if storage.kind != MemoryKind::Host
            || storage.is_exempt.load(Ordering::Relaxed)
            || !checker().is_on(Check::Streams)
        {
            return;
        }
        install_handler();
        IS_ANY_SET.store(true, Ordering::Release);
        let tripwire = self.0.entry(storage.addresses.start).or_insert_with(|| {
            let (steps, readable) = Default::default();
            Tripwire { storage: storage.clone(), steps, readable, faults: 0 }
        });
        tripwire.steps.insert(moment.timeline, moment.step);
        tripwire.readable.retain(|page| !pages_of(&addresses).contains(page));
        protect(&addresses, libc::PROT_NONE);
    }

    /// Stops watching the allocation that starts at `base`.
    pub fn lift(&mut self, base: u64) {
        self.0.remove(&base).inspect(|tripwire| _ = protect(&tripwire.storage.addresses, OPEN));
        IS_ANY_SET.store(!self.0.is_empty(), Ordering::Release);
    }

    /// Never watches an allocation again.
    pub fn exempt(&mut self, storage: &Storage) {
        storage.is_exempt.store(true, Ordering::Relaxed);
        self.lift(storage.addresses.start);
    }

    pub fn lift_known(&mut self, host: &Clock) {
        let is_known = |own: &Tripwire| own.steps.iter().all(|(&id, &step)| host.get(id) >= step);
        let known = self.0.iter().filter(|(_, tripwire)| is_known(tripwire)).map(|(&base, _)| base);
        Vec::from_iter(known).into_iter().for_each(|base| self.lift(base));
    }

    fn around(&mut self, address: u64) -> Option<&mut Tripwire> {
        let last_of_page = address | (page_bytes() - 1);
        let (_, tripwire) = self.0.range_mut(..=last_of_page).next_back()?;
        pages_of(&tripwire.storage.addresses).contains(&address).then_some(tripwire)
    }
}

impl Program {
    fn note_host_access(&mut self, addresses: Range<u64>, is_write: bool, stack: Stack) {
        self.catch_up();
        let Some(block) = self.allocations.view.live(addresses.start).cloned() else { return };
        let operation = Arc::new(Operation { moment: self.order.host_step(), stream: None, stack });
        let (kind, footprint) = (UseKind::Host { is_write }, addresses.into());
        block.add_use(Use { operation, kind, footprint });
    }

    /// Whether the address is watched. If so, the access can now be made.
    fn trip(&mut self, address: u64, is_write: bool) -> bool {
        let Some(tripwire) = self.tripwires.around(address) else { return false };
        let (page, base) = (pages_of(&(address..address + 1)), tripwire.storage.addresses.start);
        // Where the processor does not say, a write shows by faulting on a page that can be read.
        let is_write = is_write || tripwire.readable.contains(&page.start);
        tripwire.readable.extend((!is_write).then_some(page.start));
        tripwire.faults += 1;
        let allowed = if is_write { OPEN } else { libc::PROT_READ };
        if tripwire.faults > MAX_FAULTS || !protect(&page, allowed) {
            self.tripwires.lift(base);
        }
        self.note_host_access(address..address + 1, is_write, Stack::capture_in_handler());
        true
    }
}

#[inline]
pub fn has_tripwires() -> bool {
    IS_ANY_SET.load(Ordering::Acquire)
}

/// A system call is about to use a buffer. The kernel raises no signal for a protected page, but fails.
pub fn system_call_uses(buffer: u64, bytes: u64, is_write: bool) {
    if !has_tripwires() || bytes == 0 || checker().is_forked() {
        return;
    }
    // The checker's own calls may hold its locks. They never use such memory.
    if IS_NESTED.get() || crate::report::is_reporting() {
        return;
    }
    // The thread itself may hold the lock, if it is telling of its own crash.
    let Some(mut program) = checker().program.try_lock_for(MAX_LOCK_WAIT) else { return };
    if let Some(tripwire) = program.tripwires.around(buffer) {
        let end = buffer.saturating_add(bytes).min(tripwire.storage.addresses.end).max(buffer + 1);
        let base = tripwire.storage.addresses.start;
        if !protect(&(buffer..end), OPEN) {
            program.tripwires.lift(base);
        }
        program.note_host_access(buffer..end, is_write, Stack::capture());
    }
}

/// A thread of the driver may have inherited a mask that blocks the signal, which would be fatal.
pub fn allow_signal() {
    // SAFETY: the set is initialised before use, and only this thread's mask changes.
    unsafe {
        let mut only: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut only, libc::SIGSEGV);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
    }
}

/// The program may have installed a handler of its own since last time, as Python's `faulthandler` does.
fn install_handler() {
    // SAFETY: a zeroed `sigaction` is valid, and `on_fault` has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let [mut ours, mut replaced]: [libc::sigaction; 2] = std::mem::zeroed();
        ours.sa_sigaction = on_fault as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_RESTART;
        libc::sigaction(libc::SIGSEGV, &ours, &mut replaced);
        if replaced.sa_sigaction != ours.sa_sigaction {
            *PREVIOUS.lock() = Some(replaced);
        }
    }
}

/// # Safety
/// `context` must be what the kernel passed to a handler of `SIGSEGV`.
unsafe fn is_write(context: *mut c_void) -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        /// In the error code of a page fault.
        const WRITE: i64 = 2;
        // SAFETY: the caller vouches for the pointer.
        let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        registers[libc::REG_ERR as usize] & WRITE != 0
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = context;
        false
    }
}

/// This takes locks and allocates, which a handler usually must not. But the signal comes from the
/// program's own access to pinned memory, which neither the allocator nor the checker ever makes.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    /// The code of a fault on a page that is mapped.
    const ACCESS_ERROR: c_int = 2;
    // SAFETY: the kernel passes valid signal data, and `errno` is this thread's own.
    let (address, code, is_write, errno) = unsafe {
        ((*info).si_addr() as u64, (*info).si_code, is_write(context), *libc::__errno_location())
    };
    let is_served = code == ACCESS_ERROR
        && !IS_NESTED.get()
        && Checker::get().filter(|checker| !checker.is_forked()).is_some_and(|checker| {
            // Another thread may have just lifted the tripwire, so an access gets a second try.
            let is_watched = checker.program.lock().trip(address, is_write);
            UNEXPLAINED.replace(if is_watched { 0 } else { address }) != address || is_watched
        });
    // SAFETY: as above; and the previous handler gets what it would have got.
    unsafe {
        *libc::__errno_location() = errno;
        if !is_served {
            pass_on(signal, info, context);
        }
    }
}

/// # Safety
/// The arguments must be those of a handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Plain = unsafe extern "C" fn(c_int);
    type WithInfo = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let previous = *PREVIOUS.lock();
    // A previous handler that was installed over ours may pass the signal back.
    let previous = previous.filter(|_| !IS_NESTED.replace(true));
    // SAFETY: the flags say which signature the handler has.
    unsafe {
        match previous.map(|action| (action.sa_sigaction, action.sa_flags)) {
            None | Some((libc::SIG_DFL | libc::SIG_IGN, _)) => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            Some((handler, flags)) if flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context)
            }
            Some((handler, _)) => std::mem::transmute::<usize, Plain>(handler)(signal),
        }
    }
    IS_NESTED.set(false);
}
