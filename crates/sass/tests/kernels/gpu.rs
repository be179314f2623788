//! The least that runs a kernel: a compiler, an address space and a loader.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use image::Cubin;
use image::cubin::{Referent, SectionId, SectionKind};
use nv_chip::Profile;
use sass::{
    Access, Arch, Cluster, CodeCache, Fault, Grid, Memory, MemoryFault, Observer, Simd, Span,
    Tuning, Turn,
};

const PAGE: u64 = 4096;
const LOCAL_WINDOW: u64 = 0x7e00_9100_0000;
const SHARED_WINDOW: u64 = 0x7f00_0000_0000;
/// After this long, a kernel counts as hung.
const PATIENCE: Duration = Duration::from_secs(60);
const STACK_TOP: u32 = 0xff_fdc0;

/// A program of the CUDA toolkit.
pub fn tool(name: &str) -> Command {
    let home = std::env::var_os("CUDA_HOME").expect("CUDA_HOME names a CUDA toolkit");
    let bin = Path::new(&home).join("bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::iter::once(bin.clone()).chain(std::env::split_paths(&path));
    let mut command = Command::new(bin.join(name));
    command.env("PATH", std::env::join_paths(path).unwrap());
    command
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels/cuda").join(name)
}

/// The name that NVIDIA's tools have for all of an instruction set.
pub fn target(arch: Arch) -> String {
    format!("sm_{}{}", arch.sm(), if arch >= Arch::Sm90 { "a" } else { "" })
}

/// Compiles a source file to a cubin in `folder`.
pub fn compile(arch: Arch, source: &Path, flags: &[&str], folder: &Path) -> PathBuf {
    let cubin = folder.join("kernels.cubin");
    let target = target(arch);
    let fixed = ["-arch", &target, "-cubin", "-std=c++17", "-o"];
    output(tool("nvcc").args(flags).args(fixed).arg(&cubin).arg(source));
    cubin
}

/// Allocations with unmapped pages between them. The first ones straddle a multiple of 4 GiB.
#[derive(Default)]
pub struct AddressSpace {
    spans: Vec<(Span, Vec<u128>)>,
}

// SAFETY: allocations live as long as the address space and never move.
unsafe impl Memory for AddressSpace {
    fn translate(&self, address: u64, _: Access) -> Result<Span, MemoryFault> {
        let mut spans = self.spans.iter().map(|(span, _)| *span);
        spans.rfind(|span| span.contains(address)).ok_or(MemoryFault::Unmapped)
    }
}

impl AddressSpace {
    pub fn allocate(&mut self, bytes: usize) -> u64 {
        let base =
            self.spans.last().map_or((2 << 32) - PAGE, |(last, _)| last.base + last.len + PAGE);
        let len = (bytes as u64).max(1).next_multiple_of(PAGE);
        let mut storage = vec![0; len as usize / 16];
        self.spans.push((Span { base, len, host: storage.as_mut_ptr().cast() }, storage));
        base
    }

    /// The `count` values at `address`.
    pub fn view<T: Copy>(&mut self, address: u64, count: usize) -> &mut [T] {
        let span = self.translate(address, Access::Write).unwrap();
        assert!(address - span.base + (count * size_of::<T>()) as u64 <= span.len);
        // SAFETY: the range lies in an allocation, which `self` borrows, and tests use only numbers.
        unsafe {
            std::slice::from_raw_parts_mut(
                span.host.add((address - span.base) as usize).cast(),
                count,
            )
        }
    }

    pub fn upload<T: Copy>(&mut self, values: &[T]) -> u64 {
        let address = self.allocate(size_of_val(values));
        self.view(address, values.len()).copy_from_slice(values);
        address
    }
}

/// Compiles each instruction when it first runs.
pub fn eager(simd: Simd) -> Tuning {
    Tuning { simd, compile_after: Some(0), ..Tuning::default() }
}

/// Every way to run code on this host.
pub fn tunings() -> impl Iterator<Item = Tuning> {
    let both = |simd| [Tuning { compile_after: None, ..eager(simd) }, eager(simd)];
    Simd::available().into_iter().flat_map(both)
}

/// A loaded cubin.
pub struct Gpu {
    profile: &'static Profile,
    pub memory: AddressSpace,
    pub code: CodeCache,
    pub cubin: Cubin<'static>,
    sections: HashMap<SectionId, u64>,
}

impl Gpu {
    pub fn load(arch: Arch, cubin: &Path, mut memory: AddressSpace) -> Self {
        let cubin = Cubin::parse(std::fs::read(cubin).unwrap()).unwrap();
        let loaded = cubin.sections().filter(|(_, section)| {
            use SectionKind::*;
            matches!(section.kind, Code | Data | Bank(_) | KernelBank(1..))
        });
        let sections: HashMap<_, _> =
            loaded.map(|(id, section)| (id, memory.allocate(section.size as usize))).collect();
        for (&id, &address) in &sections {
            let locate = |referent: Referent| match referent {
                Referent::Section(id) => sections.get(&id).copied(),
                Referent::Variable(id) => {
                    let symbol = cubin.symbol(id);
                    Some(sections.get(&symbol.section?)? + symbol.offset)
                }
                Referent::Import(_) => Some(0),
            };
            let bytes = cubin.relocated(id, locate).unwrap();
            memory.view(address, bytes.len()).copy_from_slice(&bytes);
        }
        let profile = nv_chip::profile::ALL.iter().find(|it| it.chip.sm == arch.sm()).unwrap();
        Self { profile, memory, code: CodeCache::default(), cubin, sections }
    }

    /// A launch of `name`, whose parameters all take 8 bytes.
    pub fn grid(
        &mut self,
        name: &str,
        grid_dim: [u32; 3],
        block_dim: [u32; 3],
        args: &[u64],
    ) -> Grid {
        let kernel = self.cubin.kernel(self.cubin.find(name.as_bytes()).expect(name)).unwrap();
        let cluster_dim = kernel.required_cluster.unwrap_or([1; 3]);
        let mut grid = Grid {
            entry: self.sections[&kernel.code] + kernel.entry_offset,
            grid_dim,
            block_dim,
            cluster_dim,
            shared_bytes: self.profile.chip.limits.reserved_shared_bytes
                + kernel.static_shared_bytes,
            local_high_bytes: 8192,
            registers: kernel.usage.registers,
            barriers: kernel.barriers,
            shared_window: SHARED_WINDOW,
            local_window: LOCAL_WINDOW,
            ..Grid::new(self.profile)
        };
        let layout = self.profile.chip.bank0;
        let mut bank = vec![0; layout.parameters_offset as usize];
        // A family's compiler does not read the fields that its layout lacks.
        let mut put = |field: &str, words: &[u32]| {
            if let Some(offset) = layout.offset(field) {
                bank[offset as usize..][..size_of_val(words)]
                    .copy_from_slice(zerocopy::IntoBytes::as_bytes(words));
            }
        };
        let halves = |address: u64| [address as u32, (address >> 32) as u32];
        let [workspace_low, workspace_high] = halves(self.memory.allocate(8));
        put("BLOCK_DIM", &block_dim);
        put("GRID_DIM", &grid_dim);
        put("SHARED_WINDOW", &halves(SHARED_WINDOW));
        put("LOCAL_WINDOW", &halves(LOCAL_WINDOW));
        put("STACK_POINTER", &[STACK_TOP]);
        put("COOPERATIVE_WORKSPACE_HIGH", &[workspace_high]);
        put("COOPERATIVE_WORKSPACE_LOW", &[workspace_low]);
        put("IS_EXPLICIT_CLUSTER", &[kernel.required_cluster.is_some().into()]);
        put("CLUSTER_DIM", &cluster_dim);
        put("CLUSTER_DIM_RECIPROCAL", &cluster_dim.map(|n| (n as f32).recip().to_bits()));
        put("GRID_DIM_IN_CLUSTERS", &grid.clusters());
        put("BLOCKS_PER_CLUSTER", &[cluster_dim.iter().product()]);
        let module_banks = self.cubin.sections().filter_map(|(id, section)| match section.kind {
            SectionKind::Bank(number) => Some((number, id)),
            _ => None,
        });
        for (number, id) in module_banks.chain(kernel.banks) {
            let (address, size) = (self.sections[&id], self.cubin.section(id).size as usize);
            grid.banks[usize::from(number)] =
                Some((*self.memory.view(address, size.next_multiple_of(16))).into());
            if number == 3 {
                put("BANK3_ADDRESS", &halves(address));
            }
        }
        bank.extend(args.iter().flat_map(|arg| arg.to_le_bytes()));
        grid.banks[0] = Some(bank.into());
        grid
    }

    /// Runs all clusters of a grid at once, in short turns.
    pub fn run(&self, grid: Grid) -> Result<(), Box<Fault>> {
        self.run_by(grid, |cluster, budget| cluster.run(&mut self.caches(), budget))
    }

    pub fn caches(&self) -> sass::Caches<'_> {
        sass::Caches::new(&self.memory, &self.code)
    }

    pub fn run_observed(&self, grid: Grid, observer: &mut dyn Observer) -> Result<(), Box<Fault>> {
        self.run_by(grid, |it, budget| it.run_observed(&mut self.caches(), budget, observer))
    }

    fn run_by(
        &self,
        grid: Grid,
        mut turn: impl FnMut(&mut Cluster, u64) -> Result<Turn, Box<Fault>>,
    ) -> Result<(), Box<Fault>> {
        let grid = Arc::new(grid);
        let mut clusters: Vec<_> = (0..grid.cluster_count()).map(|_| Cluster::default()).collect();
        clusters.iter_mut().zip(0..).for_each(|(cluster, index)| cluster.start(&grid, index));
        let start = Instant::now();
        while let Some(mut cluster) = clusters.pop() {
            assert!(start.elapsed() < PATIENCE, "the kernel at {:#x} does not end", grid.entry);
            if turn(&mut cluster, 5000)? != Turn::Finished {
                clusters.insert(0, cluster);
            }
        }
        Ok(())
    }
}
