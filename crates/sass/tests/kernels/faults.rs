//! Faults, and what a scheduler relies on.

use std::sync::Arc;

use sass::{Access, Arch, Cluster, CodeCache, FaultKind, Grid, MemoryFault, Space, Turn};

use crate::gpu::{self, AddressSpace, Gpu};

struct Bench {
    gpu: Gpu,
    /// One page.
    data: u64,
}

impl Bench {
    fn grid(&mut self, kernel: &str, n: i64) -> Grid {
        self.gpu.grid(kernel, [1; 3], [64, 1, 1], &[self.data, n as u64])
    }

    fn fault(&self, grid: Grid) -> FaultKind {
        self.gpu.run(grid).unwrap_err().kind
    }

    /// The fault of a kernel whose thread 37 goes wrong.
    fn culprit(&mut self, kernel: &str, n: i64) -> FaultKind {
        let grid = self.grid(kernel, n);
        let fault = self.gpu.run(grid).unwrap_err();
        assert_eq!(fault.thread, [37, 0, 0], "{fault}");
        fault.kind
    }

    fn addresses_are_checked(&mut self) {
        use FaultKind::*;
        let (data, cause) = (self.data, MemoryFault::Unmapped);
        let last_word = self.grid("global_store", 1023);
        self.gpu.run(last_word).unwrap();
        assert_eq!(
            self.culprit("global_store", 1024),
            Mmu { address: data + 4096, access: Access::Write, cause }
        );
        assert_eq!(
            self.culprit("global_load", -4),
            Mmu { address: data - 4, access: Access::Read, cause }
        );
        assert_eq!(
            self.culprit("global_load", 2),
            Misaligned { space: Space::Global, address: data + 2 }
        );
        assert_eq!(
            self.culprit("shared_store", 64),
            OutOfRange { space: Space::Shared, address: 0x500 }
        );
        assert!(matches!(self.culprit("shared_store", 1 << 22), OutOfRange { .. }));
        assert!(matches!(
            self.culprit("local_load", -4096),
            OutOfRange { space: Space::Local, .. }
        ));
        assert_eq!(self.culprit("constant_load", 4), InvalidConstant { bank: 3, offset: 16 });
        assert!(matches!(self.culprit("shared_as_global", 1), InvalidAddressSpace { .. }));
        assert_eq!(self.culprit("trap", 1), Trap);
    }

    fn the_launch_is_held_to_its_resources(&mut self) {
        use FaultKind::*;
        let grid = self.grid("barrier", 0);
        assert!(matches!(self.fault(Grid { barriers: 0, ..grid.clone() }), IllegalParameter(_)));
        assert_eq!(
            self.fault(Grid { registers: 1, ..grid.clone() }),
            RegisterOutOfRange { register: 1 }
        );
        assert!(matches!(
            self.fault(Grid { entry: grid.entry + 8, ..grid.clone() }),
            MisalignedPc { .. }
        ));
        assert!(matches!(self.fault(Grid { entry: 0, ..grid }), Mmu { .. }));
        let grid = self.grid("local_load", 0);
        assert!(matches!(self.fault(Grid { local_high_bytes: 0, ..grid }), OutOfRange { .. }));
        let grid = self.grid("mismatched_barriers", 0);
        assert_eq!(self.fault(grid), Deadlock);
    }

    /// Runs the kernel `barrier`, whose stack is unused, with another first instruction.
    fn run_with_first(&mut self, instruction: u128) -> Result<(), Box<sass::Fault>> {
        let grid = Grid { shared_bytes: 0x800, ..self.grid("barrier", 0) };
        let entry = grid.entry;
        let old = std::mem::replace(&mut self.gpu.memory.view::<u128>(entry, 1)[0], instruction);
        self.gpu.code.invalidate();
        let outcome = self.gpu.run(grid);
        self.gpu.memory.view::<u128>(entry, 1)[0] = old;
        self.gpu.code.invalidate();
        outcome
    }

    fn unsupported_instructions_are_named(&mut self) {
        let unknown = self.run_with_first(0x79ff).unwrap_err().to_string();
        assert!(unknown.contains("79ff") && unknown.contains("unknown opcode"), "{unknown}");
        // HMMA.SP with a selector that its shape does not have.
        let message = self.run_with_first(0x5a08_0002_0004_0c08_723c).unwrap_err().to_string();
        assert!(message.contains("HMMA") && message.contains("unknown modifier"), "{message}");
        // It must run to be refused.
        const LDGMC: u128 = 1 << 91 | 0x79a4;
        const INVERTED_GUARD: u128 = 1 << 15;
        let message = self.run_with_first(LDGMC).unwrap_err().to_string();
        assert!(message.contains("LDGMC") && message.contains("multicast"), "{message}");
        self.run_with_first(LDGMC | INVERTED_GUARD).unwrap();
    }

    /// Uniform predicates start false. A branch that is taken leaves the mapped code.
    fn uniform_branches_follow_their_predicate(&mut self) {
        const FAR_BRA_U_UP0: u128 = 1 << 91 | 7 << 87 | 1 << 70 | 1 << 32 | 0x7547;
        const NOT: u128 = 1 << 27;
        self.run_with_first(FAR_BRA_U_UP0).unwrap();
        let taken = self.run_with_first(FAR_BRA_U_UP0 | NOT).unwrap_err();
        assert!(matches!(taken.kind, FaultKind::Mmu { .. }), "{taken}");
    }

