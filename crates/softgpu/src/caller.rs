//! The memory that an ioctl's parameters point to.

use nv_abi::Status;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::refusal::{Answer, ensure};

/// Permission to follow the pointers of the request being served.
#[derive(Clone, Copy)]
pub struct Caller(());

impl Caller {
    /// # Safety
    ///
    /// Each pointer in the request must be null, or valid for what the module's interface says.
    pub unsafe fn new() -> Self {
        Self(())
    }

    pub fn read_into(self, address: u64, bytes: &mut [u8]) -> Answer {
        ensure(address != 0, Status::INVALID_ARGUMENT, "a required pointer is null")?;
        // SAFETY: the address came from the request, for which `new`'s caller vouches.
        unsafe { bytes.as_mut_ptr().copy_from(address as *const u8, bytes.len()) };
        Ok(())
    }

    pub fn read<T: FromBytes + IntoBytes>(self, address: u64) -> Answer<T> {
        let mut value = T::new_zeroed();
        self.read_into(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub fn write<T: IntoBytes + Immutable + ?Sized>(self, address: u64, value: &T) -> Answer {
        ensure(address != 0, Status::INVALID_ARGUMENT, "a required pointer is null")?;
        let bytes = value.as_bytes();
        // SAFETY: as in `read_into`.
        unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

/// Lets `handler` read and change `bytes` as a `T`. The caller has checked the size.
pub fn with<T: FromBytes + IntoBytes + Immutable>(
    bytes: &mut [u8],
    handler: impl FnOnce(&mut T) -> Answer,
) -> Answer {
    let mut params = T::read_from_bytes(bytes).expect("the size was checked against this layout");
    let answer = handler(&mut params);
    bytes.copy_from_slice(params.as_bytes());
    answer
}

/// Puts `text` and its terminator at the start of a field, cut short if need be.
pub fn put_text(field: &mut [u8], text: &str) {
    let length = text.len().min(field.len() - 1);
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
    field[length] = 0;
}
