//! Which block an address belongs to. A kernel runs long after it is queued, so each operation keeps a
//! view of the blocks as they were then. The map is persistent, which makes that cheap.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

use check_abi::{Allocation, Intent, MemoryKind};
use check_log::{Check, Kind};
use rpds::RedBlackTreeMapSync;

use super::{Block, Identity, Storage};
use crate::checker;
use crate::report::{Party, Report, Stack};

#[derive(Clone)]
enum Life {
    Live(Arc<Block>),
    Freed(Stack),
}

#[derive(Clone)]
struct Entry {
    identity: Arc<Identity>,
    life: Life,
    /// Addresses around it that hold nothing but the program's allocations.
    surroundings: Range<u64>,
}

/// By base. No two overlap.
#[derive(Clone, Default)]
pub struct View(RedBlackTreeMapSync<u64, Entry>);

pub enum Found<'a> {
    Live(&'a Arc<Block>),
    Freed(&'a Arc<Identity>, &'a Stack),
    /// In no block, where nothing but blocks can be. This is the nearest.
    Stray(&'a Arc<Identity>),
    /// The driver's memory, the host's or none. So are these addresses around it.
    Foreign(Range<u64>),
}

impl View {
    fn at_or_before(&self, address: u64) -> Option<&Entry> {
        self.0.range(..=address).next_back().map(|(_, entry)| entry)
    }

    pub fn live(&self, address: u64) -> Option<&Arc<Block>> {
        match self.at_or_before(address)? {
            Entry { life: Life::Live(block), identity, .. } if address < identity.addresses.end => {
                Some(block)
            }
            _ => None,
        }
    }

    /// The entries on each side of an address. The first may hold it.
    fn neighbours(&self, address: u64) -> [Option<&Entry>; 2] {
        let after = self.0.range((Bound::Excluded(address), Bound::Unbounded)).next();
        [self.at_or_before(address), after.map(|(_, entry)| entry)]
    }

    fn distance(entry: &Entry, address: u64) -> u64 {
        let Range { start, end } = entry.identity.addresses;
        start.saturating_sub(address).max(address.saturating_sub(end))
    }

    pub fn find(&self, address: u64) -> Found<'_> {
        let sides @ [before, after] = self.neighbours(address);
        if let Some(Entry { identity, life, .. }) =
            before.filter(|entry| address < entry.identity.addresses.end)
        {
            return match life {
                Life::Live(block) => Found::Live(block),
                Life::Freed(stack) => Found::Freed(identity, stack),
            };
        }
        let near =
            sides.into_iter().flatten().filter(|entry| entry.surroundings.contains(&address));
        match near.min_by_key(|entry| Self::distance(entry, address)) {
            Some(entry) => Found::Stray(&entry.identity),
            None => Found::Foreign(
                before.map_or(0, |entry| entry.surroundings.end)
                    ..after.map_or(u64::MAX, |entry| entry.surroundings.start),
            ),
        }
    }

    /// The block that an index into which may well have given `address`.
    pub fn plausible_owner(&self, address: u64) -> Option<&Arc<Identity>> {
        const MIN_REACH: u64 = 4 << 20;
        let reach = |entry: &Entry| {
            MIN_REACH.max(entry.identity.addresses.end - entry.identity.addresses.start)
        };
        let near = self.neighbours(address).into_iter().flatten();
        near.filter(|entry| Self::distance(entry, address) < reach(entry))
            .min_by_key(|entry| Self::distance(entry, address))
            .map(|entry| &entry.identity)
    }

    /// Checks the addresses that a copy, a fill or a free is given.
    pub fn check_call(&self, intent: Intent, addresses: &Range<u64>) {
        let (start, bytes) = (addresses.start, addresses.end - addresses.start);
        let verb = if intent == Intent::Read { "reads" } else { "writes" };
        let report = |kind, identity: &Arc<Identity>| {
            let message = match intent {
                Intent::Free => format!("a free {}, which is free already", identity.locate(start)),
                _ => format!("a copy or fill {verb} {bytes} bytes {}", identity.locate(start)),
            };
            Report::new(kind, message)
                .party("called", Party::Call(Stack::capture()))
                .memory(identity)
        };
        match (self.find(start), intent) {
            (Found::Freed(identity, free), Intent::Free) => {
                report(Kind::DoubleFree, identity).freed(free).send()
            }
            (_, Intent::Free) | (Found::Foreign(_), _) => {}
            (Found::Freed(identity, free), _) => {
                report(Kind::UseAfterFree, identity).freed(free).send()
            }
            // The rest of a registered page is the program's pageable memory.
            (Found::Stray(identity), _) if identity.noun == REGISTERED => {}
            (Found::Stray(identity), _) => report(Kind::OutOfBounds, identity).send(),
            // A copy may lie across mappings that touch.
            (Found::Live(block), _) => {
                let is_continued = block.storage.kind == MemoryKind::Mapped
                    && self.live(addresses.end - 1).is_some();
                if addresses.end > block.identity.addresses.end && !is_continued {
                    report(Kind::OutOfBounds, &block.identity).send();
                }
            }
        }
    }

    /// Makes room for a new entry.
    fn clear(&mut self, addresses: &Range<u64>) {
        while let Some(Range { start, end }) =
            self.at_or_before(addresses.end - 1).map(|entry| entry.identity.addresses.clone())
            && end > addresses.start
        {
            self.0.remove_mut(&start);
        }
    }

    fn put(&mut self, entry: Entry) {
        self.clear(&entry.identity.addresses);
        self.0.insert_mut(entry.identity.addresses.start, entry);
    }
}

