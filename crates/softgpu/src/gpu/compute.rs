//! The compute class's methods: inline uploads, reports, cache invalidations and sending QMDs.
//!
//! A report does not wait for grids: NVIDIA's driver acquires a grid's own semaphore before one.

use nv_abi::compute::*;
use nv_abi::qmd;
use zerocopy::IntoBytes;

use super::channel::{Flow, MethodEnv};
use super::copy::Surface;
use super::fault::{Fault, FaultContext, refuse_managed};
use super::registers::Registers;
use super::scheduler::{Action, Origin};
use super::semaphore::{Operation, Release};

const SHORT_QMD_WORDS: usize = 64;
const LAST_SHADOW_SCRATCH: u32 = SET_MME_SHADOW_SCRATCH + 255 * 4;
const LAST_MACRO_DATA: u32 = CALL_MME_DATA + 127 * 8;

#[derive(Default)]
pub struct ComputeEngine {
    registers: Registers,
    /// The data of the upload under way, and how many words it still lacks.
    upload: Vec<u32>,
    upload_words_left: u64,
    macro_arguments: Vec<u32>,
    has_macros: bool,
}

impl ComputeEngine {
    pub fn execute(&mut self, method: u32, data: u32, env: &mut MethodEnv) -> Result<Flow, Fault> {
        if method == LOAD_INLINE_DATA {
            return self.upload_word(data, env).map(|()| Flow::Done);
        }
        let is_known = name(method).is_some()
            || matches!(method, LOAD_INLINE_QMD_DATA..=LAST_INLINE_QMD_DATA | SET_MME_SHADOW_SCRATCH..=LAST_SHADOW_SCRATCH | CALL_MME_MACRO..=LAST_MACRO_DATA);
        if !is_known {
            return Err(Fault::class(format!("unknown compute method {method:#x}")));
        }
        let waits = matches!(
            method,
            WAIT_FOR_IDLE
                | INVALIDATE_SHADER_CACHES
                | INVALIDATE_SAMPLER_CACHE
                | INVALIDATE_TEXTURE_HEADER_CACHE
                | INVALIDATE_TEXTURE_DATA_CACHE
        );
        if waits && env.wait_for_idle() == Flow::Blocked {
            return Ok(Flow::Blocked);
        }
        self.registers.set(method, data);
        match method {
            LAUNCH_DMA => self.begin_upload(env)?,
            SET_REPORT_SEMAPHORE_D => self.report(data, env)?,
            REPORT_SEMAPHORE_EXECUTE => self.report_wide(data, env)?,
            SEND_SIGNALING_PCAS_B | SEND_SIGNALING_PCAS2_B => {
                let address = u64::from(self.registers.get(SEND_PCAS_A)) << QMD_ADDRESS_SHIFT;
                // The older method's two bits read as the first of the newer one's actions.
                let action = Action::of_pcas(send_signaling_pcas2_b::PCAS_ACTION.get(data))?;
                signal(address, action, env)?;
            }
            LOAD_INLINE_QMD_DATA..=LAST_INLINE_QMD_DATA => self.inline_qmd_word(method, env)?,
            INVALIDATE_SHADER_CACHES | INVALIDATE_SHADER_CACHES_NO_WFI => {
                if invalidate_shader_caches::INSTRUCTION.is_set(data) {
                    env.space.code.invalidate();
                }
                if invalidate_shader_caches::CONSTANT.is_set(data) {
                    env.context.stale_banks.clear();
                }
            }
            INVALIDATE_SKED_CACHES => env.context.stale_qmds.clear(),
            LOAD_MME_INSTRUCTION_RAM => self.has_macros = true,
            CALL_MME_MACRO..=LAST_MACRO_DATA => self.macro_word(method, data, env)?,
            // The model has no L2 cache to set a part of aside.
            SET_FALCON04 if nv_chip::CHIPS.iter().any(|chip| chip.set_aside_register == data) => {}
            // These belong to the subcontext, whichever of its channels sends them.
            SET_SHADER_SHARED_MEMORY_WINDOW_A
            | SET_SHADER_SHARED_MEMORY_WINDOW_B
            | SET_SHADER_LOCAL_MEMORY_WINDOW_A
            | SET_SHADER_LOCAL_MEMORY_WINDOW_B
            | SET_SHADER_LOCAL_MEMORY_A
            | SET_SHADER_LOCAL_MEMORY_B
            | SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_A
            | SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_B
            | SET_TEX_HEADER_POOL_A..=SET_TEX_HEADER_POOL_C
            | SET_TEX_SAMPLER_POOL_A..=SET_TEX_SAMPLER_POOL_C
            | SET_FALCON04
            | SET_TRAP_HANDLER_A
            | SET_TRAP_HANDLER_B => {
                env.context.subcontexts[env.subcontext].registers.set(method, data)
            }
            _ => {}
        }
        Ok(Flow::Done)
    }

