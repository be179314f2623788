//! A finding, as data and as text.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::Check;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Kind {
    OutOfBounds,
    Misaligned,
    UseAfterFree,
    UseBeforeAllocation,
    DoubleFree,
    Leak,
    Uninitialised,
    SharedRace,
    GlobalRace,
    StreamRace,
    HostRace,
    Barrier,
    Mask,
    Deadlock,
}

impl Kind {
    pub fn check(self) -> Check {
        use Kind::*;
        match self {
            OutOfBounds | Misaligned | UseAfterFree | UseBeforeAllocation | DoubleFree => {
                Check::Memory
            }
            Leak => Check::Leaks,
            Uninitialised => Check::Uninitialised,
            SharedRace | GlobalRace => Check::Races,
            StreamRace | HostRace => Check::Streams,
            Barrier | Mask | Deadlock => Check::Barriers,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::OutOfBounds => "An access lies outside the memory that the program allocated",
            Self::Misaligned => "An access is not aligned to its size",
            Self::UseAfterFree => "Memory is used after it is freed, or while it may be",
            Self::UseBeforeAllocation => "A stream uses memory whose allocation it does not follow",
            Self::DoubleFree => "Memory is freed twice",
            Self::Leak => "Memory is never freed",
            Self::Uninitialised => "Unwritten memory decides an address, a branch or a result",
            Self::SharedRace => "Nothing orders two threads' accesses to shared memory",
            Self::GlobalRace => "Nothing orders two threads' accesses to global memory",
            Self::StreamRace => "Nothing orders two kernels, copies or fills that share memory",
            Self::HostRace => "The host uses memory without waiting for the GPU",
            Self::Barrier => "A barrier is not reached by all of a block's threads",
            Self::Mask => "A warp's threads do not keep to the mask that they give",
            Self::Deadlock => "Threads wait for something that cannot happen",
        }
    }
}

/// A place in a kernel or on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled. Without a line, it ends in the offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// Something that has a part in a finding, and where it happened: the innermost frame first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detail {
    pub what: String,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
    pub kernel: Option<String>,
    /// The place in the user's own source that is most to blame.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub details: Vec<Detail>,
    /// The same for findings that repeat each other, in any process.
    pub fingerprint: String,
}

/// A line of the log. `id` numbers the findings of process `pid`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Entry {
    First {
        pid: u32,
        id: u64,
        #[serde(flatten)]
        finding: Finding,
        text: String,
    },
    /// So many more launches, calls or allocations have had the finding.
    Repeat { pid: u32, id: u64, repeats: u64 },
}

impl Entry {
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("its keys are strings") + "\n"
    }

    pub fn from_line(line: &str) -> serde_json::Result<Self> {
        serde_json::from_str(line)
    }
}

/// Names and paths are the user's, and must not steer a terminal or start a line of their own.
struct Plain<'a>(&'a str);

impl fmt::Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter.is_control() {
            true => write!(f, "{}", letter.escape_default()),
            false => f.write_char(letter),
        })
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.file.as_deref().zip(self.line);
        match (self.function.as_deref(), place) {
            (Some(name), Some((file, line))) => {
                write!(f, "{}:{line} in {}", Plain(file), Plain(&crate::brief_name(name)))
            }
            (None, Some((file, line))) => write!(f, "{}:{line}", Plain(file)),
            (Some(name), None) => {
                let (name, offset) = name.split_at(name.rfind("+0x").unwrap_or(name.len()));
                write!(f, "{}{}", Plain(&crate::brief_name(name)), Plain(offset))
            }
            (None, None) => f.write_char('?'),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, Plain(&self.message))?;
        for Detail { what, frames } in &self.details {
            write!(f, "\n  {}", Plain(what))?;
            frames.iter().try_for_each(|frame| write!(f, "\n      {frame}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_a_line_and_survives_the_log() {
        let file = Some("a\n::error::\u{1b}[2J\"é.cu".to_owned());
        let frames = vec![Frame { function: None, file: file.clone(), line: Some(3) }];
        let finding = Finding {
            kind: Kind::SharedRace,
            message: "m".into(),
            kernel: None,
            file,
            line: Some(3),
            details: vec![Detail { what: "read".into(), frames }],
            fingerprint: "0".into(),
        };
        let text = finding.to_string();
        assert_eq!(text, "shared-race: m\n  read\n      a\\n::error::\\u{1b}[2J\"é.cu:3");
        let line = Entry::First { pid: 1, id: 2, finding: finding.clone(), text }.to_line();
        assert_eq!(line.lines().count(), 1);
        let read = Entry::from_line(&line).unwrap();
        assert!(matches!(read, Entry::First { finding: same, .. } if same == finding));
    }
}
