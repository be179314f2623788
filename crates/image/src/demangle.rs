//! Symbols as their source spells them.

/// A symbol that is not of C++ stays as it is.
pub fn demangle(symbol: &str) -> String {
    // Without the prefix, a C name such as `f` would be read as a type.
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let name = parsed.and_then(|parsed| parsed.demangle(&Default::default()).ok());
    name.unwrap_or_else(|| symbol.into())
}
