//! The descriptor of a tensor for Hopper's tensor memory accelerator. No public header has it: the
//! fields are those that NVIDIA's driver fills in, under names of our own. Constants index words.

pub const WORDS: usize = 32;
pub const MAX_RANK: usize = 5;
pub const ADDRESS_BITS: u32 = 57;
/// Addresses and strides are multiples of this, and strides are stored in this unit.
pub const ALIGNMENT: u64 = 16;

/// Two words, the low one first.
pub const ADDRESS: usize = 0;
pub const FORMAT: usize = 2;
/// The low 32 bits of the strides of dimensions 1 to 4.
pub const STRIDES: usize = 3;
/// Their next bits, [`STRIDE_HIGH_BITS`] of each.
pub const STRIDES_HIGH: usize = 7;
pub const STRIDE_HIGH_BITS: u32 = 4;
/// A word for each dimension.
pub const SIZES_MINUS_ONE: usize = 8;
pub const TRAVERSAL: usize = 13;
/// Tiled: the box's size less one in dimensions 1 to 4, a byte each. Im2col: [`corners`].
pub const BOX: usize = 14;
pub const PIXELS_MINUS_ONE: usize = 15;
pub const BOX_BYTES: usize = 16;
/// The bytes after which the swizzling pattern repeats.
pub const SWIZZLE_PERIOD: usize = 18;

word!(format {
    IM2COL = 0:0,
    RANK_MINUS_ONE = 6:4,
    DATA_TYPE = 10:7 {
        U8 = 0, U16 = 1, U32 = 2, S32 = 3, U64 = 4, S64 = 5, F16 = 6, F32 = 7, F32_FTZ = 8, F64 = 9,
        BF16 = 10, PACKED_U4 = 11, PADDED_U4 = 12, PADDED_U6 = 13,
    },
    INTERLEAVE = 12:11,
    SWIZZLE = 14:13,
    NAN_FILL = 15:15,
    TF32 = 16:16,
    L2_PROMOTION = 18:17,
    /// From Blackwell on: what stays together under the widest swizzle.
    SWIZZLE_ATOM = 20:19 { ATOM_16B = 0, ATOM_32B = 1, ATOM_32B_FLIP_8B = 2, ATOM_64B = 3 },
    /// From Blackwell on: the tensor spans [`LARGE_BYTES`](super::LARGE_BYTES) or more.
    IS_LARGE = 21:21,
});

word!(traversal {
    /// [`STEP_BITS`](super::STEP_BITS) for each dimension.
    STEPS_MINUS_ONE = 14:0,
    FIRST_BOX_SIZE_MINUS_ONE = 31:24,
});

pub const LARGE_BYTES: u64 = 128 << 10;
pub const STEP_BITS: u32 = 3;

word!(
    /// Each half is shared equally by the signed offsets of the spatial dimensions.
    corners { LOWER = 15:0, UPPER = 31:16 }
);
