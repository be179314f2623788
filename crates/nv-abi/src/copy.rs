//! Hopper's copy class (0xc8b5): methods by byte offset, and their fields.

numbers! {
    NOP = 0x100, SET_SEMAPHORE_A = 0x240, SET_SEMAPHORE_B = 0x244, SET_SEMAPHORE_PAYLOAD = 0x248,
    SET_SEMAPHORE_PAYLOAD_UPPER = 0x24c, LAUNCH_DMA = 0x300, OFFSET_IN_UPPER = 0x400,
    OFFSET_IN_LOWER = 0x404, OFFSET_OUT_UPPER = 0x408, OFFSET_OUT_LOWER = 0x40c, PITCH_IN = 0x410,
    PITCH_OUT = 0x414,
    /// In bytes, or in elements when remapping.
    LINE_LENGTH_IN = 0x418,
    LINE_COUNT = 0x41c, SET_REMAP_CONST_A = 0x700, SET_REMAP_CONST_B = 0x704,
    SET_REMAP_COMPONENTS = 0x708, SET_DST_BLOCK_SIZE = 0x70c, SET_DST_WIDTH = 0x710,
    SET_DST_HEIGHT = 0x714, SET_DST_DEPTH = 0x718, SET_DST_LAYER = 0x71c, SET_DST_ORIGIN = 0x720,
    SET_SRC_BLOCK_SIZE = 0x728, SET_SRC_WIDTH = 0x72c, SET_SRC_HEIGHT = 0x730, SET_SRC_DEPTH = 0x734,
    SET_SRC_LAYER = 0x738, SET_SRC_ORIGIN = 0x73c, SRC_ORIGIN_X = 0x744, SRC_ORIGIN_Y = 0x748,
    DST_ORIGIN_X = 0x74c, DST_ORIGIN_Y = 0x750,
}

word!(
    /// A side without `PITCH_LAYOUT` is block-linear. `SEMAPHORE_REDUCTION` is numbered as the host's.
    launch_dma {
        DATA_TRANSFER_TYPE = 1:0 { NO_TRANSFER = 0, PIPELINED = 1, NON_PIPELINED = 2 },
        FLUSH_ENABLE = 2:2,
        SEMAPHORE_TYPE = 4:3 {
            NO_SEMAPHORE = 0, RELEASE_NO_TIMESTAMP = 1, RELEASE_WITH_TIMESTAMP = 2,
            RELEASE_CONDITIONAL_INTR = 3,
        },
        INTERRUPT_TYPE = 6:5 { NO_INTERRUPT = 0, BLOCKING = 1, NON_BLOCKING = 2 },
        SRC_PITCH_LAYOUT = 7:7,
        DST_PITCH_LAYOUT = 8:8,
        MULTI_LINE_ENABLE = 9:9,
        REMAP_ENABLE = 10:10,
        SRC_PHYSICAL = 12:12,
        DST_PHYSICAL = 13:13,
        SEMAPHORE_REDUCTION = 17:14,
        SEMAPHORE_REDUCTION_UNSIGNED = 18:18,
        SEMAPHORE_REDUCTION_ENABLE = 19:19,
        FLUSH_GPU_ONLY = 25:25,
        DISABLE_PLC = 26:26,
        SEMAPHORE_PAYLOAD_64BIT = 27:27,
    }
);

word!(
    /// Each `DST` field says where that component of an element comes from.
    set_remap_components {
        DST_X = 2:0 { SRC_X = 0, SRC_Y = 1, SRC_Z = 2, SRC_W = 3, CONST_A = 4, CONST_B = 5, NO_WRITE = 6 },
        DST_Y = 6:4,
        DST_Z = 10:8,
        DST_W = 14:12,
        COMPONENT_SIZE_MINUS_ONE = 17:16,
        NUM_SRC_COMPONENTS_MINUS_ONE = 21:20,
        NUM_DST_COMPONENTS_MINUS_ONE = 25:24,
    }
);

word!(
    /// A block's size in GOBs (64 bytes by 8 rows), as powers of two.
    set_block_size { WIDTH_LOG2 = 3:0, HEIGHT_LOG2 = 7:4, DEPTH_LOG2 = 11:8, GOB_HEIGHT = 15:12 { FERMI_8 = 1 } }
);

word!(set_origin { X = 15:0, Y = 31:16 });
