//! Textures and tensors, in terms that do not depend on the family.

use std::ops::RangeInclusive;

use super::image::Image;

/// A texture header or a sampler, as it lies in its pool.
pub type PoolEntry = nv_abi::texture::Entry;
/// The bytes of a `CUtensorMap`.
pub type TensorMap = [u32; nv_abi::tensor_map::WORDS];

/// The tables of headers and of samplers, in video memory. A texture's handle indexes both.
#[derive(Clone, Copy, Debug)]
pub struct TexturePools {
    pub headers: u64,
    pub samplers: u64,
    pub entries: u32,
}

impl TexturePools {
    pub const MAX_ENTRIES: u32 = 1 << nv_abi::texture::INDEX_BITS;
}

/// The memory that a texture reads.
#[derive(Clone, Debug)]
pub enum Texels {
    Linear {
        address: u64,
        count: u32,
    },
    Pitched {
        address: u64,
        pitch: u32,
        width: u32,
        height: u32,
    },
    /// `depth` counts the slices, layers or cubes that can be seen.
    Image {
        image: Image,
        levels: RangeInclusive<u32>,
        depth: u32,
        can_gather: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    Wrap,
    Clamp,
    Mirror,
    Border,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Point,
    Linear,
}

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub addressing: [Addressing; 3],
    pub border: [f32; 4],
    pub filter: Filter,
    pub is_normalised: bool,
    pub is_srgb: bool,
    pub is_seamless: bool,
    pub anisotropy: u32,
    /// Whether an anisotropic filter may blend two levels over a narrower range.
    pub may_shorten_blend: bool,
    pub mipmapping: Option<Mipmapping>,
}

#[derive(Clone, Copy, Debug)]
pub struct Mipmapping {
    pub filter: Filter,
    pub bias: f32,
    /// The minimum and maximum level of detail.
    pub clamps: [f32; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorElement {
    U8,
    U16,
    U32,
    I32,
    U64,
    I64,
    F16,
    Bf16,
    F32 {
        flushes: bool,
        is_tf32: bool,
    },
    F64,
    /// Packed in global memory. If padded, each 16 of them take 16 bytes of shared memory.
    U4 {
        is_padded: bool,
    },
    /// Packed and padded.
    U6,
}

/// A tensor in global memory, and how parts of it are moved to shared memory.
pub struct Tensor<'a> {
    pub element: TensorElement,
    pub address: u64,
    /// In elements, innermost first.
    pub sizes: &'a [u64],
    /// In bytes, for every dimension but the first.
    pub strides: &'a [u64],
    pub steps: &'a [u32],
    pub traversal: Traversal<'a>,
    /// Numbered as in `cuda.h`.
    pub interleave: u32,
    pub swizzle: u32,
    pub l2_promotion: u32,
    pub fills_with_nan: bool,
}

impl Tensor<'_> {
    pub const MAX_RANK: usize = nv_abi::tensor_map::MAX_RANK;
}

pub enum Traversal<'a> {
    Tiled {
        sizes: &'a [u32],
    },
    /// The corners have an offset for each dimension but the first and the last.
    Im2col {
        lower: &'a [i32],
        upper: &'a [i32],
        channels: u32,
        pixels: u32,
    },
}
