//! `CUlimit`. Memory for one is taken only when a kernel first needs it.

use std::sync::atomic::{AtomicU64, Ordering};

use cuda_abi::*;

use super::ContextCore;
use crate::error::{Error, Result, ensure};
use crate::stream::Work;
use crate::{KIB, MIB};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Limit {
    StackBytes = CU_LIMIT_STACK_SIZE,
    PrintfBytes = CU_LIMIT_PRINTF_FIFO_SIZE,
    HeapBytes = CU_LIMIT_MALLOC_HEAP_SIZE,
    DeviceSyncDepth = CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH,
    DevicePendingLaunches = CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT,
    L2FetchBytes = CU_LIMIT_MAX_L2_FETCH_GRANULARITY,
    PersistingL2Bytes = CU_LIMIT_PERSISTING_L2_CACHE_SIZE,
    SharedBytes = CU_LIMIT_SHMEM_SIZE,
    SharesWithGraphics = CU_LIMIT_CIG_ENABLED,
    GraphicsSharedFallback = CU_LIMIT_CIG_SHMEM_FALLBACK_ENABLED,
}

/// Each limit in the order of its number, with the value that it starts from.
const DEFAULTS: [(Limit, u64); 10] = [
    (Limit::StackBytes, KIB),
    (Limit::PrintfBytes, 8448 * KIB),
    (Limit::HeapBytes, 8 * MIB),
    (Limit::DeviceSyncDepth, 0),
    (Limit::DevicePendingLaunches, 2048),
    (Limit::L2FetchBytes, 64),
    (Limit::PersistingL2Bytes, 0),
    (Limit::SharedBytes, 0),
    (Limit::SharesWithGraphics, 0),
    (Limit::GraphicsSharedFallback, 0),
];

impl Limit {
    pub fn from_number(number: u32, context: &ContextCore) -> Result<Self> {
        let can_persist = context.device.gpu.chip.limits.persisting_ways > 0;
        match DEFAULTS.get(number as usize).ok_or(Error::InvalidValue)?.0 {
            Self::DeviceSyncDepth | Self::GraphicsSharedFallback => Err(Error::UnsupportedLimit),
            Self::PersistingL2Bytes if !can_persist => Err(Error::UnsupportedLimit),
            limit => Ok(limit),
        }
    }
}

pub(super) struct Limits([AtomicU64; DEFAULTS.len()]);

impl Default for Limits {
    fn default() -> Self {
        Self(DEFAULTS.map(|(_, value)| value.into()))
    }
}

impl ContextCore {
    #[inline]
    pub fn limit(&self, limit: Limit) -> u64 {
        match limit {
            Limit::SharedBytes => {
                self.device.gpu.generation().limits().shared_bytes_per_block_opt_in.into()
            }
            _ => self.limits.0[limit as usize].load(Ordering::Relaxed),
        }
    }

    /// `is_fixed` says that memory has been taken for the present value.
    pub fn set_limit(&self, limit: Limit, value: u64, is_fixed: bool) -> Result<()> {
        let at_most = |max: u64| if value <= max { Ok(value) } else { Err(Error::InvalidValue) };
        let gpu = self.device.gpu;
        let value = match limit {
            Limit::StackBytes => {
                at_most(gpu.generation().limits().stack_bytes().into())?.next_multiple_of(16)
            }
            Limit::PrintfBytes => at_most(gpu.properties()?.memory_bytes)?.max(512 * KIB),
            Limit::HeapBytes => at_most(gpu.properties()?.memory_bytes)?.max(4 * MIB),
            Limit::L2FetchBytes => at_most(128)?,
            Limit::PersistingL2Bytes => self.set_aside(value)?,
            Limit::DevicePendingLaunches => value,
            _ => return Err(Error::NotPermitted),
        };
        if is_fixed && value != self.limit(limit) {
            return Err(Error::InvalidValue
                .because("a kernel that depends on that limit has been launched"));
        }
        if limit == Limit::StackBytes {
            self.admit_stack_limit(value as u32)?;
        }
        self.limits.0[limit as usize].store(value, Ordering::Relaxed);
        Ok(())
    }

    /// Sets whole ways of the L2 cache aside for persisting lines, and returns their bytes.
    fn set_aside(&self, bytes: u64) -> Result<u64> {
        let gpu = self.device.gpu;
        let way_bytes = u64::from(gpu.properties()?.l2_way_bytes());
        let ways = bytes.div_ceil(way_bytes);
        ensure!(ways <= gpu.chip.limits.persisting_ways.into(), Error::InvalidValue);
        self.setup.push(&Work::SetAside(ways as u32))?;
        Ok(ways * way_bytes)
    }
}
