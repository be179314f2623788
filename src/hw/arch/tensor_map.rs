//! Tensor maps, and the limits of the tensor memory accelerator.

use nv_abi::tensor_map::*;
use nv_chip::{Chip, Family};

use super::Generation;
use super::pushbuffer::high_low;
use super::texture::{Tensor, TensorElement, TensorMap, Traversal};

const MAX_SIZE: u64 = 1 << u32::BITS;
const STRIDE_LIMIT: u64 = ALIGNMENT << (u32::BITS + STRIDE_HIGH_BITS);
const MAX_STEP: u32 = 1 << STEP_BITS;
const MAX_BOX_SIZE: u32 = 1 << u8::BITS;
const MAX_PIXELS: u32 = 1024;
/// For each kind of interleave, what addresses and strides are multiples of.
const INTERLEAVE_ALIGNMENTS: [u64; 3] = [ALIGNMENT, ALIGNMENT, 2 * ALIGNMENT];
/// For each kind of swizzle, the widest row that it takes, and its period.
const SWIZZLES: [(u32, u32); 4] = [(u32::MAX, 16), (32, 256), (64, 512), (128, 1024)];
/// The kinds after this one are the same with larger atoms, in the order of their field.
const WIDEST_SWIZZLE: u32 = SWIZZLES.len() as u32 - 1;
/// An interleaved tensor, like one for im2col, has channels, a place and a batch at least.
const MIN_IMAGE_RANK: usize = 3;
/// The only length of a box's row, if its elements are padded.
const PADDED_ROW: u32 = 128;

/// The data type, and its bits.
fn data_type(element: TensorElement) -> (u32, u32) {
    match element {
        TensorElement::U8 => (format::U8, 8),
        TensorElement::U16 => (format::U16, 16),
        TensorElement::U32 => (format::U32, 32),
        TensorElement::I32 => (format::S32, 32),
        TensorElement::U64 => (format::U64, 64),
        TensorElement::I64 => (format::S64, 64),
        TensorElement::F16 => (format::F16, 16),
        TensorElement::Bf16 => (format::BF16, 16),
        TensorElement::F32 { flushes: false, .. } => (format::F32, 32),
        TensorElement::F32 { flushes: true, .. } => (format::F32_FTZ, 32),
        TensorElement::F64 => (format::F64, 64),
        TensorElement::U4 { is_padded: false } => (format::PACKED_U4, 4),
        TensorElement::U4 { is_padded: true } => (format::PADDED_U4, 4),
        TensorElement::U6 => (format::PADDED_U6, 6),
    }
}

