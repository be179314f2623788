//! What an observer sees.

use std::sync::Arc;

use sass::inst::Opcode;
use sass::{
    Access, Arch, Cluster, CodeCache, Event, MemoryOrder, Observer, Origin, Scope, Space, Turn,
    Undefined, WarpAccess,
};

use crate::gpu::{self, AddressSpace, Gpu};

#[derive(Default)]
struct Log(Vec<(Origin, Event)>);

impl Observer for Log {
    fn observe(&mut self, origin: &Origin, event: Event) {
        self.0.push((*origin, event));
    }
}

/// Calls all that a block's first warp loads undefined, so that its instructions get their trial runs.
pub struct Doubter;

impl Observer for Doubter {
    fn observe(&mut self, _: &Origin, _: Event) {}

    fn loaded(&mut self, origin: &Origin, _: &WarpAccess) -> Option<Box<Undefined>> {
        let all = Undefined { bits: [[u32::MAX; 32]; 4], ..Undefined::default() };
        (origin.warp == 0).then(|| Box::new(all))
    }
}

#[test]
fn a_thread_s_accesses_and_ordering_are_reported() {
    const WARP: u32 = 1;
    const LANE: usize = 5;
    const THREAD: u64 = 37;
    let folder = tempfile::tempdir().unwrap();
    let cubin = gpu::compile(Arch::Sm90, &gpu::source("observed.cu"), &[], folder.path());
    let mut gpu = Gpu::load(Arch::Sm90, &cubin, AddressSpace::default());
    let data = gpu.memory.upload(&Vec::from_iter(0..192u32));
    let (mut cluster, mut log) = (Cluster::default(), Log::default());
    cluster.start(&Arc::new(gpu.grid("observed", [1; 3], [64, 1, 1], &[data])), 0);
    while cluster.run_observed(&mut gpu.caches(), 1000, &mut log).unwrap() != Turn::Finished {}
    assert_eq!(gpu.memory.view::<u32>(data, 128)[64..], Vec::from_iter((0..64).rev()));

    // The compiler chooses where the shared variables lie.
    let (words, mbarrier) = (0x400, 0x500);
    let access = |space, access, address, bytes| Event::Access {
        space,
        access,
        address,
        bytes,
        lane: Some(LANE),
    };
    let expected = [
        (access(Space::Global, Access::Read, data + 4 * THREAD, 4), MemoryOrder::Asynchronous),
        (access(Space::Shared, Access::Write, words + 4 * THREAD, 4), MemoryOrder::Asynchronous),
        (Event::CommitGroup, MemoryOrder::Weak),
        (Event::WaitForGroups { pending: 0 }, MemoryOrder::Weak),
        (Event::BlockBarrier { barrier: 0, threads: 0, waits: true }, MemoryOrder::Weak),
        (access(Space::Shared, Access::Read, words + 4 * (63 - THREAD), 4), MemoryOrder::Weak),
        (access(Space::Global, Access::Write, data + 4 * (64 + THREAD), 4), MemoryOrder::Weak),
        (Event::Fence { scope: Scope::Gpu, is_sequential: true }, MemoryOrder::Weak),
        (
            access(Space::Global, Access::Atomic, data + 4 * (128 + THREAD), 4),
            MemoryOrder::Strong(Scope::Gpu),
        ),
        (Event::MbarrierSignalled { mbarrier }, MemoryOrder::Strong(Scope::Block)),
        (
            Event::PhaseChecked { mbarrier, lane: LANE, is_complete: true },
            MemoryOrder::Strong(Scope::Block),
        ),
    ];
    // The compiler may add fences, and a wait may poll any number of times.
    let of_warp = log.0.iter().filter(|(origin, _)| origin.warp == WARP);
    let mut seen = of_warp.map(|(origin, event)| (*event, origin.ordering));
    for wanted in expected {
        assert!(seen.any(|found| found == wanted), "{wanted:x?} is missing, or out of order");
    }
    let count =
        |wanted: fn(&Event) -> bool| log.0.iter().filter(|(_, event)| wanted(event)).count();
    assert_eq!(count(|event| matches!(event, Event::Access { space: Space::Global, .. })), 3 * 64);
    assert_eq!(count(|event| matches!(event, Event::PhaseCompleted { .. })), 1);
}

/// The compiler always waits with `DEPBAR`, so this puts other instructions in its place.
#[test]
fn any_instruction_that_awaits_their_scoreboard_ends_copies() {
    /// `MOV RZ, RZ`, and the bit that makes it wait for the first scoreboard.
    const MOVE: u128 = 0x000f_c200_0000_0f00_0000_00ff_00ff_7202;
    const AWAITS_FIRST: u128 = 1 << 116;
    let folder = tempfile::tempdir().unwrap();
    let cubin = gpu::compile(Arch::Sm90, &gpu::source("observed.cu"), &[], folder.path());
    let cases = [(MOVE | AWAITS_FIRST, 2), (MOVE | AWAITS_FIRST << 1, 0), (MOVE, 0)];
    for (tuning, (word, waits)) in gpu::tunings().flat_map(|it| cases.map(|case| (it, case))) {
        let mut gpu = Gpu::load(Arch::Sm90, &cubin, AddressSpace::default());
        let data = gpu.memory.upload(&[0u32; 192]);
        let grid = gpu.grid("observed", [1; 3], [64, 1, 1], &[data]);
        let mut words = (grid.entry..).step_by(size_of::<u128>());
        let is_wait = |&pc: &u64| {
            let word = gpu.memory.view::<u128>(pc, 1)[0];
            sass::decode(Arch::Sm90, word).unwrap().opcode == Opcode::DEPBAR
        };
        let pc = words.find(is_wait).unwrap();
        gpu.memory.view::<u128>(pc, 1)[0] = word;
        gpu.code = CodeCache::new(tuning);
        let mut log = Log::default();
        gpu.run_observed(grid, &mut log).unwrap();
        let is_end = |&&(origin, event): &&(Origin, Event)| {
            (origin.pc, event) == (pc, Event::WaitForGroups { pending: 0 })
        };
        assert_eq!(log.0.iter().filter(is_end).count(), waits, "{word:x} {tuning:?}");
    }
}
