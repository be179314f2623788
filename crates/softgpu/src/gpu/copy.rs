//! The copy class: copies, fills, and the semaphore that may follow them. A long transfer is done in
//! pieces, which a worker moves outside the model's lock. Its channel waits meanwhile.

use std::sync::{Arc, Mutex};

use nv_abi::block_linear::{Block, Level};
use nv_abi::copy::set_remap_components as remap;
use nv_abi::copy::*;

use super::channel::{Flow, MethodEnv};
use super::fault::{Fault, FaultContext};
use super::registers::Registers;
use super::semaphore::{Operation, Release};
use crate::board;
use crate::space::{AddressSpace, PageFault};

/// About how many bytes move in one piece.
const PIECE_BYTES: u64 = 1 << 20;
/// A transfer this short is over sooner than the lock would change hands.
const SHORT_BYTES: u64 = 32 << 10;
/// What one line costs beyond its bytes.
const LINE_COST: u64 = 64;
/// Elements that are remapped at once.
const REMAP_ELEMENTS: u64 = 4096;

/// A block is at most 32 GOBs high or deep.
const MAX_BLOCK_LOG2: u32 = 5;
/// The bytes of a row that stay together inside a GOB.
const SECTOR_WIDTH: u64 = 16;

/// One side of a transfer. Positions are in bytes and lines.
pub enum Surface {
    Pitched { address: u64, pitch: i64 },
    BlockLinear { address: u64, level: Level, origin: [u32; 3] },
}

impl Surface {
    pub fn pitched(address: u64, pitch: u32) -> Self {
        Self::Pitched { address, pitch: (pitch as i32).into() }
    }

    /// `shape` is the five methods from `BLOCK_SIZE` to `LAYER`. Widths count elements.
    pub fn block_linear(
        address: u64,
        shape: [u32; 5],
        origin: [u32; 2],
        element_bytes: u64,
    ) -> Self {
        let [block_size, width, rows, slices, layer] = shape;
        let log2 = |field: nv_abi::Bits| field.get(block_size).min(MAX_BLOCK_LOG2);
        let block = Block {
            height_log2: log2(set_block_size::HEIGHT_LOG2),
            depth_log2: log2(set_block_size::DEPTH_LOG2),
        };
        let bytes = |elements: u32| elements.wrapping_mul(element_bytes as u32);
        let level = Level { block, row_bytes: bytes(width), rows, slices };
        Self::BlockLinear { address, level, origin: [bytes(origin[0]), origin[1], layer] }
    }

    /// The engine's checks of one side before it starts, by their names in NVIDIA's manual of the
    /// copy engine. They apply to the source of a fill too, though nothing is read from it.
    fn check(&self, line_bytes: u64, lines: u64) -> Result<(), String> {
        match *self {
            Self::Pitched { pitch, .. } if lines > 1 && line_bytes > pitch.unsigned_abs() => {
                Err(format!("LINE_EXCEEDS_PITCH: lines of {line_bytes} bytes, {pitch} bytes apart"))
            }
            Self::Pitched { .. } => Ok(()),
            Self::BlockLinear { level: Level { slices, .. }, origin: [_, _, layer], .. }
                if layer >= slices =>
            {
                Err(format!("2D_LAYER_EXCEEDS_DEPTH: layer {layer} of {slices}"))
            }
            Self::BlockLinear {
                level: Level { row_bytes, rows, .. }, origin: [x, y, _], ..
            } => {
                if u64::from(x) + line_bytes > row_bytes.into()
                    || u64::from(y) + lines > rows.into()
                {
                    return Err(format!(
                        "MEM2MEM_RECT_OUT_OF_BOUNDS: {line_bytes} x {lines} bytes at ({x}, {y}) \
                         in an image of {row_bytes} x {rows}"
                    ));
                }
                Ok(())
            }
        }
    }

    /// The address of a byte, and how many bytes of its line follow on from there.
    fn locate(&self, x: u64, y: u64) -> (u64, u64) {
        match *self {
            Self::Pitched { address, pitch } => {
                (address.wrapping_add_signed(pitch * y as i64).wrapping_add(x), u64::MAX)
            }
            Self::BlockLinear { address, level, origin } => {
                let (x, y) = (origin[0].wrapping_add(x as u32), origin[1].wrapping_add(y as u32));
                (
                    address.wrapping_add(level.offset(x, y, origin[2])),
                    SECTOR_WIDTH - u64::from(x) % SECTOR_WIDTH,
                )
            }
        }
    }

