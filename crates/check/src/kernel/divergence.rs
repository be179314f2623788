//! Barriers and masks that not all of their threads reach.
//!
//! Hardware counts a thread that has exited as having arrived, and `if (i >= n) return;` relies on it. A
//! thread that *skips* a barrier looks the same, except that it goes on to do what the others do after the
//! barrier. So it is reported when they make the very store that was its last.

use check_log::Kind;
use sass::Origin;
use sass::lanes::{Mask, first, has};

/// A lane of an agent, at an instruction.
#[derive(Clone, Copy)]
pub struct Place {
    pub agent: usize,
    pub lane: usize,
    pub pc: u64,
}

impl Place {
    fn of(agent: usize, origin: &Origin) -> Self {
        Self { agent, lane: first(origin.lanes), pc: origin.pc }
    }
}

pub struct Complaint {
    pub kind: Kind,
    pub message: &'static str,
    pub parties: Vec<(&'static str, Place)>,
}

/// Lanes, and the last store that they made.
#[derive(Clone, Copy)]
struct Store {
    pc: u64,
    lanes: Mask,
}

/// A barrier that opened without a thread, and that thread's last store.
#[derive(Clone, Copy)]
struct Suspect {
    kind: Kind,
    barrier: Place,
    absentee: Place,
}

/// Lanes that wait for the members of a mask.
struct Meeting {
    members: Mask,
    arrived: Mask,
    place: Place,
}

#[derive(Default)]
struct Warp {
    /// Since the lanes' last barrier.
    stores: Vec<Store>,
    /// Those of the lanes that have exited.
    final_stores: Vec<Store>,
    meetings: Vec<Meeting>,
    /// Where it waits for its whole block.
    at_barrier: Option<Place>,
    suspects: Vec<Suspect>,
    has_exited: bool,
    /// Whether it has looked at shared memory or an mbarrier since the cluster last got anywhere.
    is_polling: bool,
    is_waiting: bool,
}

#[derive(Default)]
pub struct Divergence {
    warps: Vec<Warp>,
    block_warps: usize,
    /// For each block, two warps that passed different barriers together.
    mismatches: Vec<Option<[Place; 2]>>,
    pub last_poll: Option<Place>,
    pub complaints: Vec<Complaint>,
}

impl Warp {
    fn suspect(&mut self, kind: Kind, barrier: Place, absentee: Place) {
        let new = Suspect { kind, barrier, absentee };
        match self.suspects.iter_mut().find(|known| known.absentee.pc == absentee.pc) {
            None => self.suspects.push(new),
            // The compiler gathers a warp's lanes, with a mask of its own, just before a barrier.
            Some(known) if (known.kind, kind) == (Kind::Mask, Kind::Barrier) => *known = new,
            Some(_) => {}
        }
    }
}

impl Divergence {
    pub fn start(&mut self, blocks: usize, block_warps: usize) {
        self.warps.resize_with(blocks * block_warps, Warp::default);
        for warp in &mut self.warps {
            let (mut stores, mut final_stores) =
                (std::mem::take(&mut warp.stores), std::mem::take(&mut warp.final_stores));
            stores.clear();
            final_stores.clear();
            *warp = Warp { stores, final_stores, ..Warp::default() };
        }
        self.mismatches.clear();
        self.mismatches.resize(blocks, None);
        (self.block_warps, self.last_poll) = (block_warps, None);
    }

    #[inline]
    pub fn store(&mut self, agent: usize, &Origin { pc, lanes, .. }: &Origin) {
        let Warp { stores, suspects, .. } = &mut self.warps[agent];
        stores.retain_mut(|store| {
            store.lanes &= !lanes;
            store.lanes != 0
        });
        stores.push(Store { pc, lanes });
        for Suspect { kind, barrier, absentee } in
            suspects.extract_if(.., |it| it.absentee.pc == pc)
        {
            let message = match kind {
                Kind::Mask => {
                    "a thread that a mask names skips the call, and goes on with the others"
                }
                _ => "a thread skips a barrier of its block, and goes on with the others",
            };
            let parties = vec![("reached", barrier), ("skipped on the way to this", absentee)];
            self.complaints.push(Complaint { kind, message, parties });
        }
    }

