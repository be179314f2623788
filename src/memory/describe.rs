//! Copies and fills, as a profiler shows them.

use super::{Copy, Fill, Kind, Side, find};
use crate::core::ContextCore;
use crate::trace::operation::{Memory, MemoryKind, What};

impl Side {
    fn describe(&self) -> Memory {
        let found = find(self.address);
        let kind = match found.map(|found| found.kind) {
            _ if self.window.is_some() => MemoryKind::Array,
            None => MemoryKind::Pageable,
            Some(kind) if kind.is_managed() => MemoryKind::Managed,
            Some(Kind::Variable) => MemoryKind::Variable,
            Some(kind) if kind.is_on_host() => MemoryKind::Pinned,
            Some(_) => MemoryKind::Device,
        };
        let owner = ContextCore::get(found.map_or(self.array_context, |found| found.context)).ok();
        let device = found.map(|found| found.device).or(owner.as_ref().map(|owner| owner.device));
        Memory {
            kind,
            device: device.map_or(0, |device| device.ordinal as u32),
            context: owner.map_or(0, |owner| owner.id),
        }
    }
}

impl Copy {
    pub fn describe(&self) -> What {
        What::Copy {
            from: self.from.describe(),
            to: self.to.describe(),
            bytes: self.extent.bytes(),
        }
    }
}

impl Fill {
    pub fn describe(&self) -> What {
        What::Fill { to: self.to.describe(), value: self.value, bytes: self.extent.bytes() }
    }
}
