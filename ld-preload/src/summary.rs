//! `ferrule trace --summary`: adds up a timeline's spans by name.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write as _};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::launch::Launcher;
use crate::{Program, supervise};

/// Each table shows its longest rows, and one for the rest.
const ROWS: usize = 20;
/// Each with the category of its spans.
const TABLES: [(&str, &str); 3] = [("Kernel", "kernel"), ("Copy or fill", "copy"), ("Call", "api")];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    cat: String,
    name: String,
    /// In microseconds. Only a span that has ended has one.
    dur: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Times {
    count: u64,
    total: f64,
    longest: f64,
}

impl Times {
    fn with(self, other: Self) -> Self {
        let (count, total) = (self.count + other.count, self.total + other.total);
        Self { count, total, longest: self.longest.max(other.longest) }
    }
}

pub fn run(mut launcher: Launcher, output: Option<&Path>, program: &Program) -> Result<ExitCode> {
    let scratch =
        tempfile::NamedTempFile::with_prefix("ferrule-trace-").context("cannot make a timeline")?;
    let path = output.unwrap_or(scratch.path());
    launcher.record_timeline(path)?;
    let status = match supervise::run(&mut program.command(&launcher)) {
        Ok(status) => status,
        Err(error) => return Ok(program.failure(&error)),
    };
    let timeline = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    drop(scratch);
    io::stderr().write_all(of(BufReader::new(timeline))?.as_bytes())?;
    Ok(supervise::pass_on(status))
}

/// The driver writes one event a line, so a timeline of any length takes little memory.
fn of(timeline: impl BufRead) -> Result<String> {
    let mut tables = TABLES.map(|_| HashMap::<String, Times>::new());
    for line in timeline.lines().skip(1) {
        let line = line?;
        if !line.starts_with('{') {
            continue;
        }
        let Event { cat, name, dur } =
            serde_json::from_str(line.trim_end_matches(',')).context("the timeline is damaged")?;
        let table = TABLES.iter().position(|(_, category)| *category == cat);
        if let Some((table, time)) = table.zip(dur) {
            let times = tables[table].entry(name).or_default();
            *times = times.with(Times { count: 1, total: time, longest: time });
        }
    }
    let filled = TABLES.iter().zip(tables).filter(|(_, rows)| !rows.is_empty());
    let text: String = filled.map(|((title, _), rows)| table(title, rows)).collect();
    Ok(if text.is_empty() { "The program made no CUDA call.\n".into() } else { text })
}

fn table(title: &str, rows: HashMap<String, Times>) -> String {
    let sum = |rows: &[(String, Times)]| rows.iter().map(|row| row.1).reduce(Times::with);
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|a, b| b.1.total.total_cmp(&a.1.total).then_with(|| a.0.cmp(&b.0)));
    let whole = sum(&rows).unwrap_or_default().total.max(f64::MIN_POSITIVE);
    let rest = rows.split_off(ROWS.min(rows.len()));
    rows.extend(sum(&rest).map(|times| (format!("({} more)", rest.len()), times)));

    let mut text = format!("\n Share     Total ms     Count      Mean µs   Longest µs  {title}\n");
    for (name, Times { count, total, longest }) in rows {
        let (share, mean, total) = (100.0 * total / whole, total / count as f64, total / 1e3);
        let name = name.replace(char::is_control, "?");
        let _ = writeln!(
            text,
            "{share:5.1}% {total:12.3} {count:9} {mean:12.1} {longest:12.1}  {name}"
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_add_up_by_name_and_the_longest_come_first() {
        let span = |name: &str, time| format!(r#"{{"cat":"kernel","name":"{name}","dur":{time}}}"#);
        let mut events = vec![span("a", 1000), span("b\\n", 5979), span("a", 3000)];
        events.extend((0..21).map(|n| span(&format!("small {n}"), 1)));
        events.push(r#"{"cat":"kernel","name":"never ended"}"#.into());
        let timeline = format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"));
        let text = of(timeline.as_bytes()).unwrap();
        let rows = Vec::from_iter(
            text.lines().skip(2).map(|row| Vec::from_iter(row.split_whitespace()).join(" ")),
        );
        assert_eq!(rows[..2], ["59.8% 5.979 1 5979.0 5979.0 b?", "40.0% 4.000 2 2000.0 3000.0 a"]);
        assert_eq!(rows[ROWS..], ["0.0% 0.003 3 1.0 1.0 (3 more)"]);
    }
}
