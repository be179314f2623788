//! Special registers, clocks, fences and traps.

use std::sync::LazyLock;
use std::sync::atomic::{self, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::{Flow, Semantics, faulting, nothing};
use crate::decode::{Decoder, SLOT_A};
use crate::fault::FaultKind;
use crate::lanes::{ALL, LANES, Lanes, first, high, per_lane};
use crate::machine::Machine;
use crate::warp::{Status, Warp};

/// The SM clock that kernels see: an H100's highest.
const CLOCK_MHZ: u64 = 1980;
const WARPS_PER_SM: u32 = 64;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// The time that kernels read from `%globaltimer`: nanoseconds since 1970.
pub fn global_timer_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

/// The SM clock follows the host's, so that a kernel that waits a number of cycles takes as long as
/// it would on a GPU.
fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    (START.elapsed().as_nanos() * u128::from(CLOCK_MHZ) / 1000) as u64
}

/// The numbers of the special registers.
mod special {
    pub const LANE: u32 = 0x00;
    pub const VIRTUAL_CONFIG: u32 = 0x02;
    pub const VIRTUAL_ID: u32 = 0x03;
    pub const THREAD_X: u32 = 0x21;
    pub const THREAD_Z: u32 = 0x23;
    pub const BLOCK_X: u32 = 0x25;
    pub const BLOCK_Z: u32 = 0x27;
    pub const BLOCK_THREADS: u32 = 0x28;
    pub const LOCAL_WINDOW_HIGH: u32 = 0x2e;
    pub const SHARED_WINDOW_HIGH: u32 = 0x2f;
    pub const SHARED_WINDOW_LOW: u32 = 0x30;
    pub const SHARED_BYTES: u32 = 0x32;
    pub const LOCAL_WINDOW_LOW: u32 = 0x34;
    pub const LOCAL_LOW_BYTES: u32 = 0x36;
    pub const STACK_BOTTOM: u32 = 0x37;
    pub const LANES_EQUAL: u32 = 0x38;
    pub const LANES_BELOW: u32 = 0x39;
    pub const LANES_UP_TO: u32 = 0x3a;
    pub const LANES_ABOVE: u32 = 0x3b;
    pub const LANES_FROM: u32 = 0x3c;
    pub const SM: u32 = 0x43;
    pub const CLOCK_LOW: u32 = 0x50;
    pub const CLOCK_HIGH: u32 = 0x51;
    pub const TIMER_LOW: u32 = 0x52;
    pub const TIMER_HIGH: u32 = 0x53;
    pub const FIRST_COUNTER: u32 = 0x64;
    pub const LAST_COUNTER: u32 = 0x73;
    pub const CLUSTER_RANK: u32 = 0x88;
    pub const ZERO: u32 = 0xff;
}

const SPECIAL_REGISTER: std::ops::Range<u32> = 72..80;

/// Reads a special register. The second argument tells the axes of a coordinate apart.
type Reader = fn(&Warp, &Machine, usize) -> Lanes;

fn reader(number: u32) -> Option<(Reader, usize)> {
    use special::*;
    let reader: Reader = match number {
        THREAD_X..=THREAD_Z => return Some((thread_index, (number - THREAD_X) as usize)),
        BLOCK_X..=BLOCK_Z => {
            let read: Reader = |_, m, axis| Lanes::splat(m.block.index[axis]);
            return Some((read, (number - BLOCK_X) as usize));
        }
        LANE => |_, _, _| lanes!(|lane| lane as u32),
        VIRTUAL_CONFIG => |_, _, _| Lanes::splat(WARPS_PER_SM << 8 | LANES as u32),
        VIRTUAL_ID => |warp, _, _| lanes!(|lane| warp.index << 8 | lane as u32),
        BLOCK_THREADS => |_, m, _| Lanes::splat(m.grid.block_threads()),
        LOCAL_WINDOW_HIGH => |_, m, _| Lanes::splat(high(m.grid.local_window)),
        LOCAL_WINDOW_LOW => |_, m, _| Lanes::splat(m.grid.local_window as u32),
        SHARED_WINDOW_HIGH => |_, m, _| Lanes::splat(high(m.grid.shared_window)),
        SHARED_WINDOW_LOW => |_, m, _| Lanes::splat(m.grid.shared_window as u32),
        SHARED_BYTES => |_, m, _| Lanes::splat(m.grid.shared_bytes),
        LOCAL_LOW_BYTES => |_, m, _| Lanes::splat(m.grid.local_low_bytes),
        STACK_BOTTOM => |_, m, _| {
            Lanes::splat(crate::LOCAL_WINDOW_BYTES.saturating_sub(m.grid.local_high_bytes))
        },
        LANES_EQUAL => |_, _, _| lanes!(|lane| 1 << lane),
        LANES_BELOW => |_, _, _| lanes!(|lane| !(ALL << lane)),
        LANES_UP_TO => |_, _, _| lanes!(|lane| !(ALL << lane << 1)),
        LANES_ABOVE => |_, _, _| lanes!(|lane| ALL << lane << 1),
        LANES_FROM => |_, _, _| lanes!(|lane| ALL << lane),
        SM => |_, m, _| Lanes::splat(m.block.sm),
        CLOCK_LOW => |_, _, _| Lanes::splat(clock() as u32),
        CLOCK_HIGH => |_, _, _| Lanes::splat(high(clock())),
        TIMER_LOW => |_, _, _| Lanes::splat(global_timer_ns() as u32),
        TIMER_HIGH => |_, _, _| Lanes::splat(high(global_timer_ns())),
        CLUSTER_RANK => |_, m, _| Lanes::splat(m.block.rank),
        // Performance counters stand still unless a profiler has set them up.
        ZERO | FIRST_COUNTER..=LAST_COUNTER => |_, _, _| Lanes::splat(0),
        _ => return None,
    };
    Some((reader, 0))
}