    /// Libraries use these, but no PTX compiles to them.
    fn instructions_without_ptx_run(&mut self) {
        const USETSHMSZ: u128 = 1 << 91 | 0x79c9;
        const FLUSH: u128 = 1 << 72;
        const WARPGROUP_WAIT: u128 = 1 << 79 | 0x79c5;
        let shrink_to = |bytes: u128| USETSHMSZ | bytes << 32;
        for instruction in [shrink_to(0x400), shrink_to(0x800), USETSHMSZ | FLUSH, WARPGROUP_WAIT] {
            self.run_with_first(instruction).unwrap();
        }
        let growth = self.run_with_first(shrink_to(0x880)).unwrap_err();
        assert!(matches!(growth.kind, FaultKind::IllegalParameter(_)), "{growth}");
    }

    fn code_is_stale_until_invalidated(&mut self) {
        let grid = self.grid("barrier", 0);
        self.gpu.run(grid.clone()).unwrap();
        let reserved_bit = 1 << 100;
        self.gpu.memory.view::<u128>(grid.entry, 1)[0] |= reserved_bit;
        self.gpu.run(grid.clone()).unwrap();
        self.gpu.code.invalidate();
        assert!(matches!(
            self.fault(grid),
            FaultKind::Unsupported { reason: "unknown modifier", .. }
        ));
    }

    /// A driver's device functions keep data above the stack, at addresses with the top bit set.
    fn absolute_local_addresses_are_unsigned(&mut self) {
        let grid = self.grid("above_stack", 77);
        self.gpu.run(grid).unwrap();
        assert_eq!(self.gpu.memory.view::<u32>(self.data, 1), [77]);
    }

    fn a_polling_kernel_waits(&mut self) {
        self.gpu.memory.view::<u32>(self.data, 1)[0] = 0;
        let mut cluster = Cluster::default();
        cluster.start(&Arc::new(self.grid("wait_for_flag", 0)), 0);
        assert_eq!(cluster.run(&mut self.gpu.caches(), 100_000).unwrap(), Turn::Waiting);
        self.gpu.memory.view::<u32>(self.data, 1)[0] = 1;
        assert_eq!(cluster.run(&mut self.gpu.caches(), u64::MAX).unwrap(), Turn::Finished);
    }

    fn warps_keep_in_step_unless_seeded(&mut self) {
        for kernel in ["read_then_clear", "write_then_read", "clear_then_add"] {
            let [in_step, first_ahead, second_ahead] = [None, Some(0), Some(1)].map(|drift_seed| {
                let grid = Grid { drift_seed, ..self.grid(kernel, 0) };
                self.gpu.run(grid).unwrap();
                self.gpu.memory.view::<u32>(self.data, 64).to_vec()
            });
            assert_eq!(in_step, [7; 64], "{kernel}");
            assert!(first_ahead.contains(&0) && second_ahead.contains(&0), "{kernel}");
            assert_ne!(first_ahead, second_ahead, "{kernel}");
        }
    }

    fn every_thread_runs_once(&mut self) {
        let (threads, counts) = (2 * 3 * 4 * 5 * 3 * 7, self.gpu.memory.allocate(1 << 16));
        let grid = self.gpu.grid("coordinates", [2, 3, 4], [5, 3, 7], &[counts, 0]);
        self.gpu.run(grid).unwrap();
        assert_eq!(
            *self.gpu.memory.view::<u32>(counts, threads + 1),
            [vec![1; threads], vec![0]].concat()
        );
    }
}

#[test]
fn faults_and_scheduling() {
    let folder = tempfile::tempdir().unwrap();
    let cubin = gpu::compile(Arch::Sm90, &gpu::source("faults.cu"), &[], folder.path());
    for tuning in gpu::tunings() {
        let mut gpu = Gpu::load(Arch::Sm90, &cubin, AddressSpace::default());
        gpu.code = CodeCache::new(tuning);
        let mut bench = Bench { data: gpu.memory.allocate(4096), gpu };
        bench.addresses_are_checked();
        bench.the_launch_is_held_to_its_resources();
        bench.unsupported_instructions_are_named();
        bench.uniform_branches_follow_their_predicate();
        bench.instructions_without_ptx_run();
        bench.absolute_local_addresses_are_unsigned();
        bench.a_polling_kernel_waits();
        bench.warps_keep_in_step_unless_seeded();
        bench.every_thread_runs_once();
        bench.code_is_stale_until_invalidated();
    }
}

/// No bit pattern makes the decoder panic.
#[test]
fn any_encoding_decodes() {
    let mut rng = fastrand::Rng::with_seed(90);
    let supported = (0..200_000).filter(|_| {
        let sparse = rng.u128(..) & rng.u128(..) & rng.u128(..) | u128::from(rng.u16(..));
        let word = if rng.bool() { sparse } else { rng.u128(..) };
        Arch::ALL.iter().any(|&arch| sass::decode(arch, word).is_ok_and(|it| sass::can_run(&it)))
    });
    assert!(supported.count() > 0);
}
