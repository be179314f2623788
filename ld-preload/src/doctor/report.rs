//! The doctor's text: progress and a table for the terminal, and the whole story for a bug report.

use std::fs;

use super::attempt::{Attempt, Ending, OPTIONS_VARIABLE};
use super::ladder::Step;
use super::{Climb, Finding};
use crate::launch::Launcher;

const LOG_LINES_SHOWN: usize = 15;
const LINES_REPORTED: usize = 600;

pub fn heading(launcher: &Launcher) -> String {
    format!("ferrule {} checks {}", crate::VERSION, launcher.description())
}

/// The versions and settings that bear on the result.
pub fn machine(launcher: &Launcher) -> String {
    let mut text = heading(launcher) + "\n\n";
    for path in ["/proc/version", "/proc/driver/nvidia/version"] {
        let contents = fs::read_to_string(path).unwrap_or_else(|error| error.to_string());
        text += &format!("{path}: {}\n", contents.trim_end());
    }
    let nodes = fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let nodes: Vec<_> = nodes.filter(|name| name.to_string_lossy().starts_with("nvidia")).collect();
    text += &format!("device nodes: {nodes:?}\n");
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if ["CUDA_", "FERRULE_", "SOFTGPU_"].iter().any(|prefix| name.starts_with(prefix)) {
            text += &format!("{name}={value:?}\n");
        }
    }
    text + "\n"
}

fn title(step: &Step, attempt: &Attempt) -> String {
    match attempt.options.as_str() {
        "" => step.name.to_owned(),
        options => format!("{} with {options}", step.name),
    }
}

fn last_lines(text: &str, count: usize) -> String {
    let skipped = text.lines().count().saturating_sub(count);
    text.lines().skip(skipped).map(|line| format!("    {line}\n")).collect()
}

pub fn progress(step: &Step, attempt: &Attempt) -> String {
    let title = title(step, attempt);
    if attempt.ending == Ending::Passed {
        return format!("{title}: ok\n");
    }
    format!("{title}: {}\n{}", attempt.summary, last_lines(&attempt.driver_log, LOG_LINES_SHOWN))
}

pub fn details(step: &Step, attempt: &Attempt) -> String {
    let mut text = format!("== {}: {}\n", title(step, attempt), attempt.summary);
    text += &last_lines(&attempt.driver_log, LINES_REPORTED);
    if attempt.ending != Ending::Passed && !attempt.command_stream.is_empty() {
        text += "  The end of its command stream:\n";
        text += &last_lines(&attempt.command_stream, LINES_REPORTED);
    }
    text
}

fn row(finding: &Finding) -> String {
    let (result, note) = match (finding.attempts.first(), finding.working()) {
        (None, _) => ("not run", String::new()),
        (Some(first), _) if finding.passed_at_once() => ("ok", first.summary.clone()),
        (Some(_), Some(working)) => ("FAILED", format!("passes with {}", working.options)),
        (Some(first), None) => ("FAILED", first.summary.clone()),
    };
    format!("{:<16}{result:<9}{note}", finding.step.name).trim_end().to_owned() + "\n"
}

/// The result of every step, and what to do next. `given` is the user's own `FERRULE_OPTIONS`.
pub fn table(climb: &Climb, given: &str) -> String {
    let mut text = "\n".to_owned() + &climb.findings.iter().map(row).collect::<String>() + "\n";
    if climb.unexpected_faults > 0 {
        text += &format!("Unexpected faults: {}.\n", climb.unexpected_faults);
    }
    if let Some(reason) = &climb.stopped {
        text += &format!("{reason}\n");
    }
    if climb.options != given.trim_matches(',') {
        text += &format!("To use what worked: export {OPTIONS_VARIABLE}={}\n", climb.options);
    }
    let passed = climb.findings.iter().filter(|finding| finding.passed_at_once()).count();
    text + &format!("{passed} of {} steps passed.\n", climb.findings.len())
}
