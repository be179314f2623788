//! Which block of global memory an address is in, and between which addresses a launch has used each.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::checker;
use crate::memory::{Block, Found, View};

/// A block, or addresses that are not the program's.
pub struct Region {
    pub addresses: Range<u64>,
    pub block: Option<Arc<Block>>,
    /// What has been read, and what written. Each is empty at first.
    touched: [Range<u64>; 2],
}

impl Region {
    #[inline]
    pub fn holds(&self, addresses: &Range<u64>) -> bool {
        self.addresses.start <= addresses.start && addresses.end <= self.addresses.end
    }

    #[inline]
    pub fn touch(&mut self, addresses: &Range<u64>, is_write: bool) {
        let all = &mut self.touched[usize::from(is_write)];
        *all = all.start.min(addresses.start)..all.end.max(addresses.end);
    }
}

#[derive(Default)]
pub struct Regions {
    pub all: Vec<Region>,
    /// Their places in `all`, by first address.
    by_address: BTreeMap<u64, usize>,
}

impl Regions {
    /// The place of the region that holds `address`. `None` if an access there is wrong.
    pub fn find(&mut self, view: &View, address: u64) -> Option<usize> {
        let known = self.by_address.range(..=address).next_back().map(|(_, &place)| place);
        if let Some(place) = known.filter(|&place| self.all[place].addresses.contains(&address)) {
            return Some(place);
        }
        let of_block = |block: &Arc<Block>| (block.identity.addresses.clone(), Some(block.clone()));
        let (addresses, block) = match view.find(address) {
            Found::Live(block) => of_block(block),
            Found::Foreign(addresses) => (addresses, None),
            Found::Freed(..) => return None,
            // A kernel that is running may be handed memory that was allocated since.
            Found::Stray(_) => of_block(checker().program.lock().allocations.view.live(address)?),
        };
        let untouched = || Range { start: u64::MAX, end: 0 };
        self.by_address.insert(addresses.start, self.all.len());
        self.all.push(Region { addresses, block, touched: [untouched(), untouched()] });
        Some(self.all.len() - 1)
    }

    /// Each block, with whether it was written or read, and between which addresses.
    pub fn into_touched(self) -> impl Iterator<Item = (Arc<Block>, bool, Range<u64>)> {
        self.all.into_iter().flat_map(|Region { block, touched, .. }| {
            let kinds = [false, true].into_iter().zip(touched).filter(|(_, it)| !it.is_empty());
            kinds.filter_map(move |(is_write, addresses)| {
                Some((block.clone()?, is_write, addresses))
            })
        })
    }
}