/// Packs values of `bits` each, the first lowest.
fn pack(values: impl DoubleEndedIterator<Item = u32>, bits: u32) -> u32 {
    values.rfold(0, |packed, value| (packed << bits) | (value % (1 << bits)))
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Generation {
    pub fn has_tensor_maps(self) -> bool {
        self.chip.has_tma
    }

    /// Whether the accelerator can take an im2col box along the width alone.
    pub fn has_wide_im2col(self) -> bool {
        self.chip.family == Family::Blackwell
    }

    /// `None` if the chip has no accelerator, or if that cannot take these values.
    pub fn tensor_map(self, tensor: &Tensor<'_>) -> Option<TensorMap> {
        let is_packed = data_type(tensor.element).1 < u8::BITS;
        let needs_blackwell = is_packed || tensor.swizzle > WIDEST_SWIZZLE;
        require(self.chip.family == Family::Blackwell || !needs_blackwell)?;
        encode(self.chip, tensor)
    }

    pub fn with_tensor_address(self, map: &TensorMap, address: u64) -> Option<TensorMap> {
        with_address(*map, address)
    }
}

fn with_address(mut map: TensorMap, address: u64) -> Option<TensorMap> {
    require(address.is_multiple_of(ALIGNMENT) && address < 1 << ADDRESS_BITS)?;
    [map[ADDRESS + 1], map[ADDRESS]] = high_low(address);
    Some(map)
}

fn encode(chip: &Chip, tensor: &Tensor<'_>) -> Option<TensorMap> {
    let Tensor { sizes, strides, steps, .. } = *tensor;
    let (rank, (data_type, element_bits)) = (sizes.len(), data_type(tensor.element));
    // NVIDIA's driver counts a packed element as no bytes in a tiled box and in the tensor's span.
    let element_bytes = element_bits / u8::BITS;
    let is_padded = matches!(data_type, format::PADDED_U4 | format::PADDED_U6);
    let alignment = match is_padded {
        true => require(tensor.interleave == 0).map(|()| 2 * ALIGNMENT)?,
        false => *INTERLEAVE_ALIGNMENTS.get(tensor.interleave as usize)?,
    };
    let swizzle = tensor.swizzle.min(WIDEST_SWIZZLE);
    let ((max_row_bytes, period), atom) = (SWIZZLES[swizzle as usize], tensor.swizzle - swizzle);
    require(atom <= format::ATOM_64B)?;
    let is_im2col = matches!(tensor.traversal, Traversal::Im2col { .. });
    let min_rank = if is_im2col || tensor.interleave != 0 { MIN_IMAGE_RANK } else { 1 };
    require((min_rank..=MAX_RANK).contains(&rank))?;
    require(tensor.address.is_multiple_of(alignment))?;
    require(sizes.iter().all(|size| (1..=MAX_SIZE).contains(size)))?;
    require(
        strides.iter().all(|&stride| stride.is_multiple_of(alignment) && stride < STRIDE_LIMIT),
    )?;
    require(steps.iter().all(|step| (1..=MAX_STEP).contains(step)))?;
    require(tensor.l2_promotion <= format::L2_PROMOTION.get(u32::MAX))?;
    require(!tensor.fills_with_nan || (format::F16..=format::BF16).contains(&data_type))?;
    require((sizes[0] * u64::from(element_bits)).is_multiple_of(u8::BITS.into()))?;

    let mut map = with_address([0; WORDS], tensor.address)?;
    let (row, elements) = match tensor.traversal {
        Traversal::Tiled { sizes } => {
            require(sizes.iter().all(|size| (1..=MAX_BOX_SIZE).contains(size)))?;
            map[BOX] = pack(sizes[1..].iter().map(|size| size - 1), u8::BITS);
            (sizes[0], sizes.iter().zip(steps).map(|(size, step)| u64::from(size / step)).product())
        }
        Traversal::Im2col { lower, upper, channels, pixels } => {
            require((1..=MAX_BOX_SIZE).contains(&channels) && (1..=MAX_PIXELS).contains(&pixels))?;
            // Interleaving moves the channels from the first dimension to the last but one.
            map[BOX] = corners_word(&sizes[usize::from(tensor.interleave == 0)..], lower, upper)?;
            map[PIXELS_MINUS_ONE] = pixels - 1;
            (channels, u64::from(channels * pixels))
        }
    };
    // Blackwell counts an interleaved box in whole groups of channels.
    let counts_groups = chip.family == Family::Blackwell && tensor.interleave != 0;
    let box_bytes = match (counts_groups, is_im2col) {
        (true, _) => elements * alignment,
        (false, true) => elements * u64::from(element_bits) / u64::from(u8::BITS),
        (false, false) => elements * u64::from(element_bytes),
    };
    let row_bytes = row * element_bits / u8::BITS;
    require((row * element_bits).is_multiple_of(ALIGNMENT as u32 * u8::BITS))?;
    require(!is_padded || row == PADDED_ROW && sizes[0].is_multiple_of(PADDED_ROW.into()))?;
    require(tensor.interleave != 0 || row_bytes <= max_row_bytes)?;
    require(box_bytes <= chip.limits.shared_bytes_per_sm.into())?;

    let outer_spans =
        sizes[1..].iter().zip(strides).map(|(size, &stride)| stride.saturating_mul(size - 1));
    let span = outer_spans.fold(sizes[0] * u64::from(element_bytes), u64::saturating_add);

    map[FORMAT] = format::IM2COL.of(is_im2col.into())
        | format::IS_LARGE.of((chip.family == Family::Blackwell && span >= LARGE_BYTES).into())
        | format::RANK_MINUS_ONE.of(rank as u32 - 1)
        | format::DATA_TYPE.of(data_type)
        | format::INTERLEAVE.of(tensor.interleave)
        | format::SWIZZLE.of(swizzle)
        | format::SWIZZLE_ATOM.of(atom)
        | format::NAN_FILL.of(tensor.fills_with_nan.into())
        | format::TF32
            .of(matches!(tensor.element, TensorElement::F32 { is_tf32: true, .. }).into())
        | format::L2_PROMOTION.of(tensor.l2_promotion);
    let strides = strides.iter().map(|stride| high_low(stride / ALIGNMENT));
    map[STRIDES..].iter_mut().zip(strides.clone()).for_each(|(word, [_, low])| *word = low);
    map[STRIDES_HIGH] = pack(strides.map(|[high, _]| high), STRIDE_HIGH_BITS);
    map[SIZES_MINUS_ONE..].iter_mut().zip(sizes).for_each(|(word, size)| *word = (size - 1) as u32);
    map[TRAVERSAL] = traversal::STEPS_MINUS_ONE
        .of(pack(steps.iter().map(|step| step - 1), STEP_BITS))
        | traversal::FIRST_BOX_SIZE_MINUS_ONE.of(row - 1);
    (map[BOX_BYTES], map[SWIZZLE_PERIOD]) = (box_bytes as u32, period);
    Some(map)
}

/// The offsets must fit their fields, and leave a box that is not empty in signed 32-bit
/// coordinates.
fn corners_word(sizes: &[u64], lower: &[i32], upper: &[i32]) -> Option<u32> {
    let bits = u16::BITS / lower.len() as u32;
    let limit = 1 << (bits - 1);
    require(lower.iter().chain(upper).all(|offset| (-limit..limit).contains(offset)))?;
    let mut corners = sizes.iter().zip(lower.iter().zip(upper));
    require(corners.all(|(&size, (lower, upper))| (size as i32).wrapping_add(upper - lower) > 0))?;
    let packed = |offsets: &[i32]| pack(offsets.iter().map(|offset| offset.cast_unsigned()), bits);
    Some(corners::LOWER.of(packed(lower)) | corners::UPPER.of(packed(upper)))
}
