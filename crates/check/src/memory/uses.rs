//! Conflicts between whole operations on one allocation.
//!
//! A copy, a fill, a free or an access by the host says exactly what it touches, and leaves nothing in the
//! cells. A kernel says only between which addresses it was. So the cells are searched only where a kernel
//! overlaps such an operation and nothing orders the two. Two kernels meet in the cells themselves.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use check_log::{Check, Kind};
use rustc_hash::FxHashMap;

use super::{Block, Footprint, Record, Strength};
use crate::checker;
use crate::kernel::Kernel;
use crate::order::{Operation, TimelineId};
use crate::report::{Party, Report};

/// How many uses by each stream an allocation remembers.
const REMEMBERED: usize = 256;

#[derive(Clone)]
pub enum UseKind {
    Kernel {
        kernel: Arc<Kernel>,
        is_write: bool,
    },
    Transfer {
        noun: &'static str,
        is_write: bool,
    },
    /// A stream memory operation, which kernels may poll for.
    Flag,
    Host {
        is_write: bool,
    },
    Free,
}

#[derive(Clone)]
pub struct Use {
    pub operation: Arc<Operation>,
    pub kind: UseKind,
    pub footprint: Footprint,
}

#[derive(Default)]
pub struct Uses(FxHashMap<TimelineId, VecDeque<Use>>);

fn verb(is_write: bool) -> &'static str {
    if is_write { "written" } else { "read" }
}

impl Use {
    fn is_write(&self) -> bool {
        match self.kind {
            UseKind::Kernel { is_write, .. }
            | UseKind::Transfer { is_write, .. }
            | UseKind::Host { is_write } => is_write,
            UseKind::Flag | UseKind::Free => true,
        }
    }

    fn noun(&self) -> &'static str {
        match self.kind {
            UseKind::Kernel { .. } => "a kernel",
            UseKind::Transfer { noun: "fill", .. } => "a fill",
            UseKind::Transfer { .. } => "a copy",
            UseKind::Flag => "a stream memory operation",
            UseKind::Host { .. } => "the host",
            UseKind::Free => "a free",
        }
    }

    /// Who is to be named for it. A kernel's `record` says which thread.
    fn party(&self, record: Option<Record>) -> (String, Party) {
        let whole = Party::Operation(self.operation.clone());
        match (&self.kind, record) {
            (UseKind::Kernel { kernel, .. }, Some(record)) => {
                (verb(record.is_write()).into(), kernel.thread_of(record).into())
            }
            (UseKind::Kernel { kernel, .. }, None) => {
                ("used".into(), Party::Kernel(kernel.clone()))
            }
            (UseKind::Free, _) => ("freed".into(), whole),
            _ => (format!("{} by {}", verb(self.is_write()), self.noun()), whole),
        }
    }
}

/// A kernel's accesses to some addresses: the first that conflicts with `other`, and whether one polled
/// for what that wrote.
fn search(
    block: &Block,
    kernel: &Kernel,
    addresses: Range<u64>,
    other: &Use,
) -> (Option<(u64, Record)>, bool) {
    let ((cells, origin), mut is_own) = (block.storage.cells(), kernel.ownership());
    let (mut conflict, mut has_polled) = (None, false);
    // The host's accesses are as strong as any, for all that can be told. A copy's are so to a poll.
    let min_strong =
        if let UseKind::Host { .. } = other.kind { Strength::System } else { Strength::Gpu };
    cells.visit_touched(addresses.start - origin..addresses.end - origin, |cell, offset| {
        for record in cell.records().into_iter().filter(|&it| is_own(it)) {
            if record.strength() >= min_strong {
                has_polled |= !record.is_write() && other.is_write();
                if !record.is_write() || !matches!(other.kind, UseKind::Transfer { .. }) {
                    continue;
                }
            }
            if record.is_write() || other.is_write() {
                conflict.get_or_insert((origin + offset, record));
            }
        }
    });
    (conflict, has_polled)
}

/// Two uses that may conflict. Only the first can be a kernel.
struct Pair<'a>(&'a Use, &'a Use);

