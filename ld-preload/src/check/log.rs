//! Reads the log that a program's processes have written, and folds the repeats in it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use check_log::{Entry, Finding};
use serde::Serialize;

#[derive(Serialize)]
pub struct Folded {
    #[serde(flatten)]
    pub finding: Finding,
    /// How many launches, calls or allocations had it.
    pub count: u64,
}

/// In the order in which they first came up.
pub fn read(path: &Path) -> Result<Vec<Folded>> {
    let (mut all, mut by_id, mut by_fingerprint) =
        (Vec::<Folded>::new(), HashMap::new(), HashMap::new());
    for line in BufReader::new(File::open(path).context("the log of findings is gone")?).lines() {
        let (place, count) = match Entry::from_line(&line?)
            .context("the log of findings is damaged")?
        {
            Entry::First { pid, id, finding, .. } => {
                let place = *by_fingerprint.entry(finding.fingerprint.clone()).or_insert(all.len());
                all.extend((place == all.len()).then_some(Folded { finding, count: 0 }));
                by_id.insert((pid, id), place);
                (Some(place), 1)
            }
            Entry::Repeat { pid, id, repeats } => (by_id.get(&(pid, id)).copied(), repeats),
        };
        place.inspect(|&place| all[place].count += count);
    }
    Ok(all)
}
