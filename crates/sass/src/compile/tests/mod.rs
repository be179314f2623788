//! Random programs leave the same registers, memory and faults, compiled as interpreted. An observer
//! hears the same of them too.

mod auditor;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use zerocopy::IntoBytes;

use self::auditor::Auditor;
use crate::code::Fetcher;
use crate::inst::{Opcode, UNIFORM_REGISTERS};
use crate::lanes::{ALL, LANES, Lanes, Mask};
use crate::machine::{Machine, Place, SharedMemory, Tlb, Via};
use crate::registers::{Pred, PredDst, Reg, TRUE_PREDICATE};
use crate::semantics::Instruction;
use crate::warp::Warp;
use crate::{
    Access, Arch, CodeCache, Grid, Memory, MemoryFault, Observer, Simd, Span, Tuning, decode,
};

/// Programs for each instruction set, unless `SASS_PROGRAMS` says.
const PROGRAMS: usize = 400;
const REGISTERS: u32 = 40;
/// Global memory starts at address 0, and the code follows it.
const DATA_BYTES: usize = 8192;
const CODE_BYTES: usize = 4096;
const EXIT: u128 = 0x000f_ea00_0380_0000_0000_0000_0000_794d;

/// The bits that most instructions have for their opcode and form, and the one that adds a uniform register.
const FORMS: u128 = 1 << 12;
const HAS_UNIFORM: u128 = 1 << 91;
/// Where most have their guard, their registers, and an immediate or the offset of an address.
const GUARD: u32 = 12;
const REGISTER_FIELDS: [u32; 4] = [16, 24, 32, 64];
const OFFSET: u32 = 40;
/// The registers from this one on hold addresses, and are seldom written.
const FIRST_ADDRESS: u32 = 24;

struct Flat(Span);

// SAFETY: the span outlives every run, and is all that can be translated.
unsafe impl Memory for Flat {
    fn translate(&self, address: u64, _: Access) -> Result<Span, MemoryFault> {
        self.0.contains(address).then_some(self.0).ok_or(MemoryFault::Unmapped)
    }
}

fn with_field(word: u128, start: u32, width: u32, value: u32) -> u128 {
    word & !(((1 << width) - 1) << start) | u128::from(value) << start
}

/// A word of one form that can be compiled. Its registers are few, so that instructions use each
/// other's results.
fn random_instruction(arch: Arch, form: u128, rng: &mut Rng) -> Option<u128> {
    let mut word = rng.u128(..) & rng.u128(..);
    for _ in 0..rng.u32(..12) {
        let run = ((1 << rng.u32(3..=16)) - 1) << rng.u32(GUARD..105);
        word = if rng.bool() { word | run } else { word & !run };
    }
    word = word & !(HAS_UNIFORM | (FORMS - 1)) | form;
    for start in REGISTER_FIELDS {
        let number = if rng.u32(..8) == 0 { u8::MAX.into() } else { rng.u32(..20) & !rng.u32(..4) };
        word = if start == 32 && rng.u32(..8) == 0 {
            word
        } else {
            with_field(word, start, 8, number)
        };
    }
    word = with_field(word, GUARD, 4, if rng.bool() { TRUE_PREDICATE } else { rng.u32(..16) });
    word &= !decode(arch, word).err().and_then(|it| it.unknown_bits).unwrap_or(0);
    let inst = decode(arch, word).ok()?;
    if inst.opcode.access().is_some() || matches!(inst.opcode, Opcode::LDL | Opcode::STL) {
        word = with_field(word, REGISTER_FIELDS[1], 8, FIRST_ADDRESS + 2 * rng.u32(..8));
        word = with_field(word, OFFSET, 24, 16 * rng.u32(..64));
    }
    let instruction = Instruction::build(arch, word, 0, Simd::BASELINE);
    (instruction.is_compilable && instruction.registers <= REGISTERS).then_some(word)
}

/// Some instructions of every opcode that can be compiled.
fn vocabulary(arch: Arch, rng: &mut Rng) -> Vec<Vec<u128>> {
    let mut words = BTreeMap::<_, Vec<_>>::new();
    for form in (0..FORMS).flat_map(|bits| [bits, bits | HAS_UNIFORM]) {
        if decode(arch, form).is_err_and(|it| it.reason.starts_with("unknown op")) {
            continue;
        }
        for word in (0..300).filter_map(|_| random_instruction(arch, form, rng)) {
            words.entry(decode(arch, word).unwrap().opcode).or_default().push(word);
        }
    }
    assert!(words.len() > 40, "{:?}", words.keys());
    words.into_values().collect()
}

