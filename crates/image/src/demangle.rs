//! Symbols as their source spells them.

/// A symbol that is not of C++ stays as it is.
pub fn demangle(symbol: &str) -> String {
    let symbol = without_file_prefix(symbol).unwrap_or(symbol);
    // Without the prefix, a C name such as `f` would be read as a type.
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let name = parsed.and_then(|parsed| parsed.demangle(&Default::default()).ok());
    name.unwrap_or_else(|| symbol.into())
}

/// In relocatable code, what is local to a file is named `__nv_static_`, a length, `_`, so many bytes that
/// stand for the file, `_`, and then its usual symbol.
fn without_file_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}
