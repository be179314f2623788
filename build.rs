//! Turns `src/api/entry_points.tsv` into the look-up table of `cuGetProcAddress`, and exports a
//! refusal for each symbol that no `#[entry]` provides.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/api");
    // The table must hold our own addresses whatever else is loaded, and our threads outlive dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete");

    let mut built = BTreeSet::new();
    find_entries(Path::new("src/api"), &mut built)?;

    let table = fs::read_to_string("src/api/entry_points.tsv")?;
    let mut rows: Vec<Vec<&str>> =
        table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    rows.sort_by_key(|row| row[0]);

    let (mut symbols, mut entries) = (String::new(), String::new());
    for row in &rows {
        let [name, version, flag, symbol] = row[..] else {
            return Err(format!("bad row in entry_points.tsv: {row:?}").into());
        };
        let (is_built, per_thread) = (built.contains(symbol), flag != "legacy");
        let declare = if is_built { "built" } else { "unbuilt" };
        writeln!(symbols, "{declare}!({symbol});")?;
        writeln!(
            entries,
            "Row {{ name: {name:?}, version: {version}, per_thread: {per_thread}, \
             function: {symbol}, #[cfg(test)] symbol: {symbol:?}, #[cfg(test)] built: {is_built} }},"
        )?;
    }
    let code = format!("{symbols}pub(super) static ROWS: [Row; {}] = [{entries}];", rows.len());
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("entry_points.rs"), code)?)
}

/// Collects the words from each `#[entry]` to its function's name, and those in each `entries!`,
/// which include the symbols.
fn find_entries(path: &Path, built: &mut BTreeSet<String>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| find_entries(&entry?.path(), built));
    }
    let source = fs::read_to_string(path)?;
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    for entry in source.split("\n#[entry").skip(1) {
        let Some((attribute, signature)) = entry.split_once("fn ") else { continue };
        let words = attribute.split(is_separator).chain(signature.split(is_separator).take(1));
        built.extend(words.map(String::from));
    }
    for list in source.split("\n\n").filter(|paragraph| paragraph.starts_with("entries!")) {
        built.extend(list.split(is_separator).map(String::from));
    }
    Ok(())
}
