//! Tells the user what a fault was, in the program's own terms.

use image::cubin::SourceLine;

use super::Context;
use crate::error::Error;
use crate::memory;
use crate::stream::{Fault, FaultReporter, HistoryEntry, Summary};

/// With more suspects than this, naming them all would not help.
const MAX_SUSPECTS: usize = 4;

impl FaultReporter for Context {
    fn explain(&self, fault: &Fault) -> Error {
        let pc = fault.cause.pc();
        let code = pc.and_then(|pc| Some((pc, self.modules.code_at(pc)?)));
        let at_trap = code.as_ref().is_some_and(|(_, code)| code.is_trap);
        let (error, what) = match (self.output.salvage(), fault.cause.error()) {
            // A failed assertion ends in a trap, and has its own message.
            (Err(error), _) => (error, error.description().to_string_lossy().into_owned()),
            // An SM may report a trap as an illegal instruction.
            (_, Error::IllegalInstruction) if at_trap => (Error::LaunchFailed, "trap".into()),
            (_, error) => (error, fault.cause.to_string()),
        };
        let mut lines = vec![format!("fault on GPU {} ({error}): {what}", self.device.ordinal)];

        let is_in_transfer = pc.is_some_and(|pc| self.is_in_transfer_kernel(pc));
        let is_culprit = |entry: &&HistoryEntry| match (entry.what, &code) {
            (Summary::Kernel { entry }, Some((_, code))) => entry == code.entry,
            (Summary::Copy | Summary::Fill, _) => is_in_transfer,
            _ => false,
        };
        // The program counter identifies the kernel, even if that has since seemed to end.
        let mut suspects: Vec<_> = fault.suspects.iter().filter(is_culprit).collect();
        if suspects.is_empty() {
            let started = fault
                .history
                .iter()
                .filter(|entry| entry.done.timeline.reached() + 1 >= entry.done.step);
            suspects.extend(started.filter(is_culprit).max_by_key(|entry| entry.done.step));
        }
        if suspects.is_empty() {
            // A programmatic dependent runs before it is its stream's current step.
            suspects.extend(fault.history.iter().filter(is_culprit).min_by_key(|it| it.done.step));
        }
        if suspects.is_empty() {
            suspects.extend(fault.suspects.iter().take(MAX_SUSPECTS));
        }
        let hedge = if suspects.len() > 1 { "perhaps " } else { "" };
        for entry in suspects {
            let legacy = if entry.stream == self.legacy.id { " (the default stream)" } else { "" };
            lines.push(format!(
                "{hedge}in {} on stream {}{legacy}",
                self.scheduler.describe(entry.what),
                entry.stream
            ));
        }
        if let Some((pc, code)) = code {
            lines.push(format!("at {:?}+{:#x}", image::demangle(&code.name), pc - code.entry));
            for (depth, SourceLine { file, line }) in code.source_lines(pc).into_iter().enumerate()
            {
                let place = format!("{}:{line}", file.to_string_lossy().escape_debug());
                lines.push(format!("{} {place}", if depth == 0 { "from" } else { "inlined at" }));
            }
        }
        if let Some(address) = fault.cause.address() {
            let place = memory::describe_surroundings(address);
            lines.push(format!("address {address:#x} is {place}"));
        }
        log::error!("{}", lines.join("\n  "));
        error
    }

    fn kernel_name(&self, entry: u64) -> Option<String> {
        self.modules.code_at(entry).map(|code| code.name)
    }
}