/// Words that are at some edge, as integers, singles or halves.
fn random_word(rng: &mut Rng) -> u32 {
    let word = match rng.u32(..8) {
        0 => rng.u32(..70),
        1 => (1u32 << rng.u32(..32)).wrapping_add_signed(rng.i32(-1..=1)),
        2 => [f32::INFINITY, f32::NAN, f32::MAX, f32::MIN_POSITIVE, 1.0, 0.0][rng.usize(..6)]
            .to_bits(),
        3 => (rng.i32(-9..9) as f32 / 2.0).to_bits(),
        4 => (rng.f32() * 2f32.powi(rng.i32(-26..34))).to_bits(),
        _ => rng.u32(..),
    };
    word ^ [0, 0, 1 << 31, u32::MAX][rng.usize(..4)]
}

/// Addresses in each of the patterns that the port knows, and now and then some that fault.
fn random_addresses(rng: &mut Rng) -> Lanes {
    let (start, step) = (16 * rng.u32(..64), [0, 1, 2, 4, 8, 16, 16, 32][rng.usize(..8)]);
    match rng.u32(..20) {
        0..4 => Lanes([(); LANES].map(|()| 16 * rng.u32(..256))),
        4..10 => {
            let (spread, step) = (1 << rng.u32(2..7), step.max(1));
            let mut near = Lanes([(); LANES].map(|()| start + step * rng.u32(..spread)));
            near[0] = start;
            near
        }
        10 => Lanes::from_fn(|lane| DATA_BYTES as u32 - 1024 + 16 * lane as u32),
        _ => Lanes::from_fn(|lane| start + step * lane as u32),
    }
}

/// What a warp leaves behind, from a state that `seed` gives; or its fault.
fn run(
    (arch, program, seed): (Arch, &[u128], u64),
    code: &CodeCache,
    observer: Option<&mut dyn Observer>,
) -> Result<Vec<u32>, String> {
    let rng = &mut Rng::with_seed(seed);
    let mut memory = vec![0u128; (DATA_BYTES + CODE_BYTES) / size_of::<u128>()];
    let (data, text) = memory.split_at_mut(DATA_BYTES / size_of::<u128>());
    data.fill_with(|| zerocopy::transmute!([(); 4].map(|()| random_word(rng))));
    text.fill(EXIT);
    text[..program.len()].copy_from_slice(program);
    let len = (DATA_BYTES + CODE_BYTES) as u64;
    let flat = Flat(Span { base: 0, len, host: memory.as_mut_ptr().cast() });

    let bank: Arc<[u8]> = (0..u16::MAX as usize + 1)
        .step_by(4096)
        .flat_map(|_| &memory.as_bytes()[..4096])
        .copied()
        .collect();
    let profile = nv_chip::profile::ALL.iter().find(|it| it.chip.sm == arch.sm()).unwrap();
    let grid = Grid {
        entry: DATA_BYTES as u64,
        block_dim: [4, 4, 2],
        banks: std::array::from_fn(|_| Some(bank.clone())),
        registers: REGISTERS,
        local_low_bytes: DATA_BYTES as u32,
        ..Grid::new(profile)
    };
    let mut warp = Warp::default();
    warp.start(&grid, 0, false);
    let r = &mut warp.registers;
    for number in 0..REGISTERS {
        *r.row_mut(Reg::general(number)) = match number {
            ..FIRST_ADDRESS => Lanes([(); LANES].map(|()| random_word(rng))),
            _ if number.is_multiple_of(2) => random_addresses(rng),
            _ => Lanes::default(),
        };
    }
    // Addresses add uniform registers too.
    let has_uniform_values = rng.bool();
    for number in (0..UNIFORM_REGISTERS).filter(|_| has_uniform_values) {
        r.set_uniform(Reg::uniform(number), random_word(rng));
    }
    r.enabled = ALL;
    for number in 0..TRUE_PREDICATE {
        r.set_pred(PredDst::new(number, false), rng.u32(..));
        r.set_uniform_pred(PredDst::new(number, true), rng.bool());
    }
    let lanes: Mask = if rng.bool() { ALL } else { rng.u32(1..) };
    warp.flow.reset(grid.entry, lanes);

    let mut shared = SharedMemory::default();
    shared.reset(1, DATA_BYTES as u32);
    let (tlb, slots, cancelled) = (&mut Tlb::default(), &mut Vec::new(), &mut 0);
    let mut machine =
        Machine::new(&grid, (&flat, tlb), slots, &mut shared, &mut [], cancelled, None);
    machine.observer = observer.map(|it| it as _);
    let run = if machine.is_observed() { Warp::run::<true> } else { Warp::run::<false> };
    run(&mut warp, &mut machine, &mut Fetcher::new(code, &flat)).map_err(|it| it.to_string())?;
    machine.observer = None;

    let r = &warp.registers;
    let rows = (0..REGISTERS).map(Reg::general).chain((0..UNIFORM_REGISTERS).map(Reg::uniform));
    let mut state = Vec::from_iter(rows.flat_map(|reg| r.row(reg).0));
    for number in 0..TRUE_PREDICATE {
        state.extend([false, true].map(|uniform| r.test(Pred::new(number, uniform, false))));
    }
    for via in [Via::Global, Via::Shared] {
        let halves = [0, 4096u32].map(|at| machine.read::<[u32; 1024]>(Place::new(via, at)));
        state.extend(halves.into_iter().flat_map(Result::unwrap));
    }
    Ok(state)
}

