//! The file that names kernels whose findings are not wanted.

use std::fs;
use std::path::Path;

use wildmatch::WildMatch;

use crate::names::bare_name;
use crate::{Check, Kind};

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, thiserror::Error)]
pub enum BadSuppression {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("line {0}: it has a zero byte; save the file as UTF-8")]
    NotText(usize),
    #[error("line {0}: {1:?} is no check and no kind of finding")]
    UnknownKind(usize, String),
    #[error("line {0}: no name follows the colon; `*` stands for any")]
    NoName(usize),
}

#[derive(Debug, Default)]
pub struct Suppressions(Vec<(Subject, WildMatch)>);

#[derive(Clone, Copy, Debug)]
enum Subject {
    Anything,
    Check(Check),
    Kind(Kind),
}

impl Suppressions {
    pub fn read(path: &Path) -> Result<Self, BadSuppression> {
        Self::parse(&fs::read_to_string(path)?)
    }

    fn parse(text: &str) -> Result<Self, BadSuppression> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
            if line.contains('\0') {
                return Err(BadSuppression::NotText(number));
            }
            // A demangled lambda has a `#` in it, but never after a space.
            let starts_comment = |&(at, _): &(usize, _)| {
                line[..at].chars().next_back().is_none_or(char::is_whitespace)
            };
            let end = line.match_indices('#').find(starts_comment).map_or(line.len(), |it| it.0);
            let (subject, name) = match line[..end].split_once(':') {
                // Two colons belong to a name.
                Some((word, name)) if !name.starts_with(':') => {
                    let word = word.trim();
                    let subject = (word.parse().map(Subject::Check))
                        .or_else(|_| word.parse().map(Subject::Kind))
                        .map_err(|_| BadSuppression::UnknownKind(number, word.into()))?;
                    (subject, name.trim())
                }
                _ => (Subject::Anything, line[..end].trim()),
            };
            match (subject, name) {
                (Subject::Anything, "") => {}
                (_, "") => return Err(BadSuppression::NoName(number)),
                _ => rules.push((subject, WildMatch::new(name))),
            }
        }
        Ok(Self(rules))
    }

    /// Whether a finding that a function has a part in is suppressed. A rule may leave out the
    /// function's result, its parameters and its template arguments.
    pub fn covers(&self, kind: Kind, function: &str) -> bool {
        let bare = bare_name(function);
        self.0.iter().any(|(subject, pattern)| {
            let applies = match *subject {
                Subject::Anything => true,
                Subject::Check(check) => kind.check() == check,
                Subject::Kind(own) => kind == own,
            };
            applies && (pattern.matches(function) || pattern.matches(&bare))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCALE: &str = "void ns::(anonymous namespace)::scale<std::pair<int, int> >(float*, int)";

    fn covers(text: &str, kind: Kind) -> bool {
        Suppressions::parse(text).unwrap().covers(kind, SCALE)
    }

    #[test]
    fn a_rule_names_a_kernel_in_any_of_its_forms() {
        for rule in [SCALE, "ns::scale", "*scale*", "races: ns::scale", "shared-race:ns::*"] {
            assert!(covers(rule, Kind::SharedRace), "{rule}");
        }
        for rule in ["scale", "memory: ns::scale", "global-race: *", "# ns::scale", ""] {
            assert!(!covers(rule, Kind::SharedRace), "{rule}");
        }
    }

    #[test]
    fn a_file_from_any_editor_means_the_same() {
        for text in
            ["\u{feff}ns::scale\r\n", "a\r\tRaces :\u{a0}ns::scale\t# why\r", "\n\nns::scale"]
        {
            assert!(covers(text, Kind::SharedRace), "{text:?}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let error = |text| Suppressions::parse(text).unwrap_err().to_string();
        assert_eq!(error("a\r\nrace: b"), "line 2: \"race\" is no check and no kind of finding");
        assert!(error("races:").starts_with("line 1: no name"));
        assert!(error("a\0b\0").ends_with("save the file as UTF-8"));
    }
}
