//! Tells the kinds of image apart, and finds the length of one that is known only by its address.

use zerocopy::FromBytes;

use crate::error::within;
use crate::payload::until_nul;
use crate::{Error, Fatbin, Kind, Payload, Preference, Result, cubin, fatbin, limits, ptx};

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

/// What nvcc puts in a host program to point at its fat binary.
#[derive(FromBytes)]
#[repr(C)]
struct Wrapper {
    _magic: [u8; 4],
    version: u32,
    fatbin: usize,
    /// In a device-linked program, a null-terminated array of its units' fat binaries.
    units: usize,
}

const WRAPPER_PLAIN: u32 = 1;
const WRAPPER_DEVICE_LINKED: u32 = 2;

/// The memory of the program that passed an image by address.
pub trait Memory<'a> {
    /// The `length` bytes at `address`, unless they are known not to be there.
    fn bytes(&self, address: usize, length: usize) -> Option<&'a [u8]>;
    /// The bytes from `address` up to the first zero.
    fn text(&self, address: usize) -> &'a [u8];
}

/// An image of known kind and length.
#[derive(Clone, Debug)]
pub enum Image<'a> {
    Ptx(&'a [u8]),
    Cubin(&'a [u8]),
    Fatbin(Fatbin<'a>),
    /// The result of a device link, and the units that went into it. When the result has no code
    /// for a GPU, the units may still have PTX, and can be linked again.
    DeviceLinked {
        linked: Fatbin<'a>,
        units: Vec<Fatbin<'a>>,
    },
}

impl<'a> Image<'a> {
    /// Recognises the contents of a file.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        within(limits::IMAGE_BYTES, "bytes", bytes.len() as u64)?;
        if bytes.starts_with(&fatbin::MAGIC) {
            Fatbin::parse(bytes).map(Self::Fatbin)
        } else if bytes.starts_with(&cubin::MAGIC) {
            let length = cubin::extent(|length| bytes.get(..length))?;
            Ok(Self::Cubin(&bytes[..length]))
        } else {
            ptx::check(bytes).map(|()| Self::Ptx(until_nul(bytes)))
        }
    }

    /// Recognises the image at `address`, reading only as far as its own headers say it goes.
    pub fn at(memory: &impl Memory<'a>, address: usize) -> Result<Self> {
        // No magic number holds a zero byte, so this stays within even the shortest text.
        let text = memory.text(address);
        if text.starts_with(&WRAPPER_MAGIC) {
            Self::wrapped(memory, address)
        } else if text.starts_with(&fatbin::MAGIC) {
            fatbin_at(memory, address).map(Self::Fatbin)
        } else if text.starts_with(&cubin::MAGIC) {
            let length = cubin::extent(|length| memory.bytes(address, length))?;
            memory.bytes(address, length).map(Self::Cubin).ok_or(Error::Truncated("the cubin"))
        } else {
            Self::from_bytes(text)
        }
    }

    fn wrapped(memory: &impl Memory<'a>, address: usize) -> Result<Self> {
        let wrapper: Wrapper = read(memory, address)?;
        let linked = fatbin_at(memory, wrapper.fatbin)?;
        match wrapper.version {
            WRAPPER_DEVICE_LINKED if wrapper.units != 0 => {
                let mut units = Vec::new();
                loop {
                    let index = within(limits::UNITS, "translation units", units.len() as u64)?;
                    match read(memory, wrapper.units.saturating_add(index * size_of::<usize>()))? {
                        0 => return Ok(Self::DeviceLinked { linked, units }),
                        unit => units.push(fatbin_at(memory, unit)?),
                    }
                }
            }
            WRAPPER_PLAIN | WRAPPER_DEVICE_LINKED => Ok(Self::Fatbin(linked)),
            other => Err(Error::Unsupported(format!("fat binary wrapper version {other}"))),
        }
    }

    /// The code for a GPU of compute capability `sm` (90 for 9.0). Several payloads are units that
    /// have yet to be linked.
    pub fn select(&self, sm: u32, preference: Preference) -> Result<Vec<Payload<'a>>> {
        match self {
            Self::Ptx(text) => Ok(vec![Payload::plain(Kind::Ptx, text)]),
            Self::Cubin(bytes) => {
                cubin::check_target(bytes, sm).map(|()| vec![Payload::plain(Kind::Cubin, bytes)])
            }
            Self::Fatbin(fatbin) => Ok(vec![fatbin.select(sm, preference)?]),
            Self::DeviceLinked { linked, units } => match linked.select(sm, preference) {
                Err(Error::NoCode { .. }) if !units.is_empty() => {
                    units.iter().map(|unit| unit.select(sm, preference)).collect()
                }
                chosen => Ok(vec![chosen?]),
            },
        }
    }
}

fn read<'a, T: FromBytes>(memory: &impl Memory<'a>, address: usize) -> Result<T> {
    let bytes = memory.bytes(address, size_of::<T>());
    let value = bytes.and_then(|bytes| T::read_from_bytes(bytes).ok());
    value.ok_or(Error::Truncated("the fat binary's wrapper"))
}

fn fatbin_at<'a>(memory: &impl Memory<'a>, address: usize) -> Result<Fatbin<'a>> {
    let prefix = |length| memory.bytes(address, length).ok_or(Error::Truncated("the fat binary"));
    let (length, _) = fatbin::extent(prefix(fatbin::HEADER_BYTES)?)?;
    Fatbin::parse(prefix(length)?)
}
