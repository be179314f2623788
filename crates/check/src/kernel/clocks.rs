//! Happens-before within a cluster.
//!
//! Between warps it is kept a warp at a time: what one lane releases or acquires, its warp does. Within a
//! warp, lanes are ordered only where they synchronise.

use rustc_hash::FxHashMap;
use sass::lanes::{LANES, Mask, each};
use sass::{Scope, WARPS_IN_GROUP};

use super::releases::{Covered, Node, Releases};
use super::stamps::RUN;

/// Named barriers of a block.
const BARRIERS: usize = 16;
pub const MBARRIER_BYTES: u32 = 8;

/// All that a warp has heard of, or that a barrier or a flag passes on.
#[derive(Clone, Default)]
pub struct Clock {
    /// The last epoch of each agent. A warp's own is the last that all of its lanes have heard of.
    pub epochs: Vec<u32>,
    /// What has come from other clusters.
    pub acquired: Node,
    /// What a strong write passes on to other clusters.
    pub fenced: Node,
    /// Whether the kernel that a programmatic dependent overlaps has ended.
    pub has_prerequisites_ended: bool,
}

impl Clock {
    #[inline]
    fn join(&mut self, other: &Self, releases: &Releases) {
        self.epochs.resize(self.epochs.len().max(other.epochs.len()), 0);
        self.epochs.iter_mut().zip(&other.epochs).for_each(|(own, &new)| *own = new.max(*own));
        self.acquired = releases.join(self.acquired, other.acquired);
        self.fenced = releases.join(self.fenced, other.fenced);
        self.has_prerequisites_ended |= other.has_prerequisites_ended;
    }

    /// Keeps the buffer.
    fn reset(&mut self, agents: usize, epoch: u32) {
        let mut epochs = std::mem::take(&mut self.epochs);
        epochs.clear();
        epochs.resize(agents, epoch);
        *self = Self { epochs, ..Self::default() };
    }
}

#[derive(Default)]
pub struct Warp {
    pub clock: Clock,
    epoch: u32,
    /// Whether an access has been recorded in this epoch. If not, it can go on past a release.
    is_used: bool,
    /// For each lane, the last epoch of each other that it has heard of through a partial mask.
    lanes: Option<Box<[[u32; LANES]; LANES]>>,
    /// Its clock at its last fence, which a strong write passes on within the cluster.
    fence: Option<Clock>,
    /// Whether it has fenced, and has neither stored nor reached a barrier since.
    pub is_just_fenced: bool,
    last_acquired: Node,
    /// The last node for its reads, and the epoch and the node that it had heard of then.
    reads: (Node, (u32, Node)),
    /// The fence and the word of the last flag that it has set. Repeats make no new node.
    last_flag: (Node, u64),
    /// The last whose phase it has seen complete.
    pub last_mbarrier: u32,
    cluster_arrivals: usize,
    awaits_cluster: bool,
    awaits_warpgroup: bool,
}

impl Warp {
    /// The epoch for an access that is made now.
    #[inline]
    pub fn use_epoch(&mut self) -> u32 {
        self.is_used = true;
        self.epoch
    }

    /// Returns an epoch that covers all its accesses so far, and no later one.
    fn end_epoch(&mut self) -> u32 {
        self.epoch += u32::from(std::mem::take(&mut self.is_used));
        self.epoch - 1
    }

    /// Whether `lane` has heard of an epoch of another lane of this warp, through a partial mask.
    pub fn lane_follows(&self, lane: usize, other: usize, epoch: u32) -> bool {
        self.lanes.as_ref().is_some_and(|lanes| lanes[lane][other] >= epoch)
    }
}

#[derive(Default)]
struct Mbarrier {
    arrived: Clock,
    completed: Clock,
}

#[derive(Default)]
pub struct Clocks {
    pub warps: Vec<Warp>,
    pub block_warps: usize,
    /// The epoch of the agent that stands for bulk copies.
    copy_epoch: u32,
    /// What has arrived at each named barrier of each block, and then what has exited.
    barriers: Vec<[Clock; BARRIERS + 1]>,
    /// Two generations of the cluster's barrier can be under way.
    cluster: [Clock; 2],
    /// What has arrived at each warpgroup, at the place of its first warp.
    warpgroups: FxHashMap<usize, Clock>,
    mbarriers: FxHashMap<u32, Mbarrier>,
    /// By word. Shared and global addresses are far apart.
    flags: FxHashMap<u64, Clock>,
}

const EXITED: usize = BARRIERS;

