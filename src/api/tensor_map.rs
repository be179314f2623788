//! Tensor maps. Encoding one only fills in the caller's struct.

use super::args::prelude::*;
use crate::hw::TensorElement::*;
use crate::hw::{Generation, Tensor, TensorElement, TensorMap, Traversal};

fn element(data_type: CUtensorMapDataType) -> Result<TensorElement> {
    Ok(match data_type {
        CU_TENSOR_MAP_DATA_TYPE_UINT8 => U8,
        CU_TENSOR_MAP_DATA_TYPE_UINT16 => U16,
        CU_TENSOR_MAP_DATA_TYPE_UINT32 => U32,
        CU_TENSOR_MAP_DATA_TYPE_INT32 => I32,
        CU_TENSOR_MAP_DATA_TYPE_UINT64 => U64,
        CU_TENSOR_MAP_DATA_TYPE_INT64 => I64,
        CU_TENSOR_MAP_DATA_TYPE_FLOAT16 => F16,
        CU_TENSOR_MAP_DATA_TYPE_FLOAT32 => F32 { flushes: false, is_tf32: false },
        CU_TENSOR_MAP_DATA_TYPE_FLOAT64 => F64,
        CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 => Bf16,
        CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ => F32 { flushes: true, is_tf32: false },
        CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 => F32 { flushes: false, is_tf32: true },
        CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ => F32 { flushes: true, is_tf32: true },
        CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B => U4 { is_padded: false },
        CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B => U4 { is_padded: true },
        CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B => U6,
        _ => return Err(Error::InvalidValue),
    })
}

fn generation_with_maps(context: &Context) -> Result<Generation> {
    let generation = context.device.gpu.generation();
    ensure!(
        generation.has_tensor_maps(),
        Error::NotSupported.report("tensor maps need sm_90 or later")
    );
    Ok(generation)
}

/// The groups of arguments are those that every kind of map has, in the order of `cuda.h`.
fn encode(
    context: &Context,
    (data_type, rank, address, sizes, strides): (u32, u32, u64, In<u64>, In<u64>),
    traversal: Traversal<'_>,
    (steps, interleave, swizzle, l2_promotion, fill): (In<u32>, u32, u32, u32, u32),
) -> Result<TensorMap> {
    let (generation, rank) = (generation_with_maps(context)?, rank as usize);
    let is_known = fill <= CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
    ensure!(!strides.is_null() && is_known, Error::InvalidValue);
    let tensor = Tensor {
        element: element(data_type)?,
        address,
        sizes: sizes.slice(rank)?,
        strides: strides.slice(rank - 1)?,
        steps: steps.slice(rank)?,
        traversal,
        interleave,
        swizzle,
        l2_promotion,
        fills_with_nan: fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    };
    generation.tensor_map(&tensor).ok_or(Error::InvalidValue)
}

#[entry]
fn cuTensorMapEncodeTiled(
    out: Out<TensorMap>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    box_sizes: In<u32>,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> Result<()> {
    let context = Context::current()?;
    ensure!((1..=Tensor::MAX_RANK).contains(&(rank as usize)), Error::InvalidValue);
    let traversal = Traversal::Tiled { sizes: box_sizes.slice(rank as usize)? };
    let tensor = (element, rank, address, sizes, strides);
    out.set(encode(&context, tensor, traversal, (steps, interleave, swizzle, l2_promotion, fill))?)
}

#[entry]
fn cuTensorMapEncodeIm2col(
    out: Out<TensorMap>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    lower: In<i32>,
    upper: In<i32>,
    channels: u32,
    pixels: u32,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> Result<()> {
    let context = Context::current()?;
    ensure!((3..=Tensor::MAX_RANK).contains(&(rank as usize)), Error::InvalidValue);
    let spatial = rank as usize - 2;
    let (lower, upper) = (lower.slice(spatial)?, upper.slice(spatial)?);
    let traversal = Traversal::Im2col { lower, upper, channels, pixels };
    let tensor = (element, rank, address, sizes, strides);
    out.set(encode(&context, tensor, traversal, (steps, interleave, swizzle, l2_promotion, fill))?)
}

/// The mode is chosen again by the instruction, and leaves no mark in the map.
#[entry]
fn cuTensorMapEncodeIm2colWide(
    out: Out<TensorMap>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: In<u64>,
    strides: In<u64>,
    lower: i32,
    upper: i32,
    channels: u32,
    pixels: u32,
    steps: In<u32>,
    interleave: u32,
    mode: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> Result<()> {
    let context = Context::current()?;
    let is_wide = generation_with_maps(&context)?.has_wide_im2col();
    ensure!((3..=Tensor::MAX_RANK).contains(&(rank as usize)), Error::InvalidValue);
    ensure!(mode <= CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128, Error::InvalidValue);
    ensure!(!is_wide || swizzle != CU_TENSOR_MAP_SWIZZLE_NONE, Error::InvalidValue);
    // On an earlier chip this is an ordinary map, whose other corners are 0.
    let spatial = if is_wide { 1 } else { rank as usize - 2 };
    let (lower, upper) = (&[lower, 0, 0][..spatial], &[upper, 0, 0][..spatial]);
    let traversal = Traversal::Im2col { lower, upper, channels, pixels };
    let tensor = (element, rank, address, sizes, strides);
    out.set(encode(&context, tensor, traversal, (steps, interleave, swizzle, l2_promotion, fill))?)
}

#[entry]
fn cuTensorMapReplaceAddress(map: *mut TensorMap, address: u64) -> Result<()> {
    let generation = generation_with_maps(&*Context::current()?)?;
    // SAFETY: the pointer is an argument of this call.
    let (old, new) = unsafe { (In::from_raw(map), Out::from_raw(map)) };
    new.set(generation.with_tensor_address(old.get()?, address).ok_or(Error::InvalidValue)?)
}
