//! Turns the records that `device/print.cuh` writes into the text that CUDA prints.
//!
//! Numbers go through the C library's `snprintf`, so they look as the host's own output does. A
//! record is not trusted: each conversion is rebuilt from its parts to match the value passed.

use std::ffi::{CStr, CString, c_char};
use std::io::Write;

/// The widest field and the longest precision, so that a stray argument cannot exhaust memory.
const MAX_FIELD: i64 = 1 << 20;

/// The words and strings of a record. Past its end there are zeros and empty strings.
struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
    fn word(&mut self) -> u64 {
        let word = self.0.split_off(..size_of::<u64>()).and_then(|bytes| bytes.try_into().ok());
        word.map_or(0, u64::from_le_bytes)
    }

    fn text(&mut self) -> &'a CStr {
        let text = CStr::from_bytes_until_nul(self.0).unwrap_or_default();
        let padded = (text.count_bytes() + 1).next_multiple_of(size_of::<u64>());
        self.0 = self.0.get(padded..).unwrap_or_default();
        text
    }
}

/// Appends the message for a failed `assert` to `output`.
pub fn format_assertion(record: &[u8], output: &mut Vec<u8>) {
    let mut record = Record(record);
    let [line, bx, by, bz, tx, ty, tz] = std::array::from_fn(|_| record.word());
    let [file, function, message] = std::array::from_fn(|_| record.text().to_string_lossy());
    // Writing to a vector cannot fail.
    let _ = writeln!(
        output,
        "{file}:{line}: {function}: block: [{bx},{by},{bz}], thread: [{tx},{ty},{tz}] \
         Assertion `{message}` failed."
    );
}

/// Appends the text of one `printf` call to `output`.
pub fn format_printf(record: &[u8], output: &mut Vec<u8>) {
    let mut record = Record(record);
    let mut format = record.text().to_bytes();
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        output.extend(&format[..percent]);
        let mut rest = &format[percent + 1..];
        let conversion = Conversion::parse(&mut rest, &mut record);
        if !conversion.is_some_and(|conversion| conversion.print(&mut record, output)) {
            output.extend(&format[percent..format.len() - rest.len()]);
        }
        format = rest;
    }
    output.extend(format);
}

/// One `%` conversion.
#[derive(Default)]
struct Conversion {
    flags: String,
    width: i64,
    precision: Option<i64>,
    /// How many `h` modifiers it has.
    halvings: usize,
    wide: bool,
    letter: u8,
}

impl Conversion {
    /// Reads what follows a `%`, taking the values for any `*` from `record`.
    fn parse(format: &mut &[u8], record: &mut Record) -> Option<Self> {
        let mut this = Self::default();
        loop {
            let in_flags = this.precision.is_none() && this.width == 0;
            let field = this.precision.as_mut().unwrap_or(&mut this.width);
            match *format.split_off_first()? {
                b'.' => this.precision = Some(0),
                b'0' if in_flags => this.flags.push('0'),
                digit @ b'0'..=b'9' => {
                    *field = (*field * 10 + i64::from(digit - b'0')).clamp(0, MAX_FIELD)
                }
                b'*' => *field = i64::from(record.word() as i32).clamp(-MAX_FIELD, MAX_FIELD),
                flag @ (b'-' | b'+' | b' ' | b'#' | b'\'') => this.flags.push(flag.into()),
                b'l' | b'L' | b'z' | b'j' | b't' => this.wide = true,
                b'h' => this.halvings += 1,
                letter => return Some(Self { letter, ..this }),
            }
        }
    }

    /// Prints the next value of `record`. Returns false if C has no such conversion.
    fn print(&self, record: &mut Record, output: &mut Vec<u8>) -> bool {
        /// Calls `snprintf` for one value, whose type must suit the letter and the modifier.
        macro_rules! print {
            ($modifier:expr, $value:expr) => {{
                let (format, value) = (self.c_format($modifier), $value);
                // SAFETY: `append` passes a buffer of that size, and the format has one
                // conversion, which takes a value of this type.
                append(output, |to, size| unsafe {
                    libc::snprintf(to, size, format.as_ptr(), value)
                })
            }};
        }
        match self.letter {
            b'%' => output.push(b'%'),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if self.wide => print!("ll", record.word()),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
                print!(&"hh"[..self.halvings.min(2)], record.word() as u32);
            }
            b'c' => print!("", record.word() as u32),
            b'p' => print!("", record.word() as *const u8),
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                print!("", f64::from_bits(record.word()));
            }
            b's' => print!("", if record.word() == 0 { c"(null)" } else { record.text() }.as_ptr()),
            b'n' => _ = record.word(),
            _ => return false,
        }
        true
    }

    fn c_format(&self, modifier: &str) -> CString {
        let Self { flags, width, .. } = self;
        let width = if *width == 0 { String::new() } else { width.to_string() };
        let precision = self.precision.filter(|digits| *digits >= 0);
        let precision = precision.map(|digits| format!(".{digits}")).unwrap_or_default();
        let letter = char::from(self.letter);
        CString::new(format!("%{flags}{width}{precision}{modifier}{letter}")).unwrap_or_default()
    }
}

/// Appends what `snprintf` writes, given a buffer and its size.
fn append(output: &mut Vec<u8>, snprintf: impl Fn(*mut c_char, usize) -> i32) {
    let (start, mut room) = (output.len(), 64);
    loop {
        output.resize(start + room, 0);
        let length =
            usize::try_from(snprintf(output[start..].as_mut_ptr().cast(), room)).unwrap_or(0);
        if length < room {
            return output.truncate(start + length);
        }
        room = length + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Vec<u8> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
        bytes
    }

    fn word(value: i64) -> Vec<u8> {
        value.to_le_bytes().to_vec()
    }

    fn printf(format: &str, values: &[Vec<u8>]) -> String {
        let mut output = Vec::new();
        format_printf(&[text(format), values.concat()].concat(), &mut output);
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn conversions_follow_c() {
        let real = 2.5_f64.to_le_bytes().to_vec();
        assert_eq!(
            printf("%05d|%-4x|%llu", &[word(-7), word(255), word(-1)]),
            "-0007|ff  |18446744073709551615"
        );
        assert_eq!(
            printf("%hhd %c %10.00f %+.2e%%", &[word(257), word(65), real.clone(), real]),
            "1 A          2 +2.50e+00%"
        );
        assert_eq!(printf("%*d|%.*d", &[word(-3), word(1), word(-1), word(2)]), "1  |2");
        assert_eq!(
            printf("%9s %s %p", &[word(1), text("12345678"), word(0), word(16)]),
            " 12345678 (null) 0x10"
        );
        assert_eq!(printf("%100d", &[word(1)]).len(), 100);
    }

    #[test]
    fn odd_formats_are_harmless() {
        assert_eq!(printf("%y %n%d %", &[word(8), word(3)]), "%y 3 %");
        assert_eq!(printf("%1$s %s %d", &[]), "%1$s (null) 0");
        assert_eq!(printf("%99999999999999999999d", &[]).len(), MAX_FIELD as usize);
    }

    #[test]
    fn an_assertion_reads_as_cudas_does() {
        let record = [
            [9, 1, 2, 3, 4, 5, 6].map(word).concat(),
            ["a.cu", "void k()", "x"].map(text).concat(),
        ];
        let mut output = Vec::new();
        format_assertion(&record.concat(), &mut output);
        assert_eq!(
            output,
            b"a.cu:9: void k(): block: [1,2,3], thread: [4,5,6] Assertion `x` failed.\n"
        );
    }
}
