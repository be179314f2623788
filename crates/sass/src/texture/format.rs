//! Texel formats: from the bits in memory to the channels that a kernel sees.

use std::sync::LazyLock;

use nv_abi::texture::header3::{self, *};
use zerocopy::IntoBytes;

use super::Texels;
use crate::lanes::{Lanes, Mask, each};
use crate::numeric;

const ALPHA: usize = 3;
/// Compressed formats store squares of texels with this side.
const COMPRESSED_SIDE: usize = 4;

/// The linear value of each sRGB byte.
pub static FROM_SRGB: LazyLock<[f32; 256]> = LazyLock::new(|| {
    std::array::from_fn(|byte| match byte as f64 / 255.0 {
        dark if dark <= 0.04045 => (dark / 12.92) as f32,
        light => ((light + 0.055) / 1.055).powf(2.4) as f32,
    })
});

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Float,
    Uint,
    Sint,
}

#[derive(Clone, Copy)]
pub struct Format {
    pub element_bytes: u32,
    /// Whether the colour channels are decoded from sRGB.
    pub is_srgb: bool,
    number: Number,
    /// The bits of each channel, once decompressed. They are packed from the low end.
    widths: [u32; 4],
    /// The header's `COMPONENTS`, if they are compressed.
    compression: Option<u32>,
    /// For each channel of a result, a value of `X_SOURCE`.
    sources: [u32; 4],
}

impl Format {
    pub fn decode(word3: u32, wants_srgb: bool) -> Option<Self> {
        let components = COMPONENTS.get(word3);
        let mut number = match DATA_TYPE.get(word3) {
            UNORM => Number::Unorm,
            SNORM => Number::Snorm,
            FLOAT => Number::Float,
            UINT => Number::Uint,
            SINT => Number::Sint,
            _ => return None,
        };
        let (widths, compressed_bytes) = match components {
            R8 | R8_SRGB => ([8, 0, 0, 0], None),
            G8R8 | G8R8_SRGB => ([8, 8, 0, 0], None),
            A8B8G8R8 | A8B8G8R8_SRGB => ([8; 4], None),
            R16 => ([16, 0, 0, 0], None),
            R16_G16 => ([16, 16, 0, 0], None),
            R16_G16_B16_A16 => ([16; 4], None),
            R32 => ([32, 0, 0, 0], None),
            R32_G32 => ([32, 32, 0, 0], None),
            R32_G32_B32_A32 => ([32; 4], None),
            A2B10G10R10 => ([10, 10, 10, 2], None),
            DXT1 => ([8; 4], Some(8)),
            DXT23 | DXT45 | BC7U => ([8; 4], Some(16)),
            DXN1 => ([32, 0, 0, 0], Some(8)),
            DXN2 => ([32, 32, 0, 0], Some(16)),
            BC6H_SF16 | BC6H_UF16 => ([32, 32, 32, 0], Some(16)),
            _ => return None,
        };
        if number == Number::Float && widths[0] < 16 {
            return None;
        }
        if matches!(components, DXN1 | DXN2) && number != Number::Snorm {
            number = Number::Unorm;
        }
        let wants_srgb = wants_srgb || matches!(components, R8_SRGB | G8R8_SRGB | A8B8G8R8_SRGB);
        Some(Self {
            element_bytes: compressed_bytes.unwrap_or(widths.iter().sum::<u32>() / u8::BITS),
            is_srgb: wants_srgb && number == Number::Unorm && widths[0] == u8::BITS,
            number,
            widths,
            compression: compressed_bytes.and(Some(components)),
            sources: [X_SOURCE, Y_SOURCE, Z_SOURCE, W_SOURCE].map(|field| field.get(word3)),
        })
    }

    pub fn element_side(&self) -> u32 {
        if self.compression.is_some() { COMPRESSED_SIDE as u32 } else { 1 }
    }

    /// Integers are never filtered.
    pub fn is_integer(&self) -> bool {
        matches!(self.number, Number::Uint | Number::Sint)
    }

    /// The stored channel behind a channel of the result, or else the constant that stands there.
    #[inline(always)]
    pub fn source(&self, channel: usize) -> Result<usize, u32> {
        match self.sources[channel] {
            source @ IN_R..=IN_A => Ok((source - IN_R) as usize),
            header3::IN_ONE_INT => Err(1),
            header3::IN_ONE_FLOAT => Err(1f32.to_bits()),
            _ => Err(0),
        }
    }

