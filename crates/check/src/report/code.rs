//! The names and source lines of device code.

use std::ops::Range;
use std::sync::{Arc, Weak};

use check_log::Frame;
use image::Cubin;
use parking_lot::Mutex;
use rpds::RedBlackTreeMapSync;
use rustc_hash::FxHashMap;

/// A loaded section of a cubin.
struct Function {
    addresses: Range<u64>,
    symbol: String,
    /// `None` unless it has a line table.
    cubin: Option<Arc<Cubin<'static>>>,
    section: u32,
    is_assembled: bool,
    /// The offsets that have been looked up.
    known: Mutex<FxHashMap<u64, Vec<Frame>>>,
}

/// The code that was loaded when a kernel was queued. It may be unloaded before that runs.
#[derive(Clone, Default)]
pub struct CodeView(RedBlackTreeMapSync<u64, Arc<Function>>);

/// What is known of a cubin.
#[derive(Default)]
struct Binary {
    is_assembled: bool,
    has_lines: bool,
    /// Only one with lines is copied. The copy lasts as long as one of its functions.
    copy: Weak<Cubin<'static>>,
}

#[derive(Default)]
pub struct Code {
    pub view: CodeView,
    /// By the driver's number.
    binaries: FxHashMap<u64, Binary>,
}

impl Code {
    pub fn add(
        &mut self,
        addresses: Range<u64>,
        symbol: &str,
        binary: u64,
        cubin: &[u8],
        section: u32,
    ) {
        let describe = |parsed: Cubin| Binary {
            is_assembled: parsed.is_assembled(),
            has_lines: parsed.has_lines(),
            copy: Weak::new(),
        };
        let read = || Cubin::parse(cubin).map(describe).unwrap_or_default();
        let &mut Binary { is_assembled, has_lines, ref mut copy } =
            self.binaries.entry(binary).or_insert_with(read);
        let new_copy = || has_lines.then(|| Cubin::parse(cubin.to_vec()).ok().map(Arc::new))?;
        let cubin = copy.upgrade().or_else(new_copy).inspect(|it| *copy = Arc::downgrade(it));
        let functions = &mut self.view.0;
        while let Some((&base, old)) = functions.range(..addresses.end).next_back()
            && old.addresses.end > addresses.start
        {
            functions.remove_mut(&base);
        }
        let (symbol, known) = (symbol.into(), Mutex::default());
        functions.insert_mut(
            addresses.start,
            Arc::new(Function { addresses, symbol, cubin, section, is_assembled, known }),
        );
    }
}

impl CodeView {
    fn function(&self, pc: u64) -> Option<&Function> {
        let (_, function) = self.0.range(..=pc).next_back()?;
        function.addresses.contains(&pc).then_some(function)
    }

    pub fn symbol(&self, pc: u64) -> &str {
        self.function(pc).map_or("?", |function| &function.symbol)
    }

    /// As [`Cubin::is_assembled`].
    pub fn is_assembled(&self, pc: u64) -> bool {
        self.function(pc).is_some_and(|function| function.is_assembled)
    }

    /// The line of an instruction and those that it is inlined into, or else its offset.
    pub fn frames(&self, pc: u64) -> Vec<Frame> {
        let Some(Function { addresses, symbol, cubin, section, known, .. }) = self.function(pc)
        else {
            return Vec::new();
        };
        let offset = pc - addresses.start;
        let look_up = || {
            let lines = cubin.iter().flat_map(|cubin| {
                let section = cubin.sections().nth(*section as usize);
                section.into_iter().flat_map(|(id, _)| cubin.source_lines(id, offset))
            });
            let mut frames = Vec::from_iter(lines.map(|found| Frame {
                function: None,
                file: Some(found.file.to_string_lossy().into_owned()),
                line: Some(found.line),
            }));
            if frames.is_empty() {
                let function = Some(format!("{}+{offset:#x}", image::demangle(symbol)));
                frames.push(Frame { function, ..Frame::default() });
            }
            frames
        };
        known.lock().entry(offset).or_insert_with(look_up).clone()
    }
}