fn random_program(arch: Arch, vocabulary: &[Vec<u128>], rng: &mut Rng) -> Vec<u128> {
    let mut program = Vec::new();
    let len = 1 << rng.u32(..8);
    // Programs without accesses never fault, and have segments long enough to run out of registers.
    let has_accesses = len <= 32 && rng.bool();
    while program.len() < len {
        let words = &vocabulary[rng.usize(..vocabulary.len())];
        let word = words[rng.usize(..words.len())];
        let opcode = decode(arch, word).unwrap().opcode;
        if opcode.access().is_none() && !matches!(opcode, Opcode::LDL | Opcode::STL) {
            program.extend((!has_accesses || rng.u32(..8) == 0).then_some(word));
        } else if has_accesses {
            // Those that differ only in offset and data make a batch.
            let step = [2, 4, 16, 16, 128][rng.usize(..5)];
            for _ in 0..rng.u32(1..4) {
                let word = with_field(word, OFFSET, 24, step * rng.u32(..8));
                let other = with_field(word, REGISTER_FIELDS[0], 8, 4 * rng.u32(..5));
                program.push(if decode(arch, other).is_ok() { other } else { word });
            }
        }
    }
    program
}

fn check(arch: Arch) {
    let programs = std::env::var("SASS_PROGRAMS").map_or(PROGRAMS, |it| it.parse().unwrap());
    let rng = &mut Rng::with_seed(arch.sm().into());
    let (vocabulary, mut faults, answers) = (vocabulary(arch, rng), 0, Cell::new([0; 2]));
    for _ in 0..programs {
        let (program, seed) = (random_program(arch, &vocabulary, rng), rng.u64(..));
        // The second run is observed. Before a fault, it may offer accesses that are then not made.
        let outcomes = |program: &[u128], code: &CodeCache| {
            let (case, mut auditor) =
                ((arch, program, seed), Auditor::new(&answers, seed % 4 != 0));
            let observed = run(case, code, Some(&mut auditor));
            (run(case, code, None), observed.map(|state| (state, auditor.heard)))
        };
        let expected = outcomes(&program, &CodeCache::portable());
        faults += usize::from(expected.0.is_err());
        for simd in Simd::available() {
            let compiled = |program: &[u128]| {
                let code =
                    CodeCache::new(Tuning { simd, compile_after: Some(0), ..Tuning::default() });
                let outcomes = outcomes(program, &code);
                assert_eq!(code.fragments_compiled() == 0, simd == Simd::BASELINE);
                outcomes
            };
            if compiled(&program) != expected {
                let mut starts = (1..=program.len()).map(|len| &program[..len]);
                let differs = |it: &&[u128]| compiled(it) != outcomes(it, &CodeCache::portable());
                let shortest = starts.find(differs).unwrap();
                let text =
                    shortest.iter().map(|&word| format!("{}\n", decode(arch, word).unwrap()));
                panic!(
                    "{} differs, from the seed {seed}:\n{}",
                    simd.name(),
                    text.collect::<String>()
                );
            }
        }
    }
    assert!((1..programs / 2).contains(&faults), "{faults} of {programs} fault");
    let compiles = Simd::available().len() > 1;
    assert_eq!(answers.get().map(|count| count > 0), [compiles; 2], "accesses declined, and not");
}

#[test]
fn turing() {
    check(Arch::Sm75);
}

#[test]
fn hopper() {
    check(Arch::Sm90);
}

#[test]
fn blackwell() {
    check(Arch::Sm100);
    check(Arch::Sm120);
}