const REGISTERED: &str = "a registered range";

#[derive(Default)]
pub struct Allocations {
    pub view: View,
    /// The driver's allocations, by base. One that has declared blocks is not in the view itself.
    whole: BTreeMap<u64, Entry>,
}

impl Allocations {
    pub fn allocate(&mut self, allocation: &Allocation, stack: Stack) {
        let Allocation { addresses, kind, surroundings } = allocation.clone();
        let noun = match kind {
            MemoryKind::Device => "an allocation",
            MemoryKind::Host => "a pinned or managed allocation",
            MemoryKind::Registered => REGISTERED,
            MemoryKind::Variable => "a variable",
            MemoryKind::Mapped => "a mapping",
        };
        let storage = Arc::new(Storage::new(addresses.clone(), kind));
        let entry = Entry::live(Identity { addresses, noun, stack }, storage, surroundings);
        self.whole.insert(allocation.addresses.start, entry.clone());
        self.view.put(entry);
    }

    pub fn free(&mut self, base: u64, stack: Stack) -> Option<Arc<Block>> {
        let entry = self.whole.get_mut(&base)?;
        let life = std::mem::replace(&mut entry.life, Life::Freed(stack));
        self.view.put(entry.clone());
        if let Life::Live(block) = life { Some(block) } else { None }
    }

    /// An allocation that is forgotten without having been freed has ended with its context.
    pub fn forget(&mut self, base: u64) {
        let Some(entry) = self.whole.remove(&base) else { return };
        self.view.clear(&entry.identity.addresses);
        if checker().is_on(Check::Leaks) {
            entry.report_if_leaked();
        }
    }

    /// The rest of the allocation is out of bounds from now on, until it is declared too.
    pub fn declare(&mut self, addresses: Range<u64>, stack: Stack) {
        if let Some((_, Entry { life: Life::Live(whole), surroundings, .. })) =
            self.whole.range(..=addresses.start).next_back()
            && addresses.end <= whole.identity.addresses.end
        {
            let identity = Identity { addresses, noun: "a declared block", stack };
            self.view.put(Entry::live(identity, whole.storage.clone(), surroundings.clone()));
        }
    }

    pub fn undeclare(&mut self, base: u64, stack: Stack) {
        self.view.check_call(Intent::Free, &(base..base + 1));
        let is_whole = |entry: &Entry| {
            self.whole.get(&base).is_some_and(|own| Arc::ptr_eq(&own.identity, &entry.identity))
        };
        let is_declared = |entry: &&Entry| matches!(entry.life, Life::Live(_)) && !is_whole(entry);
        if let Some(entry) = self.view.0.get(&base).filter(is_declared).cloned() {
            self.view.put(Entry { life: Life::Freed(stack), ..entry });
        }
    }

    pub fn report_leaks(&self) {
        self.whole.values().for_each(Entry::report_if_leaked);
    }
}

impl Entry {
    fn live(identity: Identity, storage: Arc<Storage>, surroundings: Range<u64>) -> Self {
        let block = Arc::new(Block::new(identity, storage));
        Self { identity: block.identity.clone(), life: Life::Live(block), surroundings }
    }

    fn report_if_leaked(&self) {
        if let Life::Live(block) = &self.life
            && matches!(block.storage.kind, MemoryKind::Device | MemoryKind::Host)
        {
            let Identity { addresses, noun, stack } = &*self.identity;
            let (base, bytes) = (addresses.start, addresses.end - addresses.start);
            let message = format!("{noun} of {bytes} bytes at {base:#x} is never freed");
            Report::new(Kind::Leak, message).party("allocated", Party::Call(stack.clone())).send();
        }
    }
}
