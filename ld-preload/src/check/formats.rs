//! The findings as a report, for people or for CI.

use clap::ValueEnum;
use serde_json::json;

use super::annotations;
use super::log::Folded;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations of GitHub Actions
    Github,
    /// GitLab's code quality report
    Gitlab,
}

impl Format {
    pub fn render(self, findings: &[Folded]) -> String {
        match self {
            Self::Text => text(findings),
            Self::Json => format!("{:#}\n", json!({ "findings": findings })),
            Self::Sarif => format!("{:#}\n", annotations::sarif(findings)),
            Self::Github => annotations::github(findings) + &verdict(findings),
            Self::Gitlab => format!("{:#}\n", annotations::gitlab(findings)),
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
    findings.iter().map(paragraph).collect::<String>() + &verdict(findings)
}

fn verdict(findings: &[Folded]) -> String {
    format!("ferrule: {}\n", count(findings))
}
