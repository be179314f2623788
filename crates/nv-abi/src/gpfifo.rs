//! Submission: ring entries, method headers, and the words through which a channel is driven.

/// Pushbuffers (without an extended base), QMDs and rings lie below this address.
pub const LOW_ADDRESS_LIMIT: u64 = 1 << 40;

/// A channel's control block. Offsets in bytes.
pub mod userd {
    /// Also its alignment.
    pub const SIZE: usize = 0x200;
    pub const GP_GET: usize = 0x88;
    pub const GP_PUT: usize = 0x8c;
}

/// The usermode register page. Offsets in bytes.
pub mod usermode {
    pub const SIZE: usize = 0x1_0000;
    pub const TIME_0: usize = 0x80;
    pub const TIME_1: usize = 0x84;
    /// Takes a channel's work submit token.
    pub const DOORBELL: usize = 0x90;
}

pub mod subchannel {
    pub const COMPUTE: u32 = 1;
    pub const COPY: u32 = 4;
    /// This one and those above trap to software.
    pub const FIRST_SOFTWARE: u32 = 5;
}

word!(
    /// The low word of a ring entry.
    entry0 { FETCH_CONDITIONAL = 0:0, GET = 31:2, EXTENDED_BASE = 24:8 }
);

word!(
    /// The high word of a ring entry. With `LENGTH` 0, `GET_HI` is an opcode.
    entry1 {
        GET_HI = 7:0 { NOP = 0, ILLEGAL = 1, SET_PB_SEGMENT_EXTENDED_BASE = 4 },
        LEVEL_SUBROUTINE = 9:9,
        LENGTH = 30:10,
        SYNC_WAIT = 31:31,
    }
);

/// One 8-byte entry of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Entry(pub u64);

impl Entry {
    pub const MAX_WORDS: u32 = entry1::LENGTH.get(u32::MAX);

    /// `words` words of pushbuffer at `address`, at the subroutine level as NVIDIA's driver sends them.
    #[inline]
    pub const fn segment(address: u64, words: u32) -> Self {
        let high = entry1::LENGTH.of(words) | entry1::LEVEL_SUBROUTINE.mask();
        Self(address & (LOW_ADDRESS_LIMIT - 4) | (high as u64) << 32)
    }

    /// Supplies the address bits from 40 up for the entries that follow.
    pub const fn extended_base(address: u64) -> Self {
        let low = entry0::EXTENDED_BASE.of((address / LOW_ADDRESS_LIMIT) as u32);
        Self((entry1::SET_PB_SEGMENT_EXTENDED_BASE as u64) << 32 | low as u64)
    }

    /// The low 40 bits of the segment's address.
    pub const fn address(self) -> u64 {
        self.0 & (LOW_ADDRESS_LIMIT - 4)
    }

    /// The segment's length; 0 for a control entry.
    pub const fn words(self) -> u32 {
        entry1::LENGTH.get((self.0 >> 32) as u32)
    }

    /// What a control entry does.
    pub const fn opcode(self) -> u32 {
        entry1::GET_HI.get((self.0 >> 32) as u32)
    }

    /// The address that an extended-base entry supplies.
    pub const fn base(self) -> u64 {
        entry0::EXTENDED_BASE.get(self.0 as u32) as u64 * LOW_ADDRESS_LIMIT
    }
}

word!(
    /// A method header. `ADDRESS` is the method's offset in words; an immediate keeps its data in `COUNT`.
    header {
        ADDRESS = 11:0,
        SUBCHANNEL = 15:13,
        COUNT = 28:16,
        SEC_OP = 31:29 {
            INC_METHOD = 1, NON_INC_METHOD = 3, IMMD_DATA_METHOD = 4, ONE_INC = 5, END_PB_SEGMENT = 7,
        },
    }
);

/// The most data words after one header, and the largest immediate.
pub const MAX_COUNT: u32 = header::COUNT.get(u32::MAX);

#[inline]
const fn method_header(operation: u32, subchannel: u32, method: u32, count: u32) -> u32 {
    debug_assert!(count <= MAX_COUNT);
    header::SEC_OP.of(operation)
        | header::COUNT.of(count)
        | header::SUBCHANNEL.of(subchannel)
        | header::ADDRESS.of(method / 4)
}

/// The next `count` words go to `method` and the methods after it.
#[inline]
pub const fn incrementing(subchannel: u32, method: u32, count: u32) -> u32 {
    method_header(header::INC_METHOD, subchannel, method, count)
}

/// The next `count` words all go to `method`.
#[inline]
pub const fn non_incrementing(subchannel: u32, method: u32, count: u32) -> u32 {
    method_header(header::NON_INC_METHOD, subchannel, method, count)
}

/// The next word goes to `method`, and the other `count - 1` to the method after it.
#[inline]
pub const fn increment_once(subchannel: u32, method: u32, count: u32) -> u32 {
    method_header(header::ONE_INC, subchannel, method, count)
}

/// A method and its 13 bits of data in one word.
#[inline]
pub const fn immediate(subchannel: u32, method: u32, data: u32) -> u32 {
    method_header(header::IMMD_DATA_METHOD, subchannel, method, data)
}
