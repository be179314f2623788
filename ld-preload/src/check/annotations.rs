//! The findings in the forms with which CI services mark lines of source.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use check_log::{Detail, Finding, Frame, Kind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::log::Folded;

/// A file under the current folder is named from there, which is how CI finds it in a checkout.
fn from_here(file: &str) -> &Path {
    let path = Path::new(file);
    path.strip_prefix(env::current_dir().unwrap_or_default()).unwrap_or(path)
}

fn uri(file: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let path = from_here(file);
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

pub fn sarif(findings: &[Folded]) -> Value {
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

/// A workflow command for each finding.
pub fn github(findings: &[Folded]) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let command = |Folded { finding, .. }: &Folded| {
        let place = finding.file.as_ref().zip(finding.line).map(|(file, line)| {
            format!("file={},line={line},", property(&from_here(file).to_string_lossy()))
        });
        let (place, text) = (place.unwrap_or_default(), data(&finding.to_string()));
        format!("::error {place}title={}::{text}\n", finding.kind)
    };
    findings.iter().map(command).collect()
}

/// GitLab wants a place for each, so one without gets the first line of the job's own file.
pub fn gitlab(findings: &[Folded]) -> Value {
    let issue = |Folded { finding, .. }: &Folded| {
        let path = finding.file.as_deref().map_or(Path::new(".gitlab-ci.yml"), from_here);
        json!({
            "check_name": finding.kind,
            "description": finding.to_string(),
            "fingerprint": finding.fingerprint,
            "severity": "critical",
            "location": { "path": path, "lines": { "begin": finding.line.unwrap_or(1) } },
        })
    };
    findings.iter().map(issue).collect()
}