    /// Returns the lanes that have now all met, if any.
    pub fn meet(
        &mut self,
        agent: usize,
        origin: &Origin,
        lanes: Mask,
        members: Mask,
    ) -> Option<Mask> {
        let place = Place { agent, lane: first(lanes), pc: origin.pc };
        if lanes & !members != 0 {
            let parties = vec![("called", Place { lane: first(lanes & !members), ..place })];
            let message = "a thread gives a mask that does not name it";
            self.complaints.push(Complaint { kind: Kind::Mask, message, parties });
        }
        let meetings = &mut self.warps[agent].meetings;
        match meetings.iter_mut().find(|meeting| meeting.members == members) {
            Some(meeting) => meeting.arrived |= lanes,
            None => meetings.push(Meeting { members, arrived: lanes, place }),
        }
        self.end_meeting(agent, origin.alive)
    }

    /// Ends a meeting that waits for no lane that is still `alive`.
    pub fn end_meeting(&mut self, agent: usize, alive: Mask) -> Option<Mask> {
        let warp = &mut self.warps[agent];
        let is_complete = |it: &mut Meeting| it.members & alive & !it.arrived == 0;
        let Meeting { members, arrived, place } =
            warp.meetings.extract_if(.., is_complete).next()?;
        for Store { pc, lanes } in warp.final_stores.clone() {
            if lanes & members != 0 {
                warp.suspect(Kind::Mask, place, Place { agent, lane: first(lanes & members), pc });
            }
        }
        warp.stores.iter_mut().for_each(|store| store.lanes &= !arrived);
        Some(arrived)
    }

    pub fn exit(&mut self, agent: usize, lanes: Mask, is_last: bool) {
        let warp = &mut self.warps[agent];
        let own = warp.stores.iter().map(|store| Store { lanes: store.lanes & lanes, ..*store });
        warp.final_stores.extend(own.filter(|store| store.lanes != 0));
        warp.has_exited = is_last;
    }

    pub fn arrive(&mut self, agent: usize, origin: &Origin, is_for_whole_block: bool, waits: bool) {
        let (warp, place) = (&mut self.warps[agent], Place::of(agent, origin));
        warp.is_waiting = waits;
        if is_for_whole_block
            && let Some(other) = warp.at_barrier.replace(place).filter(|other| other.pc != place.pc)
        {
            let message = "the threads of one warp wait at different barriers";
            let parties = vec![("reached", other), ("reached", place)];
            self.complaints.push(Complaint { kind: Kind::Barrier, message, parties });
        }
    }

    pub fn open(&mut self, rank: usize, waiting: Mask) {
        let agents = rank * self.block_warps..(rank + 1) * self.block_warps;
        let absentees = Vec::from_iter(agents.clone().flat_map(|agent| {
            let stores = self.warps[agent].final_stores.iter();
            stores.map(move |store| Place { agent, lane: first(store.lanes), pc: store.pc })
        }));
        let has_lost_warp = self.warps[agents.clone()].iter().any(|warp| warp.has_exited);
        let mut first_place = None::<Place>;
        for place in sass::lanes::each(waiting) {
            let warp = &mut self.warps[agents.start + place];
            warp.stores.clear();
            warp.is_waiting = false;
            let Some(barrier) = warp.at_barrier.take() else { continue };
            absentees.iter().for_each(|&absentee| warp.suspect(Kind::Barrier, barrier, absentee));
            let other = *first_place.get_or_insert(barrier);
            if other.pc != barrier.pc && !has_lost_warp {
                self.mismatches[rank].get_or_insert([other, barrier]);
            }
        }
        // Warps with different roles may each have their own copy of a barrier, but then have as many.
        if let Some([a, b]) =
            self.mismatches[rank].take_if(|_| has_lost_warp && first_place.is_some())
        {
            let message = "warps pair up different barriers, and some have one left over";
            let parties = vec![("reached", a), ("reached", b)];
            self.complaints.push(Complaint { kind: Kind::Barrier, message, parties });
        }
    }

    #[inline]
    pub fn poll(&mut self, agent: usize, origin: &Origin) {
        self.warps[agent].is_polling = true;
        self.last_poll = Some(Place::of(agent, origin));
    }

    pub fn forget_polls(&mut self) {
        self.warps.iter_mut().for_each(|warp| warp.is_polling = false);
    }

    /// Whether all the warps of a lone block are among `warps`, or have exited.
    pub fn are_all(&self, warps: Mask) -> bool {
        (0..).zip(&self.warps).all(|(place, warp)| warp.has_exited || has(warps, place))
    }

    /// Whether every warp waits for another of the cluster.
    pub fn is_stuck(&self) -> bool {
        self.warps.iter().all(|warp| warp.has_exited || warp.is_waiting || warp.is_polling)
    }
}
