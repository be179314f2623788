//! The instructions of AVX2 and of AVX-512 for each operator.

use std::mem::offset_of;
use std::sync::LazyLock;

use iced_x86::Code::*;
use iced_x86::Register::{AL, EAX, K1};
use iced_x86::{Instruction, MemoryOperand, Register};

use super::assembler::{Codes, Source, at};
use super::generate::{Body, PATTERN_TABLE};
use crate::compile::{Id, Input, Node, OPERAND_TABLES, Operator};
use crate::numeric::{NAN_F32, SIGN_F32};
use crate::operations::Primitive::{self, *};

type Pattern = [u32; 16];

/// The constants that generated code reads as whole vectors.
#[repr(C, align(64))]
pub struct Patterns {
    ones: Pattern,
    sign: Pattern,
    magnitude: Pattern,
    exponent: Pattern,
    nan: Pattern,
    lower_half: Pattern,
    /// Each lane's bit of a predicate.
    lane_bits: Pattern,
    /// In each byte, where its word starts within 16 bytes.
    word_starts: Pattern,
}

pub static PATTERNS: Patterns = {
    let (mut lane_bits, mut word_starts, mut lane) = ([0; _], [0; _], 0);
    while lane < size_of::<Pattern>() / size_of::<u32>() {
        lane_bits[lane] = 1 << lane;
        word_starts[lane] = u32::from_ne_bytes([(lane * size_of::<u32>() % 16) as u8; _]);
        lane += 1;
    }
    Patterns {
        ones: [u32::MAX; _],
        sign: [SIGN_F32; _],
        magnitude: [!SIGN_F32; _],
        exponent: [f32::INFINITY.to_bits(); _],
        nan: [NAN_F32; _],
        lower_half: [u16::MAX as u32; _],
        lane_bits,
        word_starts,
    }
};

macro_rules! pattern {
    ($field:ident) => {
        at(PATTERN_TABLE, Register::None, offset_of!(Patterns, $field))
    };
}

const AND: Codes = [VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32];
/// Inverts its first operand.
const AND_NOT: Codes = [VEX_Vpandn_ymm_ymm_ymmm256, EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32];
const OR: Codes = [VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32];
const XOR: Codes = [VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32];
const SHIFT_PAIRS_RIGHT: Codes = [VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8];
// With AVX-512, comparisons give a mask register.
const EQUAL: Codes = [VEX_Vpcmpeqd_ymm_ymm_ymmm256, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32];
const GREATER: Codes = [VEX_Vpcmpgtd_ymm_ymm_ymmm256, EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32];
const COMPARE_SINGLES: Codes =
    [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae];

/// The immediates of comparisons.
mod relation {
    pub const EQUAL: u32 = 0;
    pub const LESS: u32 = 1;
    pub const AT_MOST: u32 = 2;
    pub const UNORDERED: u32 = 3;
}

/// The immediates of instructions that round.
mod direction {
    pub const NEAREST: u32 = 0;
    pub const DOWN: u32 = 1;
    pub const UP: u32 = 2;
    pub const ZERO: u32 = 3;
}

/// The instruction that is all of a primitive with two operands, apart from which NaN it gives.
fn binary_codes(primitive: Primitive) -> Codes {
    match primitive {
        Add => [VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32],
        Sub => [VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32],
        Mul => [VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32],
        Shl => [VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32],
        Shr => [VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32],
        ShrSigned => [VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32],
        Min => [VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32],
        Max => [VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32],
        MinSigned => [VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32],
        MaxSigned => [VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32],
        DotHalves => [VEX_Vpmaddwd_ymm_ymm_ymmm256, EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512],
        AddSingles => [VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er],
        SubSingles => [VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er],
        MulSingles => [VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er],
        DivSingles => [VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er],
        _ => unreachable!("{primitive:?} is no single instruction"),
    }
}

/// How a function of three bits is made of functions of two.
#[derive(Clone, Copy)]
enum Formula {
    Operand(usize),
    Ones,
    /// An instruction, and the truth tables of its operands.
    Combined(Codes, u8, u8),
}