impl Clocks {
    /// Begins a cluster, and returns its first epoch. Epochs go on from the last cluster's, so what that
    /// left in the cells of shared memory precedes everything.
    pub fn start(&mut self, blocks: usize, block_warps: usize) -> u32 {
        let last = self.warps.iter().map(|warp| warp.epoch).fold(self.copy_epoch, u32::max);
        let (first, warps) = ((last + 1).next_multiple_of(RUN), blocks * block_warps);
        self.warps.resize_with(warps, Warp::default);
        for warp in &mut self.warps {
            warp.clock.reset(warps + 1, first - 1);
            *warp =
                Warp { clock: std::mem::take(&mut warp.clock), epoch: first, ..Warp::default() };
        }
        self.barriers.resize_with(blocks, Default::default);
        self.barriers.iter_mut().flatten().chain(&mut self.cluster).for_each(|it| it.reset(0, 0));
        self.warpgroups.clear();
        self.mbarriers.clear();
        self.flags.clear();
        (self.block_warps, self.copy_epoch) = (block_warps, first - 1);
        first
    }

    pub fn is_running_out(&self) -> bool {
        self.warps.iter().any(|warp| warp.epoch > u32::MAX / 2)
    }

    #[inline]
    fn publish(warp: &mut Warp, agent: usize, to: &mut Clock, releases: &Releases) {
        to.join(&warp.clock, releases);
        to.epochs[agent] = warp.end_epoch();
    }

    /// Comes before anything else that a warp does.
    #[inline(always)]
    pub fn resume(&mut self, agent: usize, releases: &Releases) {
        if self.warps[agent].awaits_warpgroup || self.warps[agent].awaits_cluster {
            self.end_waits(agent, releases);
        }
    }

    fn end_waits(&mut self, agent: usize, releases: &Releases) {
        if std::mem::take(&mut self.warps[agent].awaits_warpgroup)
            && let Some(arrived) = self.warpgroups.get(&self.warpgroup_of(agent))
        {
            self.warps[agent].clock.join(arrived, releases);
        }
        let warp = &mut self.warps[agent];
        if std::mem::take(&mut warp.awaits_cluster) {
            warp.clock.join(&self.cluster[(warp.cluster_arrivals + 1) % 2], releases);
            self.barriers.iter().for_each(|block| warp.clock.join(&block[EXITED], releases));
        }
    }

    pub fn synchronise_lanes(&mut self, agent: usize, lanes: Mask, alive: Mask) {
        let warp = &mut self.warps[agent];
        let epoch = warp.end_epoch();
        if alive & !lanes == 0 {
            warp.clock.epochs[agent] = epoch;
        } else if epoch > warp.clock.epochs[agent] {
            let table = warp.lanes.get_or_insert_with(|| Box::new([[0; LANES]; LANES]));
            let mut joined = [0; LANES];
            for lane in each(lanes) {
                joined = std::array::from_fn(|other| joined[other].max(table[lane][other]));
                joined[lane] = epoch;
            }
            each(lanes).for_each(|lane| table[lane] = joined);
        }
    }

    pub fn arrive(&mut self, agent: usize, barrier: usize, releases: &Releases) {
        let (warp, block) = (&mut self.warps[agent], &mut self.barriers[agent / self.block_warps]);
        warp.is_just_fenced = false;
        Self::publish(warp, agent, &mut block[barrier], releases);
    }

    /// A barrier counts the warps that have exited as having arrived.
    pub fn open(&mut self, rank: usize, barrier: usize, waiting: Mask, releases: &Releases) {
        let [clock, exited] = self.barriers[rank].get_disjoint_mut([barrier, EXITED]).expect("two");
        clock.join(exited, releases);
        for place in each(waiting) {
            let warp = &mut self.warps[rank * self.block_warps + place].clock;
            // It has arrived, so the barrier has all of its nodes, and new ones would only repeat them.
            (warp.acquired, warp.fenced) = (clock.acquired, clock.fenced);
            warp.join(clock, releases);
        }
        clock.reset(0, 0);
    }

    pub fn exit(&mut self, agent: usize, releases: &Releases) {
        self.arrive(agent, EXITED, releases);
    }

    pub fn arrive_at_cluster(&mut self, agent: usize, releases: &Releases) {
        let warp = &mut self.warps[agent];
        Self::publish(warp, agent, &mut self.cluster[warp.cluster_arrivals % 2], releases);
        (warp.cluster_arrivals, warp.is_just_fenced) = (warp.cluster_arrivals + 1, false);
    }

    pub fn wait_for_cluster(&mut self, agent: usize) {
        self.warps[agent].awaits_cluster = true;
    }

    fn warpgroup_of(&self, agent: usize) -> usize {
        agent - agent % self.block_warps % WARPS_IN_GROUP as usize
    }

