//! Texture headers (TEXHEAD_V2) and samplers (TEXSAMP), word by word. A header's first two words are
//! its address; `HEADER_VERSION` says how word 2 is laid out. A surface has a header and no sampler.

pub const WORDS: usize = 8;
pub const BYTES: u64 = 4 * WORDS as u64;
/// A handle indexes the pools with this many low bits.
pub const INDEX_BITS: u32 = 20;
/// `PITCH` counts in these bytes.
pub const PITCH_UNIT: u32 = 32;
/// Levels of detail are fixed-point numbers, in which this stands for 1.
pub const LOD_ONE: f32 = 256.0;

/// A header or a sampler.
pub type Entry = [u32; WORDS];

word!(header2_block_linear {
    GOBS_PER_BLOCK_HEIGHT = 5:3,
    GOBS_PER_BLOCK_DEPTH = 8:6,
    LOD_ANISO_QUALITY2 = 16:16,
    LOD_ANISO_QUALITY = 17:17,
    LOD_ISO_QUALITY = 18:18,
    MAX_MIP_LEVEL = 31:28,
});

word!(header2_pitch { PITCH = 16:0, LOD_ANISO_QUALITY2 = 17:17, LOD_ANISO_QUALITY = 18:18 });

word!(header2_buffer { WIDTH_MINUS_ONE = 31:0 });

word!(header3 {
    X_SOURCE = 2:0 {
        IN_ZERO = 0, IN_R = 2, IN_G = 3, IN_B = 4, IN_A = 5, IN_ONE_INT = 6, IN_ONE_FLOAT = 7,
    },
    Y_SOURCE = 5:3,
    Z_SOURCE = 8:6,
    W_SOURCE = 11:9,
    DATA_TYPE = 15:12 { UNORM = 0, SNORM = 1, FLOAT = 2, UINT = 6, SINT = 7 },
    COMPONENTS = 22:16 {
        R32_G32_B32_A32 = 0x01, R16_G16_B16_A16 = 0x03, R32_G32 = 0x04, A8B8G8R8 = 0x08,
        A2B10G10R10 = 0x09, R16_G16 = 0x0c, R32 = 0x0f, BC6H_SF16 = 0x10, BC6H_UF16 = 0x11,
        BC7U = 0x17, G8R8 = 0x18, R16 = 0x1b, R8 = 0x1d, DXT1 = 0x24, DXT23 = 0x25, DXT45 = 0x26,
        DXN1 = 0x27, DXN2 = 0x28, A8B8G8R8_SRGB = 0x32, G8R8_SRGB = 0x33, R8_SRGB = 0x34,
    },
    HEADER_VERSION = 31:28 { PITCH = 2, BLOCK_LINEAR = 3, ONE_D_RAW_TYPED = 5 },
});

word!(header4 {
    WIDTH_MINUS_ONE = 16:0,
    NORMALIZED_COORDS = 17:17,
    SRGB_CONVERSION = 21:21,
    TEXTURE_TYPE = 25:22 {
        ONE_D = 0, TWO_D = 1, THREE_D = 2, CUBEMAP = 3, ONE_D_ARRAY = 4, TWO_D_ARRAY = 5,
        TWO_D_NO_MIPMAP = 7, CUBEMAP_ARRAY = 8,
    },
    BORDER_SOURCE = 28:28 { BORDER_COLOR = 1 },
});

word!(
    /// The depth counts slices, layers or whole cubes.
    header5 { HEIGHT_MINUS_ONE = 16:0, DEPTH_MINUS_ONE = 31:17 }
);

word!(header6 {
    TRILIN_OPT = 5:1,
    /// Signed.
    MIP_LOD_BIAS = 18:6,
    ANISO_FINE_SPREAD_FUNC = 24:23 { SPREAD_FUNC_ONE = 1, SPREAD_FUNC_TWO = 2 },
    ANISO_COARSE_SPREAD_FUNC = 26:25,
});

word!(header7 { RES_VIEW_MIN_MIP_LEVEL = 3:0, RES_VIEW_MAX_MIP_LEVEL = 7:4 });

word!(sampler0 {
    ADDRESS_U = 2:0 { WRAP = 0, MIRROR = 1, CLAMP_TO_EDGE = 2, BORDER = 3 },
    ADDRESS_V = 5:3,
    ADDRESS_P = 8:6,
    SRGB_CONVERSION = 13:13,
    /// An index into [`ANISOTROPIES`](super::ANISOTROPIES).
    MAX_ANISOTROPY = 22:20,
});

pub const ANISOTROPIES: [u32; 8] = [1, 2, 4, 6, 8, 10, 12, 16];

word!(sampler1 {
    MAG_FILTER = 2:0 { POINT = 1, LINEAR = 2 },
    MIN_FILTER = 5:4,
    MIP_FILTER = 7:6 { MIP_NONE = 1, MIP_POINT = 2, MIP_LINEAR = 3 },
    CUBEMAP_INTERFACE_FILTERING = 9:8 { USE_WRAP = 0, AUTO_CROSS_SEAM = 3 },
    /// Signed.
    MIP_LOD_BIAS = 24:12,
    /// Steepens the blend between two levels by this many [`TRILIN_OPT_STEP`](super::TRILIN_OPT_STEP)s.
    TRILIN_OPT = 30:26,
});

/// Inferred from the bias with which NVIDIA's driver centres the steeper blend.
pub const TRILIN_OPT_STEP: f32 = 0.125;

word!(sampler2 { MIN_LOD_CLAMP = 11:0, MAX_LOD_CLAMP = 23:12, SRGB_BORDER_COLOR_R = 31:24 });

word!(
    /// The four words after this one are the border colour.
    sampler3 { SRGB_BORDER_COLOR_G = 19:12, SRGB_BORDER_COLOR_B = 27:20 }
);
