//! The steps, from the simplest to the most demanding, and what to try when one fails.

use anyhow::Result;

use super::probes;

/// How a step bears on the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The steps above it cannot work without it.
    Foundation,
    /// The ladder goes on if it fails.
    Feature,
    /// Looks for races, so it runs without the command stream being recorded.
    Stress,
    /// Faults on purpose, so it runs only when asked.
    Fault,
}

pub struct Step {
    pub name: &'static str,
    pub kind: Kind,
    pub probe: fn() -> Result<String>,
    /// Values for `FERRULE_OPTIONS`, in the order in which to try them.
    pub alternatives: &'static [&'static str],
}

const fn step(
    name: &'static str,
    kind: Kind,
    probe: fn() -> Result<String>,
    alternatives: &'static [&'static str],
) -> Step {
    Step { name, kind, probe, alternatives }
}

pub const STEPS: &[Step] = &[
    step("device", Kind::Foundation, probes::device, &[]),
    step("context", Kind::Foundation, probes::context, &[]),
    step("semaphore", Kind::Foundation, probes::semaphore, &[]),
    step("copy", Kind::Feature, probes::copy, &[]),
    step("launch", Kind::Foundation, probes::launch, &[]),
    step("local-memory", Kind::Feature, probes::local_memory, &[]),
    step("shared-memory", Kind::Feature, probes::shared_memory, &[]),
    step("ordering", Kind::Stress, probes::ordering, &[]),
    step("overlap", Kind::Feature, probes::overlap, &[]),
    step("clusters", Kind::Feature, probes::clusters, &[]),
    step("cooperative", Kind::Feature, probes::cooperative, &[]),
    step("sleeping", Kind::Feature, probes::sleeping, &[]),
    step("managed-memory", Kind::Feature, probes::managed_memory, &[]),
    step("bad-store", Kind::Fault, probes::bad_store, &[]),
    step("trap", Kind::Fault, probes::trap, &[]),
];