    pub fn arrive_at_warpgroup(&mut self, agent: usize, releases: &Releases) {
        let arrived = self.warpgroups.entry(self.warpgroup_of(agent)).or_default();
        Self::publish(&mut self.warps[agent], agent, arrived, releases);
    }

    pub fn wait_for_warpgroup(&mut self, agent: usize) {
        self.warps[agent].awaits_warpgroup = true;
    }

    pub fn signal(&mut self, agent: usize, mbarrier: u32, releases: &Releases) {
        let (warp, mbarrier) =
            (&mut self.warps[agent], self.mbarriers.entry(mbarrier).or_default());
        warp.is_just_fenced = false;
        Self::publish(warp, agent, &mut mbarrier.arrived, releases);
    }

    /// Ends a phase. Returns the agent and the epoch for the copies that end with it, if it has some.
    pub fn complete(&mut self, mbarrier: u32, has_copies: bool) -> (usize, u32) {
        let Mbarrier { arrived, completed } = self.mbarriers.entry(mbarrier).or_default();
        let agent = self.warps.len();
        if has_copies {
            self.copy_epoch += 1;
            arrived.epochs[agent] = self.copy_epoch;
        }
        completed.clone_from(arrived);
        (agent, self.copy_epoch)
    }

    pub fn is_mbarrier(&self, address: u64) -> bool {
        self.mbarriers.contains_key(&(address as u32 & !(MBARRIER_BYTES - 1)))
    }

    pub fn see_phase(&mut self, agent: usize, mbarrier: u32, releases: &Releases) {
        self.warps[agent].last_mbarrier = mbarrier;
        if let Some(mbarrier) = self.mbarriers.get(&(mbarrier & !(MBARRIER_BYTES - 1))) {
            self.warps[agent].clock.join(&mbarrier.completed, releases);
        }
    }

    pub fn fence(&mut self, agent: usize, scope: Scope, cluster: u64, releases: &Releases) {
        let warp = &mut self.warps[agent];
        let mut clock = warp.clock.clone();
        clock.epochs[agent] = warp.end_epoch();
        if scope >= Scope::Gpu {
            warp.clock.fenced =
                releases.fence(Covered::All { cluster }, &clock.epochs, clock.acquired);
        }
        (warp.fence, warp.is_just_fenced) = (Some(clock), true);
    }

    /// A strong write of some words.
    pub fn release(
        &mut self,
        agent: usize,
        words: impl Iterator<Item = u64> + Clone,
        is_global: bool,
        releases: &Releases,
    ) {
        let warp = &self.warps[agent];
        if is_global && warp.clock.fenced != Node::NONE {
            releases.release(words.clone(), warp.clock.fenced);
        }
        if let Some(fence) = &warp.fence {
            words.for_each(|word| self.flags.entry(word).or_default().join(fence, releases));
        }
    }

    /// One thread sets a flag in global memory. Reads that its warp has heard of have their values, so
    /// others may overwrite those. Thrust's algorithms that work in place count on that.
    pub fn release_reads(&mut self, agent: usize, cluster: u64, word: u64, releases: &Releases) {
        let Warp { clock, reads: (node, heard), .. } = &mut self.warps[agent];
        let now = (clock.epochs[agent], clock.acquired);
        if std::mem::replace(heard, now) != now {
            *node = releases.fence(Covered::Reads { cluster }, &clock.epochs, clock.acquired);
        }
        releases.release([word].into_iter(), *node);
    }

    /// One thread sets a flag in global memory after a fence. Whoever reads it follows that write too.
    pub fn release_flag(&mut self, agent: usize, cluster: u64, word: u64, releases: &Releases) {
        let warp = &mut self.warps[agent];
        let now = (warp.clock.fenced, word);
        if now.0 != Node::NONE && std::mem::replace(&mut warp.last_flag, now) != now {
            let mut epochs = vec![0; warp.clock.epochs.len()];
            epochs[agent] = warp.epoch;
            let node = releases.fence(Covered::Flag { cluster, word }, &epochs, Node::NONE);
            releases.release([word].into_iter(), node);
        }
    }

    /// A strong read of some words. The fence that should follow is not insisted on: compiled code shows an
    /// acquire only as a hint to the cache.
    pub fn acquire(
        &mut self,
        agent: usize,
        words: impl Iterator<Item = u64> + Clone,
        is_global: bool,
        releases: &Releases,
    ) {
        let Warp { clock, last_acquired, .. } = &mut self.warps[agent];
        if is_global {
            clock.acquired = releases.acquire(words.clone(), clock.acquired, last_acquired);
        }
        if !self.flags.is_empty() {
            words
                .filter_map(|word| self.flags.get(&word))
                .for_each(|flag| clock.join(flag, releases));
        }
    }
}
