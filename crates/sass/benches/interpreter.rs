//! Measures warp instructions a second of processor time, on one core.
//!
//! `CUDA_HOME=... cargo bench -p sass [-- KERNEL]`

#[expect(dead_code, reason = "the tests use more of it")]
#[path = "../tests/kernels/gpu.rs"]
mod gpu;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cpu_time::ThreadTime;
use gpu::{AddressSpace, Gpu};
use sass::{Arch, Caches, Cluster, CodeCache, Grid, Tuning, Turn};

const SIDE: usize = 512;
/// Each kernel, and the side of its square blocks.
const KERNELS: [(&str, u32); 8] = [
    ("product_32x32", 32),
    ("product_16x16", 16),
    ("vector_add", 32),
    ("single_functions", 32),
    ("double_functions", 16),
    ("divergent_integers", 32),
    ("half_pairs", 32),
    ("tensor_product", 32),
];

/// Runs the grid's blocks over and over for a while. Returns millions of warp instructions a second.
fn rate(gpu: &Gpu, grid: &Arc<Grid>) -> f64 {
    let (mut cluster, mut executed, start) = (Cluster::default(), 0, ThreadTime::now());
    let mut caches = Caches::new(&gpu.memory, &gpu.code);
    while start.elapsed() < Duration::from_millis(300) {
        for index in 0..grid.cluster_count() {
            cluster.start(grid, index);
            while cluster.run(&mut caches, 100_000).unwrap() != Turn::Finished {}
            executed += cluster.executed();
        }
    }
    executed as f64 / start.elapsed().as_secs_f64() / 1e6
}

fn main() {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/kernels.cu");
    let mut gpu = Gpu::load(
        Arch::Sm90,
        &gpu::compile(Arch::Sm90, &source, &[], folder.path()),
        AddressSpace::default(),
    );
    let a: Vec<_> = (0..SIDE * SIDE).map(|i| (i % 13) as f32 / 16.0).collect();
    let b: Vec<_> = (0..SIDE * SIDE).map(|i| (i % 7) as f32).collect();
    let c = gpu.memory.allocate(size_of_val(&a[..]));
    let args = [gpu.memory.upload(&a), gpu.memory.upload(&b), c, SIDE as u64];

    println!(
        "{:20} {:>8} {:>11} {:>8}  million warp instructions a second",
        "", "compiled", "interpreted", "portable"
    );
    for (name, side) in KERNELS.into_iter().filter(|(name, _)| name.contains(&filter)) {
        let blocks = SIDE as u32 / side;
        let grid = Arc::new(gpu.grid(name, [blocks, blocks, 1], [side, side, 1], &args));
        let interpreter = CodeCache::new(Tuning { compile_after: None, ..Tuning::default() });
        let [compiled, interpreted, portable] =
            [CodeCache::default(), interpreter, CodeCache::portable()].map(|code| {
                gpu.code = code;
                rate(&gpu, &grid)
            });
        if name.starts_with("product") {
            let last_row = &a[a.len() - SIDE..];
            let expected: f32 =
                last_row.iter().zip(b.chunks(SIDE)).map(|(a, b)| a * b[SIDE - 1]).sum();
            assert_eq!(gpu.memory.view::<f32>(c, a.len()).last(), Some(&expected));
        }
        println!("{name:20} {compiled:8.1} {interpreted:11.1} {portable:8.1}");
    }
}
