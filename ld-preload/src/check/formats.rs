//! The findings as a report, for people or for CI.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use check_log::{Detail, Finding, Frame, Kind};
use clap::ValueEnum;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::log::Folded;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

impl Format {
    pub fn render(self, findings: &[Folded]) -> String {
        match self {
            Self::Text => text(findings),
            Self::Json => format!("{:#}\n", json!({ "findings": findings })),
            Self::Sarif => format!("{:#}\n", sarif(findings)),
        }
    }
}

pub fn count(findings: &[Folded]) -> String {
    match findings.len() {
        0 => "no findings".into(),
        1 => "1 finding".into(),
        many => format!("{many} findings"),
    }
}

fn text(findings: &[Folded]) -> String {
    let paragraph = |Folded { finding, count }: &Folded| match count {
        1 => format!("{finding}\n\n"),
        _ => format!("{finding}\n  seen {count} times\n\n"),
    };
    let paragraphs: String = findings.iter().map(paragraph).collect();
    format!("{paragraphs}ferrule: {}\n", count(findings))
}

/// A file under the current folder is named from there, which is how code scanning finds it in a checkout.
fn uri(file: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let (path, here) = (Path::new(file), env::current_dir().unwrap_or_default());
    let path = path.strip_prefix(here).unwrap_or(path);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

fn location(Frame { function, file, line }: &Frame) -> Value {
    let mut location = json!({});
    if let Some((file, line)) = file.as_ref().zip(line.filter(|&line| line > 0)) {
        location["physicalLocation"] =
            json!({ "artifactLocation": { "uri": uri(file) }, "region": { "startLine": line } });
    }
    if let Some(name) = function {
        location["logicalLocations"] = json!([{ "fullyQualifiedName": name, "kind": "function" }]);
    }
    location
}

fn sarif_result(Folded { finding, count }: &Folded) -> Value {
    let Finding { kind, kernel, file, line, details, fingerprint, .. } = finding;
    // SARIF reads braces as placeholders, and brackets as links.
    let message = |text: &str| {
        let text = text.replace('{', "{{").replace('}', "}}");
        json!({ "text": text.replace('[', "\\[").replace(']', "\\]") })
    };
    let stack = |Detail { what, frames }: &Detail| {
        let frames = frames.iter().map(|frame| json!({ "location": location(frame) }));
        json!({ "message": message(what), "frames": Vec::from_iter(frames) })
    };
    let mut stacks = Vec::from_iter(details.iter().map(stack));
    stacks.dedup();
    json!({
        "ruleId": kind,
        "level": "error",
        "message": message(&finding.to_string()),
        "locations": [location(&Frame { function: kernel.clone(), file: file.clone(), line: *line })],
        "stacks": stacks,
        "occurrenceCount": count,
        "partialFingerprints": { "ferrule/v1": fingerprint },
    })
}

fn sarif(findings: &[Folded]) -> Value {
    let rule = |kind: &Kind| json!({ "id": kind, "shortDescription": { "text": kind.meaning() } });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "Ferrule",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(Kind::VARIANTS.iter().map(rule)),
            } },
            "results": Vec::from_iter(findings.iter().map(sarif_result)),
        }],
    })
}
