//! Links several inputs into one cubin.
//!
//! A bad input is reported when it is added, so the tool is normally fed as inputs arrive. The
//! cache remembers each accepted sequence of inputs as well as the result, so a link that has been
//! done before never starts the tool.

use image::{Cubin, Image, Kind, Preference};

use crate::cache::Key;
use crate::{Backend, Error, Jit, Options, Output, Result};

/// What an input to the linker holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    Cubin,
    Ptx,
    Fatbin,
    /// A host object file with device code inside.
    Object,
    /// An archive of host object files.
    Library,
}

impl From<Kind> for InputKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Cubin => Self::Cubin,
            Kind::Ptx => Self::Ptx,
        }
    }
}

pub(crate) struct Input {
    pub kind: InputKind,
    pub bytes: Vec<u8>,
    pub name: String,
}

/// One link in progress in a tool.
pub(crate) trait Session: Send {
    fn add(&mut self, input: &Input) -> Result<()>;
    fn finish(&mut self) -> Result<Output>;
}

/// A link in progress. A refused input is left out, and the link can go on without it.
pub struct Linker<'a> {
    jit: &'a Jit,
    options: Options,
    inputs: Vec<Input>,
    /// Covers the tool, the options and `inputs`.
    key: Option<Key>,
    /// A running tool, and how many of the inputs it has.
    session: Option<(Box<dyn Session + 'a>, usize)>,
}

impl<'a> Linker<'a> {
    pub(crate) fn new(jit: &'a Jit, options: Options) -> Self {
        Self { jit, options, inputs: Vec::new(), key: None, session: None }
    }

    /// Adds the contents of a file. `name` is used in messages.
    pub fn add(&mut self, kind: InputKind, bytes: &[u8], name: &str) -> Result<()> {
        let (kind, bytes) = self.unpack(kind, bytes)?;
        let input = Input { kind, bytes, name: name.to_owned() };
        let Some(backend) = self.backend() else {
            self.inputs.push(input);
            return Ok(());
        };
        let key = self.key.clone().unwrap_or_else(|| Key::new(backend.file(), &self.options));
        let key = key.with(&format!("{kind:?}"), &input.bytes);
        self.inputs.push(input);
        let accepted = self.jit.cache.get_or_make(&key, || {
            self.session = Some((self.fed_session(backend)?, self.inputs.len()));
            Ok(Output::default())
        });
        match accepted {
            Ok(_) => self.key = Some(key),
            Err(_) => drop(self.inputs.pop()),
        }
        accepted.map(drop)
    }

    /// Links what has been added.
    pub fn complete(&mut self) -> Result<Output> {
        match (self.backend(), self.key.clone(), &self.inputs[..]) {
            (_, _, []) => {
                self.jit.compile(b".version 7.8 .target sm_75 .address_size 64", &self.options)
            }
            (Some(backend), Some(key), _) => {
                let key = key.with("linked", &[]);
                self.jit.cache.get_or_make(&key, || self.fed_session(backend)?.finish())
            }
            // Programs often use the linker only to compile, which needs no linker.
            (_, _, [Input { kind: InputKind::Ptx, bytes, .. }]) => {
                self.jit.compile(bytes, &self.options)
            }
            _ => Err(Error::NoLinker),
        }
    }

    fn backend(&self) -> Option<&'a dyn Backend> {
        self.jit.backends().rfind(|backend| backend.can_link())
    }

    /// Takes the running tool, or starts one, and gives it the inputs that it lacks.
    fn fed_session(&mut self, backend: &'a dyn Backend) -> Result<Box<dyn Session + 'a>> {
        let (mut session, fed) = match self.session.take() {
            Some(running) => running,
            None => (backend.start_link(&self.options)?, 0),
        };
        self.inputs[fed..].iter().try_for_each(|input| session.add(input))?;
        Ok(session)
    }

    /// Checks an input, and reduces a fat binary to the entry for our GPU.
    fn unpack(&self, kind: InputKind, bytes: &[u8]) -> Result<(InputKind, Vec<u8>)> {
        let magic: &[u8] = match kind {
            InputKind::Object => b"\x7fELF",
            InputKind::Library => b"!<arch>\n",
            InputKind::Cubin | InputKind::Ptx | InputKind::Fatbin => {
                return self.relocatable_code(&Image::from_bytes(bytes)?);
            }
        };
        if !bytes.starts_with(magic) {
            return Err(Error::InvalidInput(format!(
                "the input is not of the stated kind, {kind:?}"
            )));
        }
        Ok((kind, bytes.to_vec()))
    }

    /// Takes a relocatable cubin from `image` if it has one, and otherwise PTX.
    fn relocatable_code(&self, image: &Image) -> Result<(InputKind, Vec<u8>)> {
        for preference in [Preference::Cubin, Preference::Ptx] {
            for payload in image.select(self.options.sm, preference)? {
                let (kind, bytes) = (payload.kind, payload.unpack()?);
                if kind == Kind::Ptx || !Cubin::parse(&*bytes)?.is_linked() {
                    return Ok((kind.into(), bytes.into_owned()));
                }
            }
        }
        let held = "only code that is already linked, as it was built without -rdc".into();
        Err(image::Error::NoCode { wanted: self.options.sm, held }.into())
    }
}