/// One axis of `threadIdx`, counted up from the first lane to spare the divisions.
fn thread_index(warp: &Warp, machine: &Machine, axis: usize) -> Lanes {
    let (mut thread, [width, height, _]) = (warp.thread(machine.grid, 0), machine.grid.block_dim);
    if thread[0] + LANES as u32 <= width {
        let step = u32::from(axis == 0);
        return lanes!(|lane| thread[axis] + lane as u32 * step);
    }
    let mut values = Lanes::default();
    for value in values.iter_mut() {
        *value = thread[axis];
        thread = match thread {
            [x, y, z] if x + 1 < width => [x + 1, y, z],
            [_, y, z] if y + 1 < height => [0, y + 1, z],
            [_, _, z] => [0, 0, z + 1],
        };
    }
    values
}

pub fn s2r(d: &mut Decoder) -> Semantics {
    let (dst, uniform) = (d.dst(), d.uniform);
    let Some((read, axis)) = reader(d.field(SPECIAL_REGISTER)) else {
        d.refuse("unknown special register");
        return nothing();
    };
    vectorised!(d, |warp, machine| {
        let values = read(warp, machine, axis);
        let values = if uniform { Lanes::splat(values[first(warp.flow.active)]) } else { values };
        warp.registers.set(dst, values);
        Ok(Flow::Next)
    })
}

pub fn cs2r(d: &mut Decoder) -> Semantics {
    if !d.flag(80) {
        return s2r(d);
    }
    let dst = d.dst_words(2);
    let read: fn() -> u64 = match d.field(SPECIAL_REGISTER) {
        special::CLOCK_LOW => clock,
        special::TIMER_LOW => global_timer_ns,
        number => {
            d.require(matches!(
                number,
                special::ZERO | special::FIRST_COUNTER..=special::LAST_COUNTER
            ));
            || 0
        }
    };
    compute!(d, |r| {
        let value = read();
        r.set_wide(dst, &per_lane(|_| value));
    })
}

pub fn nanosleep(d: &mut Decoder) -> Semantics {
    // `.SYNCS` also wakes when an mbarrier changes, so waking at once is always right for it.
    let (nanoseconds, until_mbarrier) = (d.b(), d.flag(84));
    d.ignore(85..87);
    d.unconditional();
    Box::new(move |warp, _| {
        let r = &warp.registers;
        let time = Duration::from_nanos(r.get(&nanoseconds)[first(r.enabled)].into());
        if warp.flow.give_way() {
            return Ok(Flow::Jump);
        }
        warp.status = match until_mbarrier {
            true => Status::Polling,
            false => Status::Asleep { until: Instant::now() + time.min(LONGEST_SLEEP) },
        };
        Ok(Flow::Pause)
    })
}

/// A block never leaves its host thread within a turn, so only wider scopes need a fence.
pub fn membar(d: &mut Decoder) -> Semantics {
    let block_scope = d.field(76..79) == 0;
    d.ignore(73..74);
    d.ignore(79..81);
    if block_scope {
        return nothing();
    }
    Box::new(|_, _| {
        atomic::fence(Ordering::SeqCst);
        Ok(Flow::Next)
    })
}

/// Orders asynchronous copies, which here finish at once.
pub fn fence(d: &mut Decoder) -> Semantics {
    d.ignore(72..73);
    nothing()
}

/// Waits for earlier instructions, which here have finished.
pub fn depbar(d: &mut Decoder) -> Semantics {
    d.ignore(32..48);
    nothing()
}

/// Prefetches, writes back or invalidates caches, of which there are none.
pub fn cctl(d: &mut Decoder) -> Semantics {
    d.general(SLOT_A, 1);
    d.ignore(32..92);
    nothing()
}

/// Signals a performance monitor.
pub fn pmtrig(d: &mut Decoder) -> Semantics {
    d.ignore(32..48);
    d.unconditional();
    nothing()
}

pub fn nop(_: &mut Decoder) -> Semantics {
    nothing()
}

pub fn bpt(d: &mut Decoder) -> Semantics {
    const TRAP: u32 = 3;
    let (mode, code) = (d.field(84..87), d.field(34..37));
    faulting(if mode == TRAP && code != 0 { FaultKind::Trap } else { FaultKind::Breakpoint })
}
