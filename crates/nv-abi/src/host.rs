//! The channel's own methods (class 0xc86f), by byte offset. All but `SET_OBJECT` ignore the subchannel.

/// Methods from here on belong to the subchannel's engine.
pub const FIRST_ENGINE_METHOD: u32 = 0x100;

numbers! {
    SET_OBJECT = 0x00, ILLEGAL = 0x04, NOP = 0x08, NON_STALL_INTERRUPT = 0x20, FB_FLUSH = 0x24,
    MEM_OP_A = 0x28, MEM_OP_B = 0x2c, MEM_OP_C = 0x30, MEM_OP_D = 0x34, SET_REFERENCE = 0x50,
    SEM_ADDR_LO = 0x5c, SEM_ADDR_HI = 0x60, SEM_PAYLOAD_LO = 0x64, SEM_PAYLOAD_HI = 0x68,
    SEM_EXECUTE = 0x6c, WFI = 0x78, YIELD = 0x80,
}

word!(set_object { NVCLASS = 15:0, ENGINE = 20:16 });

word!(sem_execute {
    OPERATION = 2:0 {
        ACQUIRE = 0, RELEASE = 1, ACQ_STRICT_GEQ = 2, ACQ_CIRC_GEQ = 3, ACQ_AND = 4, ACQ_NOR = 5,
        REDUCE = 6,
    },
    /// Lets other channel groups run while an acquire fails.
    ACQUIRE_SWITCH_TSG = 12:12,
    /// Waits for the engine to go idle, and for a system barrier, before a release.
    RELEASE_WFI = 20:20,
    PAYLOAD_64BIT = 24:24,
    /// Writes 16 bytes: the payload, then nanoseconds.
    RELEASE_TIMESTAMP = 25:25,
    REDUCTION = 30:27 { IMIN = 0, IMAX = 1, IXOR = 2, IAND = 3, IOR = 4, IADD = 5, INC = 6, DEC = 7 },
    REDUCTION_UNSIGNED = 31:31,
});

word!(mem_op_c { MEMBAR_TYPE = 2:0 { SYS_MEMBAR = 0, GPU_MEMBAR = 1 } });
word!(mem_op_d { OPERATION = 31:27 { MEMBAR = 5 } });
word!(wfi { SCOPE = 0:0 { CURRENT_SUBCONTEXT = 0, ALL = 1 } });
