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
    /// The offsets that have been looked up.
    known: Mutex<FxHashMap<u64, Vec<Frame>>>,
}

/// The code that was loaded when a kernel was queued. It may be unloaded before that runs.
#[derive(Clone, Default)]
pub struct CodeView(RedBlackTreeMapSync<u64, Arc<Function>>);

#[derive(Default)]
pub struct Code {
    pub view: CodeView,
    /// By the driver's number. `None` for one that has no lines.
    cubins: FxHashMap<u64, Option<Weak<Cubin<'static>>>>,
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
        let copy = || {
            let has_lines = Cubin::parse(cubin).is_ok_and(|parsed| parsed.has_lines());
            has_lines.then(|| Cubin::parse(cubin.to_vec()).ok().map(Arc::new)).flatten()
        };
        let cubin = match self.cubins.get(&binary) {
            Some(None) => None,
            known => known.and_then(|known| known.as_ref()?.upgrade()).or_else(copy),
        };
        self.cubins.insert(binary, cubin.as_ref().map(Arc::downgrade));
        let functions = &mut self.view.0;
        while let Some((&base, old)) = functions.range(..addresses.end).next_back()
            && old.addresses.end > addresses.start
        {
            functions.remove_mut(&base);
        }
        let (symbol, known) = (symbol.into(), Mutex::default());
        functions.insert_mut(
            addresses.start,
            Arc::new(Function { addresses, symbol, cubin, section, known }),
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

    /// The line of an instruction and those that it is inlined into, or else its offset.
    pub fn frames(&self, pc: u64) -> Vec<Frame> {
        let Some(Function { addresses, symbol, cubin, section, known }) = self.function(pc) else {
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