    fn begin_upload(&mut self, env: &mut MethodEnv) -> Result<(), Fault> {
        if self.upload_words_left != 0 {
            return Err(Fault::class(format!(
                "a new upload while the last lacks {} words",
                self.upload_words_left
            )));
        }
        let bytes = u64::from(self.registers.get(LINE_LENGTH_IN))
            * u64::from(self.registers.get(LINE_COUNT));
        self.upload_words_left = bytes.div_ceil(4);
        self.upload.clear();
        if bytes == 0 { self.end_upload(env) } else { Ok(()) }
    }

    fn upload_word(&mut self, word: u32, env: &mut MethodEnv) -> Result<(), Fault> {
        let left = self.upload_words_left.checked_sub(1);
        self.upload_words_left =
            left.ok_or_else(|| Fault::class("inline data that no upload expects"))?;
        self.upload.push(word);
        if self.upload_words_left == 0 { self.end_upload(env) } else { Ok(()) }
    }

    /// Lines are packed one after another.
    fn end_upload(&mut self, env: &mut MethodEnv) -> Result<(), Fault> {
        use launch_dma::*;
        let registers = &self.registers;
        let launch = registers.get(LAUNCH_DMA);
        let address = registers.address(OFFSET_OUT_UPPER);
        refuse_managed(env.space, address, "inline upload")?;
        let target = if DST_PITCH_LAYOUT.is_set(launch) {
            Surface::pitched(address, registers.get(PITCH_OUT))
        } else {
            let shape = registers.words(SET_DST_BLOCK_SIZE, 5).try_into().expect("five words");
            let origin = [SET_DST_ORIGIN_BYTES_X, SET_DST_ORIGIN_SAMPLES_Y]
                .map(|method| registers.get(method));
            Surface::block_linear(address, shape, origin, 1)
        };
        let lines = self.upload.as_bytes().chunks(registers.get(LINE_LENGTH_IN).max(1) as usize);
        for (y, line) in (0..registers.get(LINE_COUNT)).zip(lines) {
            target.write(env.space, 0, y.into(), line).context("inline upload")?;
        }
        if COMPLETION_TYPE.get(launch) == RELEASE_SEMAPHORE {
            let release = Release {
                address: registers.address(SET_I2M_SEMAPHORE_A),
                payload: registers.get(SET_I2M_SEMAPHORE_C).into(),
                operation: Operation::of_compute(
                    REDUCTION_ENABLE.is_set(launch),
                    REDUCTION_OP.get(launch),
                ),
                signed: REDUCTION_SIGNED.is_set(launch),
                wide: false,
                timestamp: !SEMAPHORE_ONE_WORD.is_set(launch),
            };
            release.perform(env.space)?;
        }
        if INTERRUPT.is_set(launch) {
            env.interrupt();
        }
        Ok(())
    }

    /// Macros are not run. NVIDIA's driver has two, each of which supplies the data of an upload:
    /// the first is given a count and a pattern, the second an address and a count.
    fn macro_word(&mut self, method: u32, data: u32, env: &mut MethodEnv) -> Result<(), Fault> {
        let number = (method - CALL_MME_MACRO) / 8;
        if !self.has_macros || number > 1 {
            return Err(Fault::class(format!("the model cannot run macro {number}")));
        }
        if method.is_multiple_of(8) {
            self.macro_arguments.clear();
        }
        self.macro_arguments.push(data);
        match (number, &self.macro_arguments[..]) {
            (0, &[count, pattern]) => (0..count).try_for_each(|_| self.upload_word(pattern, env)),
            (1, &[high, low, count]) => (0..u64::from(count)).try_for_each(|i| {
                let address = (u64::from(high) << u32::BITS | u64::from(low)).wrapping_add(4 * i);
                self.upload_word(env.space.read(address).context("macro")?, env)
            }),
            _ => Ok(()),
        }
    }

