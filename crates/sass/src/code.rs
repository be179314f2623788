//! Decoded and compiled code, by GPU address.
//!
//! Code is copied from memory a page at a time. Each instruction is decoded when it first runs, and
//! compiled with those that follow it once it has run often. Like a real instruction cache, a page goes
//! stale until the cache is invalidated.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::compile::{Compiler, Content, Fragment, Purpose};
use crate::decode::Arch;
use crate::fault::FaultKind;
use crate::grid::Grid;
use crate::host::Simd;
use crate::inst::INSTRUCTION_BYTES;
use crate::memory::{Access, Memory};
use crate::semantics::Instruction;

const PAGE_BYTES: u64 = 4096;
const PAGE_INSTRUCTIONS: usize = (PAGE_BYTES / INSTRUCTION_BYTES) as usize;
/// About what a page takes once all of it is decoded, with a closure for each instruction.
const DECODED_PAGE_BYTES: usize = size_of::<Page>() + PAGE_INSTRUCTIONS * 256;

/// How a cache runs code. Any choice gives the same results.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub simd: Simd,
    /// How often an instruction is interpreted before it is compiled. `None` for always.
    pub compile_after: Option<u32>,
    /// When the cache has grown to about this size, it is emptied.
    pub max_bytes: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        let simd = Simd::available().pop().unwrap_or(Simd::BASELINE);
        // Compiling an instruction takes about as long as interpreting it this often.
        Self { simd, compile_after: Some(200), max_bytes: 256 << 20 }
    }
}

/// The fragment that starts with each instruction, if one can: for all lanes, and for any.
struct Fragments([[OnceLock<Option<Box<Fragment>>>; PAGE_INSTRUCTIONS]; 2]);

impl Default for Fragments {
    fn default() -> Self {
        Self([const { [const { OnceLock::new() }; _] }; _])
    }
}

/// One page of code.
pub struct Page {
    base: u64,
    pub arch: Arch,
    pub simd: Simd,
    /// The cache's epoch when `words` last matched memory.
    checked: AtomicU64,
    words: [u128; PAGE_INSTRUCTIONS],
    instructions: [OnceLock<Instruction>; PAGE_INSTRUCTIONS],
    /// How often each has been interpreted. Threads may lose each other's counts.
    runs: [AtomicU32; PAGE_INSTRUCTIONS],
    fragments: Fragments,
    /// Those of each other [`Content`], once an observed run has asked for one.
    observed: [OnceLock<Box<Fragments>>; 3],
}

#[inline(always)]
fn index_in_page(pc: u64) -> usize {
    (pc / INSTRUCTION_BYTES) as usize % PAGE_INSTRUCTIONS
}

impl Page {
    #[inline(always)]
    pub fn contains(&self, pc: u64) -> bool {
        pc.wrapping_sub(self.base) < PAGE_BYTES
    }

    /// The instruction at `pc`, which lies in this page.
    #[inline(always)]
    pub fn instruction(&self, pc: u64) -> &Instruction {
        let index = index_in_page(pc);
        self.instructions[index]
            .get_or_init(move || Instruction::build(self.arch, self.words[index], pc, self.simd))
    }

    /// The fragment that starts at `pc`, if that is hot. Otherwise this counts as a run.
    #[inline(always)]
    pub fn fragment(&self, cache: &CodeCache, pc: u64, purpose: Purpose) -> Option<&Fragment> {
        let index = index_in_page(pc);
        let observed = |place: usize| {
            &**self.observed[place].get_or_init(|| {
                cache.grow(size_of::<Fragments>());
                Box::default()
            })
        };
        let Fragments(fragments) = match purpose.content {
            Content::Any => &self.fragments,
            Content::Screened => observed(0),
            Content::ScreenedLoads => observed(1),
            Content::Quiet => observed(2),
        };
        let fragment = &fragments[usize::from(purpose.is_partial)][index];
        if let Some(known) = fragment.get() {
            return known.as_deref();
        }
        let runs = self.runs[index].load(Ordering::Relaxed);
        if runs < cache.tuning.compile_after.unwrap_or(0) {
            self.runs[index].store(runs + 1, Ordering::Relaxed);
            return None;
        }
        fragment.get_or_init(move || self.compile(cache, pc, purpose)).as_deref()
    }