impl Pair<'_> {
    fn common(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.footprint.common(&self.1.footprint)
    }

    /// Where they do, and by which access if the first is a kernel.
    fn conflict(&self, block: &Block) -> Option<(u64, Option<Record>)> {
        let first = self.common().next()?.start;
        match (&self.0.kind, &self.1.kind) {
            (UseKind::Flag, UseKind::Flag) => None,
            (UseKind::Kernel { kernel, .. }, kind) => {
                let found = self.common().find_map(|run| search(block, kernel, run, self.1).0);
                let unsearched = matches!(kind, UseKind::Free).then_some((first, None));
                found.map(|(address, record)| (address, Some(record))).or(unsearched)
            }
            _ => Some((first, None)),
        }
    }

    /// Whether they conflict.
    fn check(&self, block: &Block) -> bool {
        let has = |is: fn(&UseKind) -> bool| is(&self.0.kind) || is(&self.1.kind);
        let kind = match () {
            _ if has(|kind| matches!(kind, UseKind::Free)) => Kind::UseAfterFree,
            _ if has(|kind| matches!(kind, UseKind::Host { .. })) => Kind::HostRace,
            _ => Kind::StreamRace,
        };
        let found = checker().is_on(kind.check()).then(|| self.conflict(block)).flatten();
        let Some((address, record)) = found else { return false };
        let (nouns, place) = ([self.0, self.1].map(Use::noun), block.identity.locate(address));
        let message = format!("nothing orders {} and {}, which meet {place}", nouns[0], nouns[1]);
        let mut parties = [self.0.party(record), self.1.party(None)];
        // The host is to blame for not waiting, and a use for not preceding its free.
        if matches!(self.1.kind, UseKind::Host { .. }) || matches!(self.0.kind, UseKind::Free) {
            parties.reverse();
        }
        let report = Report::new(kind, message);
        let report = parties.into_iter().fold(report, |all, (verb, party)| all.party(verb, party));
        report.memory(&block.identity).send();
        true
    }
}

impl Block {
    /// The uses that `new` may conflict with.
    fn rivals(uses: &Uses, new: &Use) -> Vec<Use> {
        let moment = &new.operation.moment;
        let is_kernel = |it: &Use| matches!(it.kind, UseKind::Kernel { .. });
        let recent = uses.0.values().flat_map(|own| {
            own.iter().rev().take_while(|old| !moment.follows(&old.operation.moment))
        });
        let is_rival = |old: &&Use| {
            (old.is_write() || new.is_write())
                && !(is_kernel(old) && is_kernel(new))
                && old.footprint.common(&new.footprint).next().is_some()
                && !moment.is_ordered_with(&old.operation.moment)
        };
        recent.filter(is_rival).cloned().collect()
    }

    /// Whether a kernel has polled here for a copy or a write that it does not follow.
    pub fn has_polled(&self, kernel: &Kernel, its_use: &Use) -> bool {
        let rivals = Self::rivals(&self.storage.uses.lock(), its_use);
        rivals.iter().filter(|other| other.is_write()).any(|other| {
            Pair(its_use, other).common().any(|run| search(self, kernel, run, other).1)
        })
    }

    /// Notes an operation that has run, and reports its conflicts. Whether it has any.
    pub fn add_use(&self, new: Use) -> bool {
        self.check_allocated(&new);
        let mut uses = self.storage.uses.lock();
        let rivals = Self::rivals(&uses, &new);
        let own = uses.0.entry(new.operation.moment.timeline).or_default();
        if own.len() == REMEMBERED {
            own.pop_front();
        }
        own.push_back(new.clone());
        drop(uses);
        rivals.iter().fold(false, |any, old| {
            if let UseKind::Kernel { kernel, .. } = &old.kind
                && new.is_write()
                && Pair(old, &new).common().any(|run| search(self, kernel, run, &new).1)
            {
                // The kernel saw the flag, and ended, before the write was known to have.
                kernel.become_gate();
                return any;
            }
            let is_kernel = matches!(old.kind, UseKind::Kernel { .. });
            any | if is_kernel { Pair(old, &new) } else { Pair(&new, old) }.check(self)
        })
    }

    fn check_allocated(&self, new: &Use) {
        let is_unordered = |allocation: &&Arc<Operation>| {
            !new.operation.moment.is_ordered_with(&allocation.moment)
        };
        if let Some(allocation) = self.allocated_at.get().filter(is_unordered)
            && checker().is_on(Check::Memory)
        {
            let place = self.identity.locate(new.footprint.side.address);
            let message =
                format!("{} does not wait for the memory that it uses {place}", new.noun());
            let (verb, user) = new.party(None);
            let report = Report::new(Kind::UseBeforeAllocation, message).party(verb, user);
            report.party("allocated", Party::Operation(allocation.clone())).send();
        }
    }
}
