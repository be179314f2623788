//! The notes of a cubin of ABI 8. Older ones have none.

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::SectionTable;

/// The contents of each note in a section.
fn notes<'a>(
    table: &SectionTable<'a>,
    file: &'a [u8],
    name: &[u8],
) -> impl Iterator<Item = &'a [u8]> {
    let section = table.section_by_name(LE, name);
    let notes = section.and_then(|(_, section)| section.notes(LE, file).ok()?);
    notes.into_iter().flatten().map_while(Result::ok).map(|note| note.desc())
}

/// That note is a 16-bit version and then the virtual architecture.
pub fn virtual_sm(table: &SectionTable, file: &[u8]) -> Option<u32> {
    let &[_, _, low, high] = notes(table, file, b".note.nv.cuinfo").next()?.first_chunk()?;
    Some(u16::from_le_bytes([low, high]).into())
}

/// The name of the tool that a note is about, and whatever follows it. The note has six words and then
/// strings, and the third word says where in those the name is.
fn tool(note: &[u8]) -> Option<&[u8]> {
    let (words, strings) = note.split_at_checked(size_of::<[u32; 6]>())?;
    strings.get(u32::from_le_bytes(words.as_chunks().0[2]) as usize..)
}

/// Whether NVIDIA's assembler had a part in the cubin, and its compiler had none.
pub fn is_assembled(table: &SectionTable, file: &[u8]) -> bool {
    let tools = || notes(table, file, b".note.nv.tkinfo").filter_map(tool);
    let has = |name: &[u8]| tools().any(|tool| tool.starts_with(name));
    has(b"nvasm") && !has(b"ptxas")
}