    /// Calls `visit` with the address and the place in the run of each contiguous part of a run.
    fn each_part(
        &self,
        (x, y): (u64, u64),
        len: usize,
        mut visit: impl FnMut(u64, std::ops::Range<usize>) -> Result<(), PageFault>,
    ) -> Result<(), PageFault> {
        let mut done = 0;
        while done < len {
            let (address, run) = self.locate(x + done as u64, y);
            let end = done + (len - done).min(run as usize);
            visit(address, done..end)?;
            done = end;
        }
        Ok(())
    }

    fn read(
        &self,
        space: &AddressSpace,
        x: u64,
        y: u64,
        bytes: &mut [u8],
    ) -> Result<(), PageFault> {
        self.each_part((x, y), bytes.len(), |address, part| {
            space.read_into(address, &mut bytes[part])
        })
    }

    pub fn write(
        &self,
        space: &AddressSpace,
        x: u64,
        y: u64,
        bytes: &[u8],
    ) -> Result<(), PageFault> {
        self.each_part((x, y), bytes.len(), |address, part| space.write(address, &bytes[part]))
    }
}

/// How each element of the target is made from one of the source.
struct Remap {
    component_bytes: usize,
    inputs: usize,
    origins: Vec<u32>,
    constants: [[u8; 4]; 2],
}

impl Remap {
    fn new(registers: &Registers) -> Self {
        let word = registers.get(SET_REMAP_COMPONENTS);
        let outputs = remap::NUM_DST_COMPONENTS_MINUS_ONE.get(word) as usize + 1;
        let origins =
            [remap::DST_X, remap::DST_Y, remap::DST_Z, remap::DST_W].map(|field| field.get(word));
        Self {
            component_bytes: remap::COMPONENT_SIZE_MINUS_ONE.get(word) as usize + 1,
            inputs: remap::NUM_SRC_COMPONENTS_MINUS_ONE.get(word) as usize + 1,
            origins: origins[..outputs].to_vec(),
            constants: [SET_REMAP_CONST_A, SET_REMAP_CONST_B]
                .map(|method| registers.get(method).to_le_bytes()),
        }
    }

    fn is_valid(&self) -> bool {
        let is_constant_or_none = |origin| (remap::CONST_A..=remap::NO_WRITE).contains(&origin);
        self.origins
            .iter()
            .all(|&origin| (origin as usize) < self.inputs || is_constant_or_none(origin))
    }

    fn is_identity(&self) -> bool {
        self.origins.iter().copied().eq(0..self.inputs as u32)
    }

    /// The bytes of an element of the source, and of the target.
    fn element_bytes(&self) -> [u64; 2] {
        [self.inputs, self.origins.len()]
            .map(|components| (components * self.component_bytes) as u64)
    }

    fn apply(&self, input: &[u8], output: &mut [u8]) {
        let size = self.component_bytes;
        for (component, &origin) in output.chunks_mut(size).zip(&self.origins) {
            match origin {
                remap::NO_WRITE => {}
                remap::CONST_A | remap::CONST_B => component
                    .copy_from_slice(&self.constants[(origin - remap::CONST_A) as usize][..size]),
                _ => component.copy_from_slice(&input[origin as usize * size..][..size]),
            }
        }
    }
}

/// A transfer under way. Its lines are of elements, which are bytes unless it remaps.
struct Transfer {
    from: Surface,
    to: Surface,
    remap: Option<Remap>,
    line_length: u64,
    lines: u64,
    x: u64,
    y: u64,
}