    /// A border value, held to what the format can express.
    pub fn limit(&self, bits: u32) -> u32 {
        match self.number {
            Number::Unorm => f32::from_bits(bits).clamp(0.0, 1.0).to_bits(),
            Number::Snorm => f32::from_bits(bits).clamp(-1.0, 1.0).to_bits(),
            _ => bits,
        }
    }

    /// Replaces each lane's compressed element with its texel at `x` and `y`.
    #[inline(always)]
    pub fn decompress(&self, elements: &mut Texels, [x, y]: [&Lanes; 2], lanes: Mask) {
        let Some(components) = self.compression else { return };
        for lane in each(lanes) {
            let block = [0, 1, 2, 3].map(|word| elements[word][lane]);
            let [x, y] = [x[lane], y[lane]].map(|at| at as usize % COMPRESSED_SIDE);
            let texel = self.texel_of(components, block.as_bytes(), y * COMPRESSED_SIDE + x);
            elements.iter_mut().zip(texel).for_each(|(word, value)| word[lane] = value);
        }
    }

    #[inline(never)]
    fn texel_of(&self, components: u32, block: &[u8], index: usize) -> [u32; 4] {
        const TEXELS: usize = COMPRESSED_SIDE * COMPRESSED_SIDE;
        let colours = |decode: fn(&[u8], &mut [u8], usize)| {
            let mut texels = [0u32; TEXELS];
            decode(block, texels.as_mut_bytes(), COMPRESSED_SIDE * size_of::<u32>());
            [texels[index], 0, 0, 0]
        };
        let floats = |decode: fn(&[u8], &mut [f32], usize, bool), channels: usize, is_signed| {
            let (mut texels, mut texel) = ([0.0; 4 * TEXELS], [0.0; 4]);
            decode(block, &mut texels, COMPRESSED_SIDE * channels, is_signed);
            texel[..channels].copy_from_slice(&texels[index * channels..][..channels]);
            texel.map(f32::to_bits)
        };
        match components {
            DXT1 => colours(bcdec_rs::bc1),
            DXT23 => colours(bcdec_rs::bc2),
            DXT45 => colours(bcdec_rs::bc3),
            BC7U => colours(bcdec_rs::bc7),
            DXN1 => floats(bcdec_rs::bc4_float, 1, self.number == Number::Snorm),
            DXN2 => floats(bcdec_rs::bc5_float, 2, self.number == Number::Snorm),
            _ => floats(bcdec_rs::bc6h_float, 3, components == BC6H_SF16),
        }
    }

    /// One stored channel of each lane's element.
    #[inline(always)]
    pub fn channel(&self, elements: &Texels, channel: usize) -> Lanes {
        let (start, width) = (self.widths[..channel].iter().sum::<u32>(), self.widths[channel]);
        if width == 0 {
            return Lanes::default();
        }
        let words = &elements[(start / u32::BITS) as usize];
        if width == u32::BITS {
            return *words;
        }
        let (above, unused) = (u32::BITS - width - start % u32::BITS, u32::BITS - width);
        let unsigned = lanes!(|lane| words[lane] << above >> unused);
        let signed = lanes!(|lane| ((words[lane] << above) as i32 >> unused) as u32);
        let largest = u32::MAX >> unused;
        let scaled = inlined!(|value: u32, one: u32| (value as i32 as f32 / one as f32).max(-1.0));
        match self.number {
            Number::Uint => unsigned,
            Number::Sint => signed,
            Number::Unorm if self.is_srgb && channel != ALPHA => {
                let table = &*FROM_SRGB;
                lanes!(|lane| table[usize::from(unsigned[lane] as u8)].to_bits())
            }
            Number::Unorm => lanes!(|lane| scaled(unsigned[lane], largest).to_bits()),
            Number::Snorm => lanes!(|lane| scaled(signed[lane], largest / 2).to_bits()),
            Number::Float => {
                lanes!(|lane| (numeric::Format::F16.decode(unsigned[lane]) as f32).to_bits())
            }
        }
    }
}
