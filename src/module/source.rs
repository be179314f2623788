//! From an image to a cubin that can be loaded: choosing, decompressing, compiling and linking.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::LazyLock;

use image::{Cubin, Image, Kind, Payload, Preference};
use jit::Jit;

use crate::device::Device;
use crate::error::{Error, Result};
use crate::settings::switch;

pub static JIT: LazyLock<Jit> = LazyLock::new(Jit::from_environment);

/// The environment's say in loading.
pub struct Loading {
    pub is_eager: bool,
    forces_ptx: bool,
    forbids_ptx: bool,
}

pub static LOADING: LazyLock<Loading> = LazyLock::new(|| Loading {
    is_eager: std::env::var("CUDA_MODULE_LOADING")
        .is_ok_and(|mode| mode.eq_ignore_ascii_case("eager")),
    forces_ptx: switch("CUDA_FORCE_PTX_JIT"),
    forbids_ptx: switch("CUDA_DISABLE_PTX_JIT"),
});

/// A device's compute capability as compilers write it: 90 for 9.0.
pub fn sm_of(device: &Device) -> u32 {
    let (major, minor) = device.gpu.generation().limits().compute_capability;
    10 * major + minor
}

/// Why code cannot be loaded. The cause goes to the caller's log buffer, or else to the user.
#[derive(Clone, Debug)]
pub struct Failure {
    pub error: Error,
    pub cause: String,
}

impl From<image::Error> for Failure {
    fn from(cause: image::Error) -> Self {
        let error = match cause {
            image::Error::NoCode { .. } => Error::NoBinaryForGpu,
            _ => Error::InvalidImage,
        };
        Self { error, cause: cause.to_string() }
    }
}

impl From<jit::Error> for Failure {
    fn from(cause: jit::Error) -> Self {
        let error = match cause {
            jit::Error::Image(cause) => return cause.into(),
            jit::Error::NoCompiler | jit::Error::NoLinker => Error::JitCompilerNotFound,
            jit::Error::InvalidPtx(_) => Error::InvalidPtx,
            jit::Error::PtxTooNew(_) => Error::UnsupportedPtxVersion,
            jit::Error::InvalidInput(_) => Error::InvalidImage,
            jit::Error::Link(_) => Error::InvalidSource,
            jit::Error::Tool(_) => Error::OperatingSystem,
        };
        Self { error, cause: cause.to_string() }
    }
}

impl From<Failure> for Error {
    fn from(Failure { error, cause }: Failure) -> Self {
        match error {
            // Libraries try images meant for other GPUs as a matter of course.
            Self::NoBinaryForGpu => error.because(cause),
            _ => error.report(cause),
        }
    }
}

impl From<image::Error> for Error {
    fn from(cause: image::Error) -> Self {
        Failure::from(cause).into()
    }
}

/// What the caller asks of a load.
#[derive(Clone)]
pub struct Request {
    pub options: jit::Options,
    pub preference: Preference,
}

impl Request {
    pub fn new(device: &Device) -> Self {
        Self { options: jit::Options::new(sm_of(device)), preference: Preference::Cubin }
    }
}

/// The part of an image that suits the GPU.
pub struct Source<'a> {
    payloads: Vec<Payload<'a>>,
    options: jit::Options,
}

impl<'a> Source<'a> {
    pub fn choose(image: &Image<'a>, request: &Request) -> Result<Self, Failure> {
        let preference = if LOADING.forces_ptx { Preference::PtxOnly } else { request.preference };
        Ok(Self {
            payloads: image.select(request.options.sm, preference)?,
            options: request.options.clone(),
        })
    }

    /// Copies what was chosen, so that the image may go away.
    pub fn into_owned(self) -> Source<'static> {
        Source {
            payloads: self.payloads.into_iter().map(Payload::into_owned).collect(),
            options: self.options,
        }
    }
}

impl Source<'static> {
    /// Gives a linked cubin, and the compiler's remarks.
    pub(super) fn build(self) -> Result<(Cubin<'static>, String), Failure> {
        let Self { mut payloads, mut options } = self;
        if LOADING.forbids_ptx && payloads.iter().any(|payload| payload.kind == Kind::Ptx) {
            let cause = "the code is PTX, and CUDA_DISABLE_PTX_JIT is set".into();
            return Err(Failure { error: Error::JitCompilationDisabled, cause });
        }
        options.recorded =
            payloads.first().map(|first| first.compiler_options.clone()).unwrap_or_default();
        let output = match payloads.first().map(|first| first.kind).filter(|_| payloads.len() == 1)
        {
            Some(Kind::Cubin) => match Cubin::parse(payloads.remove(0).unpack()?)? {
                cubin if cubin.is_linked() => {
                    image::cubin::check_target(cubin.bytes(), options.sm)?;
                    return Ok((cubin, String::new()));
                }
                cubin => link(options, [Ok((Kind::Cubin, cubin.bytes().into()))])?,
            },
            Some(Kind::Ptx) => JIT.compile(&payloads.remove(0).unpack()?, &options)?,
            None => {
                link(options, payloads.into_iter().map(|unit| Ok((unit.kind, unit.unpack()?))))?
            }
        };
        Ok((Cubin::parse(output.cubin)?, output.log))
    }
}

fn link<'a>(
    options: jit::Options,
    units: impl IntoIterator<Item = image::Result<(Kind, Cow<'a, [u8]>)>>,
) -> jit::Result<jit::Output> {
    let mut linker = JIT.linker(options);
    for (index, unit) in units.into_iter().enumerate() {
        let (kind, bytes) = unit?;
        linker.add(kind.into(), &bytes, &format!("unit {index}"))?;
    }
    linker.complete()
}

/// Reads an image or a linker's input.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    const LIMIT: u64 = image::limits::IMAGE_BYTES;
    let unreadable =
        |cause| Error::FileNotFound.because(format_args!("cannot read {path:?}: {cause}"));
    let file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.file_type().is_char_device() || metadata.len() > LIMIT {
        return Err(Error::InvalidImage
            .report(format_args!("{path:?} is not a file of at most {LIMIT} bytes")));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(LIMIT + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