    fn compile(&self, cache: &CodeCache, pc: u64, purpose: Purpose) -> Option<Box<Fragment>> {
        let rest = (pc..self.base + PAGE_BYTES).step_by(INSTRUCTION_BYTES as usize);
        let rest = rest.map(|pc| self.instruction(pc));
        let fragment = cache.compiler.as_ref()?.compile((self.arch, pc), rest, purpose)?;
        cache.fragments.fetch_add(1, Ordering::Relaxed);
        cache.grow(fragment.bytes);
        Some(Box::new(fragment))
    }
}

/// The instruction cache of one address space, shared by all threads.
pub struct CodeCache {
    tuning: Tuning,
    compiler: Option<Compiler>,
    epoch: AtomicU64,
    pages: RwLock<HashMap<u64, Arc<Page>>>,
    /// What has been added since the cache was last emptied.
    bytes: AtomicUsize,
    fragments: AtomicU64,
}

impl Default for CodeCache {
    fn default() -> Self {
        Self::new(Tuning::default())
    }
}

impl CodeCache {
    pub fn new(tuning: Tuning) -> Self {
        let compiler = tuning.compile_after.and_then(|_| Compiler::new(tuning.simd));
        let (epoch, pages, bytes, fragments) = Default::default();
        Self { tuning, compiler, epoch, pages, bytes, fragments }
    }

    /// A cache that only interprets, and uses no optional instructions of the host.
    pub fn portable() -> Self {
        Self::new(Tuning { simd: Simd::BASELINE, compile_after: None, ..Tuning::default() })
    }

    /// How many fragments it has compiled in all.
    pub fn fragments_compiled(&self) -> u64 {
        self.fragments.load(Ordering::Relaxed)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Counts more memory, and drops every page if that is too much. Threads keep those that they run.
    fn grow(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > self.tuning.max_bytes {
            self.bytes.store(0, Ordering::Relaxed);
            self.pages.write().clear();
        }
    }

    /// Makes later turns see the code that is in memory now. It is cheap: unchanged pages are
    /// compared, not decoded again.
    pub fn invalidate(&self) {
        self.epoch.fetch_add(1, Ordering::Release);
    }

    fn page(&self, arch: Arch, memory: &dyn Memory, pc: u64) -> Result<Arc<Page>, FaultKind> {
        let base = pc - pc % PAGE_BYTES;
        let epoch = self.epoch.load(Ordering::Acquire);
        let cached = self.pages.read().get(&base).cloned();
        if let Some(page) = cached.as_ref().filter(|p| p.checked.load(Ordering::Relaxed) >= epoch) {
            return Ok(Arc::clone(page));
        }
        let access = Access::Read;
        let span = memory.translate(base, access).map_err(|cause| FaultKind::Mmu {
            address: pc,
            access,
            cause,
        })?;
        // SAFETY: spans are readable and aligned, and consist of whole pages.
        let words = unsafe {
            span.host.add((base - span.base) as usize).cast::<[u128; PAGE_INSTRUCTIONS]>().read()
        };
        if let Some(page) = cached.filter(|page| page.words == words) {
            page.checked.fetch_max(epoch, Ordering::Relaxed);
            return Ok(page);
        }
        let page = Arc::new(Page {
            base,
            arch,
            simd: self.tuning.simd,
            checked: AtomicU64::new(epoch),
            words,
            instructions: [const { OnceLock::new() }; _],
            runs: [const { AtomicU32::new(0) }; _],
            fragments: Fragments::default(),
            observed: Default::default(),
        });
        self.grow(DECODED_PAGE_BYTES);
        self.pages.write().insert(base, Arc::clone(&page));
        Ok(page)
    }
}

const RECENT_PAGES: usize = 64;

/// The pages that a thread has lately used, so that jumps take no lock.
pub struct Fetcher<'a> {
    pub cache: &'a CodeCache,
    memory: &'a dyn Memory,
    recent: [Option<Arc<Page>>; RECENT_PAGES],
}

impl<'a> Fetcher<'a> {
    pub fn new(cache: &'a CodeCache, memory: &'a dyn Memory) -> Self {
        Self { cache, memory, recent: [const { None }; _] }
    }

    /// The page that holds `pc`.
    #[inline(always)]
    pub fn page(&mut self, grid: &Grid, pc: u64) -> Result<&Page, FaultKind> {
        let slot = &mut self.recent[(pc / PAGE_BYTES) as usize % RECENT_PAGES];
        if !slot.as_ref().is_some_and(|page| page.contains(pc)) {
            *slot = Some(self.cache.page(grid.arch(), self.memory, pc)?);
        }
        Ok(slot.as_ref().expect("it has just been filled"))
    }
}