impl Transfer {
    fn new(registers: &Registers, launch: u32) -> Result<Self, String> {
        let remap = launch_dma::REMAP_ENABLE.is_set(launch).then(|| Remap::new(registers));
        if remap.as_ref().is_some_and(|remap| !remap.is_valid()) {
            return Err("a remap names a component that the source lacks".into());
        }
        let [source_bytes, target_bytes] = remap.as_ref().map_or([1, 1], Remap::element_bytes);
        let side =
            |is_pitched: nv_abi::Bits, [offset, pitch, shape, origin]: [u32; 4], element_bytes| {
                if is_pitched.is_set(launch) {
                    return Surface::pitched(registers.address(offset), registers.get(pitch));
                }
                let shape = registers.words(shape, 5).try_into().expect("five words");
                let origin = registers.words(origin, 2).try_into().expect("two words");
                Surface::block_linear(registers.address(offset), shape, origin, element_bytes)
            };
        let is_copy = remap.as_ref().is_none_or(Remap::is_identity);
        let elements = u64::from(registers.get(LINE_LENGTH_IN));
        let transfer = Self {
            from: side(
                launch_dma::SRC_PITCH_LAYOUT,
                [OFFSET_IN_UPPER, PITCH_IN, SET_SRC_BLOCK_SIZE, SRC_ORIGIN_X],
                source_bytes,
            ),
            to: side(
                launch_dma::DST_PITCH_LAYOUT,
                [OFFSET_OUT_UPPER, PITCH_OUT, SET_DST_BLOCK_SIZE, DST_ORIGIN_X],
                target_bytes,
            ),
            remap: remap.filter(|_| !is_copy),
            line_length: elements * if is_copy { source_bytes } else { 1 },
            lines: if launch_dma::MULTI_LINE_ENABLE.is_set(launch) {
                registers.get(LINE_COUNT).into()
            } else {
                1
            },
            x: 0,
            y: 0,
        };
        let sides =
            [("source", &transfer.from, source_bytes), ("destination", &transfer.to, target_bytes)];
        for (name, surface, element_bytes) in sides {
            let checked = surface.check(elements * element_bytes, transfer.lines);
            checked.map_err(|error| format!("the copy's {name}: {error}"))?;
        }
        Ok(transfer)
    }

    fn is_short(&self) -> bool {
        (self.line_length + LINE_COST).saturating_mul(self.lines) <= SHORT_BYTES
    }

    /// Moves one piece. Whether that was the last.
    fn advance(&mut self, space: &AddressSpace) -> Result<bool, PageFault> {
        let mut cost = 0;
        while self.y < self.lines && self.line_length != 0 {
            if cost >= PIECE_BYTES {
                return Ok(false);
            }
            let left = self.line_length - self.x;
            let moved = match &self.remap {
                None => self.copy_run(space, left.min(PIECE_BYTES))?,
                Some(remap) => self.remap_run(space, remap, left.min(REMAP_ELEMENTS))?,
            };
            cost += moved + LINE_COST;
            self.x += moved;
            if self.x == self.line_length {
                (self.x, self.y) = (0, self.y + 1);
            }
        }
        Ok(true)
    }

    fn copy_run(&self, space: &AddressSpace, max: u64) -> Result<u64, PageFault> {
        let ((from, source_run), (to, target_run)) =
            (self.from.locate(self.x, self.y), self.to.locate(self.x, self.y));
        let bytes = max.min(source_run).min(target_run);
        space.copy(to, from, bytes).map(|()| bytes)
    }

    fn remap_run(
        &self,
        space: &AddressSpace,
        remap: &Remap,
        elements: u64,
    ) -> Result<u64, PageFault> {
        let [source_bytes, target_bytes] = remap.element_bytes();
        let reads = remap.origins.iter().any(|&origin| origin < remap::CONST_A);
        let keeps = remap.origins.contains(&remap::NO_WRITE);
        let output = if reads || keeps {
            let mut input = vec![0; (elements * source_bytes) as usize];
            let mut output = vec![0; (elements * target_bytes) as usize];
            if reads {
                self.from.read(space, self.x * source_bytes, self.y, &mut input)?;
            }
            if keeps {
                self.to.read(space, self.x * target_bytes, self.y, &mut output)?;
            }
            let pairs =
                input.chunks(source_bytes as usize).zip(output.chunks_mut(target_bytes as usize));
            pairs.for_each(|(input, output)| remap.apply(input, output));
            output
        } else {
            let mut element = vec![0; target_bytes as usize];
            remap.apply(&[], &mut element);
            element.repeat(elements as usize)
        };
        self.to.write(space, self.x * target_bytes, self.y, &output).map(|()| elements)
    }
}

/// A transfer that its engine shares with the worker that moves its next piece.
struct LongTransfer {
    transfer: Transfer,
    /// Whether the latest piece was the last.
    outcome: Result<bool, PageFault>,
}

/// The next piece of a long transfer.
pub struct Piece {
    transfer: Arc<Mutex<LongTransfer>>,
    space: Arc<AddressSpace>,
}

