//! Source lines, from the DWARF line table of code built with `-lineinfo` or `-G`.

use std::path::PathBuf;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, LineInstruction,
    LineProgramHeader, LineRow, LittleEndian, Reader,
};
use object::LittleEndian as LE;
use object::read::elf::FileHeader;

use super::{Cubin, SectionId, header};

/// NVIDIA's addition to DWARF. It gives the number of the sequence's row at which the following rows
/// were inlined, or 0.
const INLINED_AT: DwLne = DwLne(0x90);
/// The table is read as if each section lay at its number times this.
const SECTION_SPACING: u64 = 1 << 32;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: PathBuf,
    pub line: u32,
}

/// A row of the table, and the row at which it was inlined.
type Row = (LineRow, Option<usize>);

impl Cubin<'_> {
    pub fn has_lines(&self) -> bool {
        self.line_table().is_some()
    }

    /// The line of an instruction, and then those of the calls that it was inlined into. A missing or
    /// damaged table gives none.
    pub fn source_lines(&self, code: SectionId, offset: u64) -> Vec<SourceLine> {
        let place = |section: SectionId| u64::from(section.0) * SECTION_SPACING;
        let locate = |referent: super::Referent| match referent {
            super::Referent::Section(section) => Some(place(section)),
            _ => Some(0),
        };
        let table = self.line_table().and_then(|table| self.relocated(table, locate).ok());
        table.and_then(|table| search(&table, place(code) + offset).ok()).unwrap_or_default()
    }

    fn line_table(&self) -> Option<SectionId> {
        let sections = header::parse(&self.bytes).ok()?.sections(LE, &*self.bytes).ok()?;
        let (index, _) = sections.section_by_name(LE, b".debug_line")?;
        Some(SectionId(index.0 as u32))
    }
}

fn search(table: &[u8], address: u64) -> gimli::Result<Vec<SourceLine>> {
    let (units, mut next) = (DebugLine::new(table, LittleEndian), 0);
    while next < table.len() {
        let mut program =
            units.program(DebugLineOffset(next), size_of::<u64>() as u8, None, None)?;
        let header = program.header().clone();
        next += header.unit_length() + usize::from(header.format().initial_length_size());
        let (mut instructions, mut state) = (header.instructions(), LineRow::new(&header));
        let (mut rows, mut inlined_at) = (Vec::<Row>::new(), None);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(INLINED_AT, mut operands) = instruction {
                // Only an earlier row will do, so a chain of callers ends.
                let row = (operands.read_uleb128()? as usize).checked_sub(1);
                inlined_at = row.filter(|&row| row < rows.len());
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            let covers = |(row, _): &Row| (row.address()..state.address()).contains(&address);
            if rows.last().is_some_and(covers) {
                let chain = std::iter::successors(rows.last(), |row| Some(&rows[row.1?]));
                return Ok(chain.filter_map(|(row, _)| source_line(&header, row)).collect());
            }
            if state.end_sequence() {
                (rows, inlined_at) = (Vec::new(), None);
            } else {
                rows.push((state, inlined_at));
            }
            state.reset(&header);
        }
    }
    Ok(Vec::new())
}

fn source_line(header: &LineProgramHeader<Slice>, row: &LineRow) -> Option<SourceLine> {
    let path = |value: AttributeValue<Slice>| match value {
        AttributeValue::String(text) => Some(PathBuf::from(&*text.to_string_lossy())),
        _ => None,
    };
    let file = row.file(header)?;
    let folder = file.directory(header).and_then(path).unwrap_or_default();
    let file = folder.join(path(file.path_name())?).components().collect();
    Some(SourceLine { file, line: row.line()?.get().try_into().ok()? })
}
