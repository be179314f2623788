//! Encodes vector instructions for AVX2 or for AVX-512, whichever is wanted.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

/// The number of a vector register.
pub type Vreg = u8;

/// The operand of an instruction that may lie in memory.
#[derive(Clone, Copy)]
pub enum Source {
    Register(Register),
    Memory(MemoryOperand),
}

/// One instruction's encodings, for AVX2 and for AVX-512.
pub type Codes = [Code; 2];

pub fn at(base: Register, index: Register, offset: usize) -> MemoryOperand {
    // With a size of 1, the encoder picks the shortest displacement that fits.
    MemoryOperand::with_base_index_scale_displ_size(base, index, 1, offset as i64, 1)
}

pub struct Assembler {
    pub is_avx512: bool,
    encoder: Encoder,
    pub position: u64,
}

impl Assembler {
    pub fn new(is_avx512: bool) -> Self {
        Self { is_avx512, encoder: Encoder::new(64), position: 0 }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.encoder.take_buffer()
    }

    pub fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        let instruction = instruction.expect("the operands suit the instruction");
        let bytes = self.encoder.encode(&instruction, self.position);
        self.position +=
            bytes.unwrap_or_else(|error| panic!("{:?}: {error}", instruction.code())) as u64;
    }

    /// Emits an instruction of AVX-512 that acts only on the lanes of the mask register K1.
    pub fn emit_masked(&mut self, instruction: Result<Instruction, IcedError>) {
        self.emit(instruction.map(|mut instruction| {
            instruction.set_op_mask(Register::K1);
            instruction
        }));
    }

    pub fn pick(&self, codes: Codes) -> Code {
        codes[usize::from(self.is_avx512)]
    }

    pub fn vector_bytes(&self) -> usize {
        if self.is_avx512 { 64 } else { 32 }
    }

    pub fn vector_registers(&self) -> Vreg {
        if self.is_avx512 { 32 } else { 16 }
    }

    pub fn full(&self, number: Vreg) -> Register {
        (if self.is_avx512 { Register::ZMM0 } else { Register::YMM0 }) + u32::from(number)
    }

    /// The lower half of a register.
    pub fn half(&self, full: Register) -> Register {
        (if self.is_avx512 { Register::YMM0 } else { Register::XMM0 })
            + u32::from(self.number(full))
    }

    pub fn number(&self, full: Register) -> Vreg {
        (full as u32 - self.full(0) as u32) as Vreg
    }

    pub fn unary(&mut self, codes: Codes, dst: Register, source: impl Into<Source>) {
        let code = self.pick(codes);
        self.emit(match source.into() {
            Source::Register(source) => Instruction::with2(code, dst, source),
            Source::Memory(source) => Instruction::with2(code, dst, source),
        });
    }

    pub fn binary(&mut self, codes: Codes, dst: Register, a: Register, b: impl Into<Source>) {
        let code = self.pick(codes);
        self.emit(match b.into() {
            Source::Register(b) => Instruction::with3(code, dst, a, b),
            Source::Memory(b) => Instruction::with3(code, dst, a, b),
        });
    }

    pub fn unary_with(&mut self, codes: Codes, dst: Register, source: Register, immediate: u32) {
        self.emit(Instruction::with3(self.pick(codes), dst, source, immediate));
    }

    pub fn binary_with(
        &mut self,
        codes: Codes,
        dst: Register,
        a: Register,
        b: impl Into<Source>,
        immediate: u32,
    ) {
        let code = self.pick(codes);
        self.emit(match b.into() {
            Source::Register(b) => Instruction::with4(code, dst, a, b, immediate),
            Source::Memory(b) => Instruction::with4(code, dst, a, b, immediate),
        });
    }

    pub fn copy(&mut self, dst: Register, source: impl Into<Source>) {
        self.unary(
            [Code::VEX_Vmovaps_ymm_ymmm256, Code::EVEX_Vmovaps_zmm_k1z_zmmm512],
            dst,
            source,
        );
    }

    pub fn store(&mut self, target: MemoryOperand, source: Register) {
        let code = self.pick([Code::VEX_Vmovaps_ymmm256_ymm, Code::EVEX_Vmovaps_zmmm512_k1z_zmm]);
        self.emit(Instruction::with2(code, target, source));
    }
}

impl From<Register> for Source {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<MemoryOperand> for Source {
    fn from(memory: MemoryOperand) -> Self {
        Self::Memory(memory)
    }
}