impl Piece {
    /// Moves the bytes. The engine goes on once the piece has been dropped.
    pub fn run(self) {
        let long = &mut *self.transfer.lock().expect("only one piece is out at a time");
        long.outcome = long.transfer.advance(&self.space);
    }
}

fn copy_error(env: &MethodEnv, message: impl Into<String>) -> Fault {
    Fault::new(board::copy_engine_xid(env.engine), message)
}

#[derive(Default)]
pub struct CopyEngine {
    registers: Registers,
    long_transfer: Option<Arc<Mutex<LongTransfer>>>,
}

impl CopyEngine {
    pub fn execute(&mut self, method: u32, data: u32, env: &mut MethodEnv) -> Result<Flow, Fault> {
        match method {
            LAUNCH_DMA => {
                let flow = self.launch(data, env)?;
                if flow == Flow::Done {
                    let counts = &mut env.common.counts;
                    counts.copies += u64::from(launch_dma::DATA_TRANSFER_TYPE.is_set(data));
                    counts.flushes += u64::from(launch_dma::FLUSH_ENABLE.is_set(data));
                }
                return Ok(flow);
            }
            SET_SRC_ORIGIN | SET_DST_ORIGIN => {
                let [x, y] = if method == SET_SRC_ORIGIN {
                    [SRC_ORIGIN_X, SRC_ORIGIN_Y]
                } else {
                    [DST_ORIGIN_X, DST_ORIGIN_Y]
                };
                self.registers.set(x, set_origin::X.get(data));
                self.registers.set(y, set_origin::Y.get(data));
            }
            _ if name(method).is_none() => {
                return Err(copy_error(env, format!("unknown copy method {method:#x}")));
            }
            _ => self.registers.set(method, data),
        }
        Ok(Flow::Done)
    }

    /// Does a short transfer at once, and hands out a long one's next piece.
    fn transfer(&mut self, launch: u32, env: &mut MethodEnv) -> Result<Flow, Fault> {
        let long = match self.long_transfer.take().map(Arc::try_unwrap) {
            Some(Err(lent)) => {
                self.long_transfer = Some(lent);
                return Ok(Flow::Blocked);
            }
            Some(Ok(long)) => long.into_inner().expect("a panic stops the channel"),
            None => {
                let transfer = Transfer::new(&self.registers, launch);
                let mut transfer = transfer.map_err(|message| copy_error(env, message))?;
                let outcome =
                    if transfer.is_short() { transfer.advance(env.space) } else { Ok(false) };
                LongTransfer { transfer, outcome }
            }
        };
        if long.outcome.context("copy")? {
            return Ok(Flow::Done);
        }
        let transfer = self.long_transfer.insert(Arc::new(Mutex::new(long))).clone();
        let space = env.context.subcontexts[env.subcontext].space.clone();
        env.common.pieces.push(Piece { transfer, space });
        Ok(Flow::Unfinished)
    }

    fn launch(&mut self, launch: u32, env: &mut MethodEnv) -> Result<Flow, Fault> {
        use launch_dma::*;
        if SRC_PHYSICAL.is_set(launch) || DST_PHYSICAL.is_set(launch) {
            return Err(copy_error(env, "physical addresses are privileged"));
        }
        if DATA_TRANSFER_TYPE.get(launch) != NO_TRANSFER {
            let flow = self.transfer(launch, env)?;
            if flow != Flow::Done {
                return Ok(flow);
            }
        }
        if SEMAPHORE_TYPE.get(launch) != NO_SEMAPHORE {
            let release = Release {
                address: self.registers.address(SET_SEMAPHORE_A),
                payload: self.registers.pair(SET_SEMAPHORE_PAYLOAD_UPPER, SET_SEMAPHORE_PAYLOAD),
                operation: Operation::of_host(
                    SEMAPHORE_REDUCTION_ENABLE.is_set(launch),
                    SEMAPHORE_REDUCTION.get(launch),
                )?,
                signed: !SEMAPHORE_REDUCTION_UNSIGNED.is_set(launch),
                wide: SEMAPHORE_PAYLOAD_64BIT.is_set(launch),
                timestamp: SEMAPHORE_TYPE.get(launch) == RELEASE_WITH_TIMESTAMP,
            };
            release.perform(env.space)?;
        }
        if INTERRUPT_TYPE.is_set(launch) || SEMAPHORE_TYPE.get(launch) == RELEASE_CONDITIONAL_INTR {
            env.interrupt();
        }
        Ok(Flow::Done)
    }
}
