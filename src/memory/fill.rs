//! Fills of one or two dimensions.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use device_rt::transfer::Transfer;

use super::{Extent, Side, transfer};
use crate::core::ContextCore;
use crate::error::{Error, Result, ensure};
use crate::hw::Access;
use crate::stream::{Stream, Work};
use crate::trace::{Interest, operation};

/// A row up to this size goes in the pushbuffer, which the next kernel follows without a wait.
const MAX_UPLOAD: usize = 4096;

/// A fill of a sound shape. It may run only after `check` has accepted its memory.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    pub(super) to: Side,
    pub(super) extent: Extent,
    pub(super) value: u32,
    /// The element, repeated to fill a word.
    pattern: u32,
    may_upload: bool,
    /// Whether a synchronous call has to wait for the fill.
    pub is_visible: bool,
}

impl fmt::Display for Fill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {:#x} at {:#x}", self.extent, self.pattern, self.to.address)
    }
}

impl Fill {
    /// `height` rows of `width` elements of 1, 2 or 4 bytes. `None` if there is nothing to fill.
    pub fn new(
        address: u64,
        pitch: u64,
        value: u32,
        element_bytes: u32,
        width: u64,
        height: u64,
    ) -> Result<Option<Self>> {
        let element = u64::from(element_bytes);
        let extent = Extent {
            width: width.checked_mul(element).ok_or(Error::InvalidValue)?,
            height,
            depth: 1,
        };
        if extent.is_empty() {
            return Ok(None);
        }
        let to = Side { pitch: if height > 1 { pitch } else { 0 }, ..Side::device(address) };
        let is_aligned = address.is_multiple_of(element) && to.pitch.is_multiple_of(element);
        ensure!(is_aligned && (height == 1 || extent.width <= pitch), Error::InvalidValue);
        let bytes = value.to_le_bytes();
        let pattern = u32::from_le_bytes(std::array::from_fn(|n| bytes[n % element as usize]));
        // Rows that touch are filled as one.
        let extent = match extent.width.checked_mul(height) {
            Some(bytes) if extent.width == pitch => Extent::linear(bytes),
            _ => extent,
        };
        Ok(Some(Self { to, extent, value, pattern, may_upload: false, is_visible: true }))
    }

    /// Fails unless the context's GPU may write all of the memory. A captured fill is checked only
    /// when its graph is instantiated: cuDNN captures fills of made-up addresses.
    pub fn check(self, context: &ContextCore) -> Result<Self> {
        let found = self.to.locate(&self.extent, Access::ReadWrite)?.ok_or(Error::InvalidValue)?;
        found.owner().check(context, Access::ReadWrite)?;
        // Uploads go only to the GPU's own memory. UVM serves no fault of the front end.
        let may_upload = !found.kind.is_on_host()
            && !found.kind.is_managed()
            && found.device == context.device
            && self.extent.height == 1
            && self.extent.width <= MAX_UPLOAD as u64;
        Ok(Self { may_upload, is_visible: found.is_watched(), ..self })
    }

    /// The fill as a kernel.
    #[inline]
    pub fn transfer(&self) -> Transfer {
        Transfer::fill(self.to.for_kernel(&self.extent), self.pattern, self.extent.into())
    }

    pub fn run(&self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        let _operation =
            operation::begin(Interest::FILLS, || context.describe(stream, self.describe()));
        self.tell(stream)?;
        if !self.may_upload {
            return transfer::run(context, &self.transfer(), stream);
        }
        let data = [self.pattern.to_le_bytes(); MAX_UPLOAD / 4];
        let data = Cow::Borrowed(&data.as_flattened()[..self.extent.width as usize]);
        stream.push(&Work::Upload { address: self.to.address, data }).map(drop)
    }
}
