//! Runs the kernels under `cuda/` and compares them with the same source on the CPU.
//!
//! `cuda/cases.h` describes how a case is written. The tests need `CUDA_HOME` and a C++ compiler.

mod compiled;
mod encodings;
mod faults;
mod gpu;
mod listing;
mod observer;
mod operands;
mod tensor_memory;

use std::path::Path;
use std::process::Command;

use gpu::{AddressSpace, Gpu};
use image::cubin::SectionKind;
use operands::Flavour;
use sass::Arch::{self, *};
use sass::CodeCache;

/// The shape of every case, as `cases.h` has it.
const BLOCKS: u32 = 16;
const BLOCK_THREADS: u32 = 128;
const THREADS: usize = (BLOCKS * BLOCK_THREADS) as usize;
const OPERANDS: usize = 3;
/// How many units in the last place a case named `near_*` may be off.
const TOLERANCE: u64 = 8;

/// Checks every instruction of a cubin against NVIDIA's disassembler.
fn check_decoder(arch: Arch, cubin: &Path) -> Vec<String> {
    let parsed = image::Cubin::parse(std::fs::read(cubin).unwrap()).unwrap();
    let code = parsed.sections().filter(|(_, section)| section.kind == SectionKind::Code);
    encodings::check_code(
        arch,
        &code.map(|(id, _)| parsed.contents(id)).collect::<Vec<_>>().concat(),
    )
}

fn build_for_cpu(source: &Path, folder: &Path) -> libloading::Library {
    let library = folder.join("cases.so");
    let include = Path::new(&std::env::var_os("CUDA_HOME").unwrap()).join("include");
    let flags = "-xc++ -std=c++17 -O0 -shared -fPIC -fwrapv -frounding-math -ffp-contract=off -o";
    gpu::output(
        Command::new(std::env::var_os("CXX").unwrap_or("c++".into()))
            .arg("-I")
            .arg(include)
            .args(flags.split(' '))
            .arg(&library)
            .arg(source),
    );
    // SAFETY: the library is ours and has no initialisers.
    unsafe { libloading::Library::new(library) }.unwrap()
}

/// The instruction sets to test: the `usual` ones, unless `SASS_ARCHS` is `all` or a list such as `75,120`.
fn archs(usual: &[Arch]) -> Vec<Arch> {
    match std::env::var("SASS_ARCHS").as_deref() {
        Err(_) => usual.into(),
        Ok("all") => Arch::ALL.into(),
        Ok(list) => list.split(',').map(|sm| Arch::with_sm(sm.parse().unwrap()).unwrap()).collect(),
    }
}

fn check(file: &str, flavour: Flavour, flags: &[&str], usual: &[Arch]) {
    let (source, folder) = (gpu::source(file), tempfile::tempdir().unwrap());
    let cpu = build_for_cpu(&source, folder.path());
    let mut failures = Vec::new();
    for arch in archs(usual) {
        let cubin = gpu::compile(arch, &source, &[&["-fmad=false"], flags].concat(), folder.path());
        let found =
            check_decoder(arch, &cubin).into_iter().chain(run_cases(arch, &cubin, &cpu, flavour));
        failures.extend(found.map(|failure| format!("{arch:?}: {failure}")));
    }
    assert!(failures.is_empty(), "{file}:\n{}", failures.join("\n"));
}

/// Runs every case, interpreted and compiled, with each set of the host's instructions. Returns the failures.
fn run_cases(arch: Arch, cubin: &Path, cpu: &libloading::Library, flavour: Flavour) -> Vec<String> {
    let mut failures = Vec::new();
    let mut rng = fastrand::Rng::with_seed(90);
    let inputs: Vec<_> = (0..THREADS * OPERANDS).map(|_| flavour.operand(&mut rng)).collect();
    let mut memory = AddressSpace::default();
    let input = memory.upload(&inputs);
    let mut gpu = Gpu::load(arch, cubin, memory);
    let kernels = gpu.cubin.symbols_of(image::cubin::SymbolKind::Kernel);
    let names: Vec<_> = kernels.map(|id| gpu.cubin.name(id).into_owned()).collect();
    assert!(!names.is_empty());

    for name in names {
        // Shown if the test fails, which tells a kernel that hangs.
        println!("{arch:?} runs {name}");
        let mut expected = vec![0; THREADS];
        // SAFETY: `cases.h` gives every case this function, which stays within the two arrays.
        unsafe {
            let case = cpu.get::<unsafe extern "C" fn(*const u64, *mut u64)>(name.as_str());
            case.unwrap()(inputs.as_ptr(), expected.as_mut_ptr());
        }
        let mut run = |code, is_observed| {
            gpu.code = code;
            let (output, scratch) =
                (gpu.memory.allocate(THREADS * 8), gpu.memory.allocate(THREADS * 16));
            let args = [input, output, scratch, inputs[0] | 0x8000_0001, inputs[4] | 2];
            let grid = gpu.grid(&name, [BLOCKS, 1, 1], [BLOCK_THREADS, 1, 1], &args);
            let outcome = match is_observed {
                true => gpu.run_observed(grid, &mut observer::Doubter),
                false => gpu.run(grid),
            };
            outcome
                .map(|()| gpu.memory.view::<u64>(output, THREADS).to_vec())
                .map_err(|f| f.to_string())
        };
        let fast = run(CodeCache::default(), false);
        let differing = gpu::tunings().find(|&tuning| run(CodeCache::new(tuning), false) != fast);
        let observed = run(CodeCache::new(gpu::tunings().last().unwrap()), true);
        let tolerance = if name.starts_with("near_") { TOLERANCE } else { 0 };
        let problem = match &fast {
            Err(fault) => Some(fault.clone()),
            Ok(_) if differing.is_some() => differing.map(|it| format!("{it:?} gives other bits")),
            Ok(_) if fast != observed => Some("following undefined values changes bits".into()),
            Ok(got) => (0..THREADS).find(|&i| got[i].abs_diff(expected[i]) > tolerance).map(|i| {
                let operands = &inputs[i * OPERANDS..][..OPERANDS];
                format!("thread {i} with {operands:x?} got {:x}, not {:x}", got[i], expected[i])
            }),
        };
        failures.extend(problem.map(|problem| format!("{name}: {problem}")));
    }
    failures
}

/// Tests a file optimised, on the instruction sets that compile it most differently, and on Hopper,
/// as `-G` compiles it to quite different code, for debugging.
macro_rules! suites {
    ($($name:ident: $flavour:expr, $archs:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn optimised() {
                check(concat!(stringify!($name), ".cu"), $flavour, &[], &$archs);
            }

            #[test]
            fn debug() {
                check(concat!(stringify!($name), ".cu"), $flavour, &["-G"], &[Sm90]);
            }
        }
    )*};
}

suites! {
    integer: Flavour::Integers, [Sm75, Sm90, Sm120];
    single: Flavour::SINGLE, [Sm90, Sm100, Sm120];
    double: Flavour::DOUBLE, [Sm90, Sm120];
    half: Flavour::HALF, [Sm75, Sm86, Sm90, Sm100];
    control: Flavour::Integers, [Sm80, Sm90];
    collective: Flavour::Integers, [Sm75, Sm90];
    memory: Flavour::Integers, [Sm75, Sm80, Sm90, Sm100];
    matrix: Flavour::Integers, [Sm75, Sm89, Sm90, Sm120];
}