    fn report(&self, data: u32, env: &mut MethodEnv) -> Result<(), Fault> {
        use set_report_semaphore_d::*;
        let release = Release {
            address: self.registers.address(SET_REPORT_SEMAPHORE_A),
            payload: self.registers.get(SET_REPORT_SEMAPHORE_C).into(),
            operation: Operation::of_compute(REDUCTION_ENABLE.is_set(data), REDUCTION_OP.get(data)),
            signed: REDUCTION_SIGNED.is_set(data),
            wide: false,
            timestamp: !ONE_WORD.is_set(data),
        };
        let flushes = OPERATION.get(data) == RELEASE && !FLUSH_DISABLE.is_set(data);
        env.common.counts.flushes += u64::from(flushes);
        let interrupts = AWAKEN_ENABLE.is_set(data) || CONDITIONAL_TRAP.is_set(data);
        finish_report(OPERATION.get(data), &release, interrupts, env)
    }

    fn report_wide(&self, data: u32, env: &mut MethodEnv) -> Result<(), Fault> {
        use report_semaphore_execute::*;
        let release = Release {
            address: self
                .registers
                .pair(SET_REPORT_SEMAPHORE_ADDRESS_UPPER, SET_REPORT_SEMAPHORE_ADDRESS_LOWER),
            payload: self
                .registers
                .pair(SET_REPORT_SEMAPHORE_PAYLOAD_UPPER, SET_REPORT_SEMAPHORE_PAYLOAD_LOWER),
            operation: Operation::of_compute(REDUCTION_ENABLE.is_set(data), REDUCTION_OP.get(data)),
            signed: REDUCTION_SIGNED.is_set(data),
            wide: PAYLOAD_SIZE64.is_set(data),
            timestamp: STRUCTURE_SIZE.get(data) == FOUR_WORDS,
        };
        finish_report(
            OPERATION.get(data),
            &release,
            AWAKEN_ENABLE.is_set(data) || TRAP_TYPE.is_set(data),
            env,
        )
    }

    fn inline_qmd_word(&self, method: u32, env: &mut MethodEnv) -> Result<(), Fault> {
        use set_inline_qmd_address_a::*;
        let high = self.registers.get(SET_INLINE_QMD_ADDRESS_A);
        let words = if INLINE_384.is_set(high) { qmd::WORDS } else { SHORT_QMD_WORDS };
        if (method - LOAD_INLINE_QMD_DATA) as usize / 4 + 1 != words {
            return Ok(());
        }
        let high = u64::from(QMD_ADDRESS_SHIFTED8_UPPER.get(high));
        let address = (high << u32::BITS | u64::from(self.registers.get(SET_INLINE_QMD_ADDRESS_B)))
            << QMD_ADDRESS_SHIFT;
        env.space
            .write(address, self.registers.words(LOAD_INLINE_QMD_DATA, words).as_bytes())
            .context("inline QMD")?;
        signal(address, Action::Load, env)
    }
}

fn finish_report(
    operation: u32,
    release: &Release,
    interrupts: bool,
    env: &mut MethodEnv,
) -> Result<(), Fault> {
    match operation {
        set_report_semaphore_d::RELEASE => {
            refuse_managed(env.space, release.address, "report")?;
            release.perform(env.space)?;
        }
        set_report_semaphore_d::TRAP => env.interrupt(),
        _ => return Err(Fault::class(format!("the model lacks report operation {operation}"))),
    }
    if interrupts {
        env.interrupt();
    }
    Ok(())
}

fn signal(address: u64, action: Action, env: &mut MethodEnv) -> Result<(), Fault> {
    let origin = Origin { channel: env.channel, subcontext: env.subcontext };
    env.context.signal(address, action, origin, env.common)
}
