//! When code is compiled, and what becomes of it.

use sass::{Arch, CodeCache, Simd, Tuning};

use crate::gpu::{self, AddressSpace, Gpu};

const SIDE: u32 = 64;

/// Multiplies two matrices. Returns the product, and how many fragments have been compiled.
fn multiply(gpu: &mut Gpu, blocks: u32) -> (Vec<u32>, u64) {
    let count = (SIDE * SIDE) as usize;
    let factor = gpu.memory.upload(&Vec::from_iter((0..count).map(|n| (n as f32).sqrt())));
    let product = gpu.memory.allocate(4 * count);
    let args = [factor, factor, product, SIDE.into()];
    let grid = gpu.grid("product_16x16", [blocks, blocks, 1], [16, 16, 1], &args);
    gpu.run(grid).unwrap();
    (gpu.memory.view(product, count).to_vec(), gpu.code.fragments_compiled())
}

/// Makes this thread's requests for executable memory fail, as a strict sandbox does.
fn forbid_executable_memory() {
    use libc::*;
    const ARGUMENT_BYTES: usize = size_of::<u64>();
    let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let mut filter = [
        load(std::mem::offset_of!(seccomp_data, nr)),
        step(BPF_JMP | BPF_JEQ, SYS_mmap as u32, 0, 3),
        load(std::mem::offset_of!(seccomp_data, args) + 2 * ARGUMENT_BYTES),
        step(BPF_JMP | BPF_JSET, PROT_EXEC as u32, 0, 1),
        step(BPF_RET, SECCOMP_RET_ERRNO | EACCES as u32, 0, 0),
        step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the filter outlives the call, and binds only this thread.
    unsafe {
        assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const program), 0);
    }
}

#[test]
fn hot_code_is_compiled_within_bounds_or_else_interpreted() {
    let simd = Tuning::default().simd;
    if simd == Simd::BASELINE {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let source = gpu::source("../../../benches/kernels.cu");
    let cubin = gpu::compile(Arch::Sm90, &source, &[], folder.path());
    let load = |code| {
        let mut gpu = Gpu::load(Arch::Sm90, &cubin, AddressSpace::default());
        gpu.code = code;
        gpu
    };
    let (expected, _) = multiply(&mut load(CodeCache::portable()), SIDE / 16);

    let gpu = &mut load(CodeCache::default());
    assert_eq!(multiply(gpu, 1).1, 0, "a short kernel is only interpreted");
    let (product, fragments) = multiply(gpu, SIDE / 16);
    assert!(product == expected && fragments > 0);

    let gpu = &mut load(CodeCache::new(gpu::eager(simd)));
    let (_, fragments) = multiply(gpu, SIDE / 16);
    assert_eq!(multiply(gpu, SIDE / 16).1, fragments, "a second launch compiles nothing");

    let max_bytes = gpu.code.bytes() - 1;
    let gpu = &mut load(CodeCache::new(Tuning { max_bytes, ..gpu::eager(simd) }));
    let (product, with_evictions) = multiply(gpu, SIDE / 16);
    assert!(product == expected && with_evictions > fragments && gpu.code.bytes() <= max_bytes);

    std::thread::scope(|scope| {
        scope.spawn(|| {
            let gpu = &mut load(CodeCache::new(gpu::eager(simd)));
            forbid_executable_memory();
            assert!(multiply(gpu, SIDE / 16) == (expected, 0));
        });
    });
}