/// The shortest formula for each truth table.
static FORMULAS: LazyLock<[Formula; 256]> = LazyLock::new(|| {
    let operands = (0..).zip(OPERAND_TABLES).map(|(at, table)| (table, Formula::Operand(at)));
    let mut formulas = [None; 256];
    // The tables that take no instruction, one instruction, and so on.
    let mut by_length = vec![Vec::new()];
    for (table, formula) in operands.chain([(u8::MAX, Formula::Ones)]) {
        formulas[usize::from(table)] = Some(formula);
        by_length[0].push(table);
    }
    while formulas.iter().any(Option::is_none) {
        let mut longer = Vec::new();
        for (left, right) in by_length.iter().zip(by_length.iter().rev()) {
            for (&a, &b) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))) {
                for (codes, table) in [(AND, a & b), (OR, a | b), (XOR, a ^ b), (AND_NOT, !a & b)] {
                    formulas[usize::from(table)].get_or_insert_with(|| {
                        longer.push(table);
                        Formula::Combined(codes, a, b)
                    });
                }
            }
        }
        by_length.push(longer);
    }
    formulas.map(|formula| formula.expect("the search has found them all"))
});

impl Body<'_> {
    /// Computes a value, into a register that holds no other which is still needed.
    pub fn compute(&mut self, id: Id) -> Register {
        match self.segment.computation(id) {
            (Operator::Copy, operands) => self.consumable(operands[0]),
            (Operator::Logic(table), operands) => self.logic(table, operands),
            (Operator::Primitive(primitive), operands) => {
                let result = match *operands {
                    [a] => self.unary(primitive, a),
                    [a, b] => self.binary(primitive, a, b),
                    [a, b, c] => self.fuse(a, b, c),
                    _ => unreachable!("no primitive has more operands"),
                };
                if primitive.gives_canonical_nan() && self.segment.needs_exact_nan[id] {
                    self.canonicalise(result);
                }
                result
            }
        }
    }

    fn logic(&mut self, table: u8, operands: &[Id]) -> Register {
        let is_operand = |table| matches!(FORMULAS[usize::from(table)], Formula::Operand(_));
        let is_short = matches!(FORMULAS[usize::from(table)], Formula::Combined(_, a, b) if is_operand(a) && is_operand(b));
        if is_short || !self.asm.is_avx512 {
            let Source::Register(result) = self.formula(table, operands) else {
                unreachable!("the graph has no function that is constant");
            };
            return result;
        }
        let operand = |at: usize| operands[at.min(operands.len() - 1)];
        let (b, c) = (self.register(operand(1)), self.source(operand(2)));
        let result = self.consumable(operand(0));
        let codes = [INVALID, EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8];
        self.asm.binary_with(codes, result, b, c, table.into());
        result
    }

    fn formula(&mut self, table: u8, operands: &[Id]) -> Source {
        match FORMULAS[usize::from(table)] {
            Formula::Operand(at) => self.register(operands[at.min(operands.len() - 1)]).into(),
            Formula::Ones => pattern!(ones).into(),
            Formula::Combined(codes, a, b) => {
                let (a, b, result) =
                    (self.formula(a, operands), self.formula(b, operands), self.fresh());
                match a {
                    Source::Register(a) => self.asm.binary(codes, result, a, b),
                    Source::Memory(a) => {
                        self.asm.copy(result, a);
                        self.asm.binary(codes, result, result, b);
                    }
                }
                result.into()
            }
        }
    }

    fn unary(&mut self, primitive: Primitive, a: Id) -> Register {
        if primitive == HalfOfSingle {
            let result = self.consumable(a);
            let half = self.asm.half(result);
            self.canonicalise(result);
            let narrow = [VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae];
            self.asm.unary_with(narrow, half, result, direction::NEAREST);
            self.asm.unary(
                [VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256],
                result,
                half,
            );
            return result;
        }
        let (a, result) = (self.register(a), self.fresh());
        let asm = &mut self.asm;
        let round = [VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae];
        match primitive {
            Negate => asm.binary(XOR, result, a, pattern!(sign)),
            Absolute => asm.binary(AND, result, a, pattern!(magnitude)),
            Root => {
                asm.unary([VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er], result, a)
            }
            RoundNearest => asm.unary_with(round, result, a, direction::NEAREST),
            RoundDown => asm.unary_with(round, result, a, direction::DOWN),
            RoundUp => asm.unary_with(round, result, a, direction::UP),
            RoundToZero => asm.unary_with(round, result, a, direction::ZERO),
            SingleOfSigned => asm.unary(
                [VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er],
                result,
                a,
            ),
            SignedOfSingle => asm.unary(
                [VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae],
                result,
                a,
            ),
            UpperBytesSigned => {
                let codes = [VEX_Vpsraw_ymm_ymm_imm8, EVEX_Vpsraw_zmm_k1z_zmmm512_imm8];
                asm.unary_with(codes, result, a, u8::BITS);
            }
            Flush => self.flush(result, a),
            SingleOfHalf => self.single_of_half(result, a),
            _ => unreachable!("{primitive:?} has more operands"),
        }
        result
    }

    fn flush(&mut self, result: Register, a: Register) {
        let asm = &mut self.asm;
        if asm.is_avx512 {
            asm.binary([INVALID, EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32], K1, a, pattern!(exponent));
            asm.copy(result, a);
            return asm.emit_masked(Instruction::with3(asm.pick(AND), result, a, pattern!(sign)));
        }
        // All ones where no bit of the exponent is set, and then those without the sign.
        asm.binary(AND_NOT, result, a, pattern!(exponent));
        asm.binary(EQUAL, result, result, pattern!(exponent));
        asm.binary(AND, result, result, pattern!(magnitude));
        asm.binary(AND_NOT, result, result, a);
    }

    fn single_of_half(&mut self, result: Register, a: Register) {
        /// Picks the first and the third of four pairs of words.
        const EVEN_PAIRS: u32 = 0b10_00;
        let asm = &mut self.asm;
        let half = asm.half(result);
        if asm.is_avx512 {
            asm.unary([INVALID, EVEX_Vpmovdw_ymmm256_k1z_zmm], half, a);
        } else {
            asm.binary(AND, result, a, pattern!(lower_half));
            asm.binary([VEX_Vpackusdw_ymm_ymm_ymmm256, INVALID], result, result, result);
            asm.unary_with([VEX_Vpermq_ymm_ymmm256_imm8, INVALID], result, result, EVEN_PAIRS);
        }
        asm.unary([VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae], result, half);
    }

    fn binary(&mut self, primitive: Primitive, a: Id, b: Id) -> Register {
        if let (Shl | Shr | ShrSigned, &Node::Input(Input::Constant(amount))) =
            (primitive, &self.segment.nodes[b])
        {
            let codes = match primitive {
                Shl => [VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8],
                Shr => [VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8],
                _ => [VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8],
            };
            let (a, result) = (self.register(a), self.fresh());
            self.asm.unary_with(codes, result, a, amount);
            return result;
        }
        match primitive {
            MulHigh | MulHighSigned => self.multiply_high(primitive == MulHighSigned, a, b),
            Equals | Below | Less | SinglesEqual | SinglesLess | SinglesAtMost => {
                self.compare(primitive, a, b)
            }
            PickBytes => {
                let (a, selectors, result) = (self.register(a), self.register(b), self.fresh());
                self.asm.binary(OR, result, selectors, pattern!(word_starts));
                let codes = [VEX_Vpshufb_ymm_ymm_ymmm256, EVEX_Vpshufb_zmm_k1z_zmm_zmmm512];
                self.asm.binary(codes, result, a, result);
                result
            }
            _ => {
                let (a, b, result) = (self.register(a), self.source(b), self.fresh());
                self.asm.binary(binary_codes(primitive), result, a, b);
                result
            }
        }
    }

    fn fuse(&mut self, a: Id, b: Id, c: Id) -> Register {
        let (a, b, result) = (self.register(a), self.source(b), self.consumable(c));
        let codes = [VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er];
        self.asm.binary(codes, result, a, b);
        result
    }

    /// The host multiplies only the even words in full, so the odd ones take a second product.
    fn multiply_high(&mut self, signed: bool, a: Id, b: Id) -> Register {
        let multiply = match signed {
            true => [VEX_Vpmuldq_ymm_ymm_ymmm256, EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64],
            false => [VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64],
        };
        let (a, b, even, odd) = (self.register(a), self.register(b), self.fresh(), self.fresh());
        let asm = &mut self.asm;
        asm.unary_with(SHIFT_PAIRS_RIGHT, even, a, u32::BITS);
        asm.unary_with(SHIFT_PAIRS_RIGHT, odd, b, u32::BITS);
        asm.binary(multiply, odd, even, odd);
        asm.binary(multiply, even, a, b);
        // The upper words of two even products, then of two odd ones; and then those in turns.
        let pick = [VEX_Vshufps_ymm_ymm_ymmm256_imm8, EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8];
        asm.binary_with(pick, even, even, odd, shuffle([1, 3, 1, 3]));
        asm.binary_with(pick, even, even, even, shuffle([0, 2, 1, 3]));
        even
    }

    fn compare(&mut self, primitive: Primitive, a: Id, b: Id) -> Register {
        let (a, b, result) = (self.register(a), self.register(b), self.fresh());
        let asm = &mut self.asm;
        let verdict = if asm.is_avx512 { K1 } else { result };
        match primitive {
            Equals => asm.binary(EQUAL, verdict, a, b),
            Less => asm.binary(GREATER, verdict, b, a),
            Below if asm.is_avx512 => {
                let codes = [INVALID, EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8];
                asm.binary_with(codes, verdict, a, b, relation::LESS);
            }
            Below => {
                asm.binary(binary_codes(Min), result, a, b);
                asm.binary(EQUAL, result, result, b);
                asm.binary(XOR, result, result, pattern!(ones));
            }
            SinglesEqual => asm.binary_with(COMPARE_SINGLES, verdict, a, b, relation::EQUAL),
            SinglesLess => asm.binary_with(COMPARE_SINGLES, verdict, a, b, relation::LESS),
            _ => asm.binary_with(COMPARE_SINGLES, verdict, a, b, relation::AT_MOST),
        }
        if asm.is_avx512 {
            asm.emit(Instruction::with2(EVEX_Vpmovm2d_zmm_kr, result, K1));
        }
        result
    }

    /// Replaces every NaN by the GPU's.
    fn canonicalise(&mut self, singles: Register) {
        let is_nan = if self.asm.is_avx512 { K1 } else { self.fresh() };
        let asm = &mut self.asm;
        asm.binary_with(COMPARE_SINGLES, is_nan, singles, singles, relation::UNORDERED);
        if asm.is_avx512 {
            asm.emit_masked(Instruction::with2(
                EVEX_Vmovaps_zmm_k1z_zmmm512,
                singles,
                pattern!(nan),
            ));
        } else {
            let blend = VEX_Vblendvps_ymm_ymm_ymmm256_ymm;
            asm.emit(Instruction::with4(blend, singles, singles, pattern!(nan), is_nan));
        }
    }

    pub fn broadcast(&mut self, register: Register, word: Source) {
        let codes = [VEX_Vpbroadcastd_ymm_xmmm32, EVEX_Vpbroadcastd_zmm_k1z_xmmm32];
        self.asm.unary(codes, register, word);
    }

    pub fn load_constant(&mut self, register: Register, value: u32) {
        if value == 0 {
            return self.asm.binary(XOR, register, register, register);
        }
        self.asm.emit(Instruction::with2(Mov_r32_imm32, EAX, value));
        if self.asm.is_avx512 {
            self.asm.emit(Instruction::with2(EVEX_Vpbroadcastd_zmm_k1z_r32, register, EAX));
        } else {
            let low = self.asm.half(register);
            self.asm.emit(Instruction::with2(VEX_Vmovd_xmm_rm32, low, EAX));
            self.broadcast(register, low.into());
        }
    }

    /// Makes a condition of the bits at `mask`.
    pub fn load_mask(&mut self, register: Register, mask: MemoryOperand) {
        let asm = &mut self.asm;
        if asm.is_avx512 {
            asm.emit(Instruction::with2(VEX_Kmovw_kr_km16, K1, mask));
            asm.emit(Instruction::with2(EVEX_Vpmovm2d_zmm_kr, register, K1));
        } else {
            asm.emit(Instruction::with2(VEX_Vpbroadcastb_ymm_xmmm8, register, mask));
            asm.binary(AND, register, register, pattern!(lane_bits));
            asm.binary(EQUAL, register, register, pattern!(lane_bits));
        }
    }

    pub fn store_mask(&mut self, mask: MemoryOperand, condition: Register) {
        let asm = &mut self.asm;
        if asm.is_avx512 {
            asm.emit(Instruction::with2(EVEX_Vpmovd2m_kr_zmm, K1, condition));
            asm.emit(Instruction::with2(VEX_Kmovw_m16_kr, mask, K1));
        } else {
            asm.emit(Instruction::with2(VEX_Vmovmskps_r32_ymm, EAX, condition));
            asm.emit(Instruction::with2(Mov_rm8_r8, mask, AL));
        }
    }
}

/// The immediate of a shuffle that picks these words of each quad.
fn shuffle(words: [u32; 4]) -> u32 {
    words.iter().rfold(0, |immediate, word| immediate << 2 | word)
}
