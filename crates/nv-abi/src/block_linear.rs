//! The block-linear layout of images, which copy engines and texture units share.
//!
//! A GOB holds 8 rows of 64 bytes. A block is a column of GOBs, possibly several slices deep. Blocks
//! follow each other along x, then y, then z. A layer holds its mipmap levels one after another.

pub const GOB_WIDTH: u32 = 64;
pub const GOB_ROWS: u32 = 8;
pub const GOB_BYTES: u32 = GOB_WIDTH * GOB_ROWS;

/// The GOBs of a block, as powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub height_log2: u32,
    pub depth_log2: u32,
}

impl Block {
    #[inline(always)]
    pub fn rows(self) -> u32 {
        GOB_ROWS << self.height_log2
    }

    #[inline(always)]
    pub fn slices(self) -> u32 {
        1 << self.depth_log2
    }

    #[inline(always)]
    pub fn bytes(self) -> u32 {
        GOB_BYTES << (self.height_log2 + self.depth_log2)
    }

    /// This block, halved for as long as it still covers that many rows and slices.
    #[inline]
    pub fn shrunk_to(self, rows: u32, slices: u32) -> Self {
        let log2 = |count: u32| count.next_power_of_two().ilog2();
        Self {
            height_log2: self.height_log2.min(log2(rows.div_ceil(GOB_ROWS))),
            depth_log2: self.depth_log2.min(log2(slices)),
        }
    }
}

/// One mipmap level of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub block: Block,
    pub row_bytes: u32,
    pub rows: u32,
    pub slices: u32,
}

impl Level {
    /// Blocks along x, y and z.
    #[inline(always)]
    fn blocks(&self) -> [u32; 3] {
        let count = |length: u32, unit: u32| (length + unit - 1) >> unit.trailing_zeros();
        [
            count(self.row_bytes, GOB_WIDTH),
            count(self.rows, self.block.rows()),
            count(self.slices, self.block.slices()),
        ]
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.blocks().map(u64::from).iter().product::<u64>() * u64::from(self.block.bytes())
    }

    /// Where byte `x` of row `y` of slice `z` lies.
    #[inline(always)]
    pub fn offset(&self, x: u32, y: u32, z: u32) -> u64 {
        let ([across, down, _], Block { height_log2, depth_log2 }) = (self.blocks(), self.block);
        let gob_y = y / GOB_ROWS;
        let block_row = (z >> depth_log2).wrapping_mul(down).wrapping_add(gob_y >> height_log2);
        let block = u64::from(block_row) * u64::from(across) + u64::from(x / GOB_WIDTH);
        let gob = (z & (self.block.slices() - 1)) << height_log2 | gob_y & ((1 << height_log2) - 1);
        let within = gob * GOB_BYTES + within_gob(x % GOB_WIDTH, y % GOB_ROWS);
        block << self.block.bytes().trailing_zeros() | u64::from(within)
    }
}

/// A GOB is two halves side by side, each of pairs of rows, each pair of two sectors side by side.
#[inline(always)]
fn within_gob(x: u32, y: u32) -> u32 {
    x / 32 * 256 + y / 2 * 64 + x % 32 / 16 * 32 + y % 2 * 16 + x % 16
}

/// One layer of an image, with all its levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layer {
    /// That of level 0. Smaller levels shrink it.
    pub block: Block,
    /// Of level 0, in texels.
    pub size: [u32; 3],
    pub levels: u32,
    pub element_bytes: u32,
    /// An element is a square of texels with this side: 4 if they are compressed, else 1.
    pub element_side: u32,
}

impl Layer {
    /// The size of a level, in texels.
    #[inline]
    pub fn size_of(&self, level: u32) -> [u32; 3] {
        self.size.map(|length| (length >> level).max(1))
    }

    #[inline]
    pub fn level(&self, level: u32) -> Level {
        let [width, height, slices] = self.size_of(level);
        let rows = height.div_ceil(self.element_side);
        let row_bytes = width.div_ceil(self.element_side) * self.element_bytes;
        Level { block: self.block.shrunk_to(rows, slices), row_bytes, rows, slices }
    }

    /// Where a level starts.
    #[inline]
    pub fn offset_of(&self, level: u32) -> u64 {
        (0..level).map(|earlier| self.level(earlier).bytes()).sum()
    }

    /// The distance from one layer to the next.
    #[inline]
    pub fn stride(&self) -> u64 {
        self.offset_of(self.levels).next_multiple_of(self.level(0).block.bytes().into())
    }
}
