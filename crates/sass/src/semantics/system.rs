//! Special registers, clocks, fences and traps.

use std::sync::LazyLock;
use std::sync::atomic::{self, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::{Builder, Flow, Semantics, faulting, nothing, reporting};

use crate::compile::Environment;
use crate::fault::FaultKind;
use crate::inst::{Scope, Value};
use crate::lanes::{ALL, LANES, Lanes, first, high, per_lane};
use crate::machine::Machine;
use crate::observer::Event;
use crate::operations::Pairs;
use crate::registers::{Reg, RegisterFile, Src};
use crate::warp::{Status, Warp};

const MAX_SLEEP: Duration = Duration::from_millis(1);

/// The time that kernels read from `%globaltimer`: nanoseconds since 1970.
pub fn global_timer_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

/// The SM clock follows the host's, so that a kernel that waits a number of cycles takes as long as
/// it would on a GPU.
fn clock(machine: &Machine) -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let cycles_per_millisecond = u128::from(machine.grid.profile.board.sm_clock_khz);
    (START.elapsed().as_nanos() * cycles_per_millisecond / 1_000_000) as u64
}

/// Reads a special register.
type Reader = fn(&Warp, &Machine) -> Lanes;

/// How to read the special register with this name.
fn special_register(name: &str) -> Option<Reader> {
    Some(match name {
        "SR_LANEID" => |_, _| lanes!(|lane| lane as u32),
        "SR_VIRTCFG" => |_, m| Lanes::splat(m.grid.limits().warps_per_sm() << 8 | LANES as u32),
        "SR_VIRTID" => |warp, _| lanes!(|lane| warp.index << 8 | lane as u32),
        "SR_TID" => |warp, _| {
            let [x, y, z] = [0, 1, 2].map(|axis| warp.registers.row(Reg::THREAD_INDEX.plus(axis)));
            lanes!(|lane| x[lane] | y[lane] << 16 | z[lane] << 26)
        },
        "SR_TID.X" => |warp, _| *warp.registers.row(Reg::THREAD_INDEX),
        "SR_TID.Y" => |warp, _| *warp.registers.row(Reg::THREAD_INDEX.plus(1)),
        "SR_TID.Z" => |warp, _| *warp.registers.row(Reg::THREAD_INDEX.plus(2)),
        "SR_CTAID.X" => |_, m| Lanes::splat(m.block.index[0]),
        "SR_CTAID.Y" => |_, m| Lanes::splat(m.block.index[1]),
        "SR_CTAID.Z" => |_, m| Lanes::splat(m.block.index[2]),
        "SR_NTID" => |_, m| Lanes::splat(m.grid.block_threads()),
        "SR_LWINHI" => |_, m| Lanes::splat(high(m.grid.local_window)),
        "SR_SWINHI" => |_, m| Lanes::splat(high(m.grid.shared_window)),
        "SR_SWINLO" => |_, m| Lanes::splat(m.grid.shared_window as u32),
        "SR_SMEMSZ" => |_, m| Lanes::splat(m.grid.shared_bytes),
        "SR_LWINLO" => |_, m| Lanes::splat(m.grid.local_window as u32),
        "SR_LMEMLOSZ" => |_, m| Lanes::splat(m.grid.local_low_bytes),
        "SR_LMEMHIOFF" => {
            |_, m| Lanes::splat(m.grid.local_window_bytes().saturating_sub(m.grid.local_high_bytes))
        }
        "SR_EQMASK" => |_, _| lanes!(|lane| 1 << lane),
        "SR_LTMASK" => |_, _| lanes!(|lane| !(ALL << lane)),
        "SR_LEMASK" => |_, _| lanes!(|lane| !(ALL << lane << 1)),
        "SR_GTMASK" => |_, _| lanes!(|lane| ALL << lane << 1),
        "SR_GEMASK" => |_, _| lanes!(|lane| ALL << lane),
        "SR_VIRTUALSMID" => |_, m| Lanes::splat(m.block.sm),
        "SR_CLOCKLO" => |_, m| Lanes::splat(clock(m) as u32),
        "SR_CLOCKHI" => |_, m| Lanes::splat(high(clock(m))),
        "SR_GLOBALTIMERLO" => |_, _| Lanes::splat(global_timer_ns() as u32),
        "SR_GLOBALTIMERHI" => |_, _| Lanes::splat(high(global_timer_ns())),
        "SR_CgaCtaId" => |_, m| Lanes::splat(m.block.rank),
        // A launch has one shape of cluster, whose words are the first of two sets in bank 0.
        "SR_CgaSize" => |_, _| Lanes::splat(0),
        "SRZ" => |_, _| Lanes::splat(0),
        // Performance counters stand still unless a profiler has set them up.
        _ if name.starts_with("SR_PM") => |_, _| Lanes::splat(0),
        _ => return None,
    })
}

pub fn s2r(op: &mut Builder) -> Semantics {
    let (dst, uniform) = (op.dst(), op.inst.is_uniform);
    let read = op.operand(|it| match it.value {
        Value::Keyword(name) => Some(name).zip(special_register(name)),
        _ => None,
    });
    let Some((name, read)) = read else {
        return faulting(FaultKind::NotModelled("its special register"));
    };
    let axis = |prefix: &str| {
        ["X", "Y", "Z"].into_iter().position(|it| name.strip_prefix(prefix) == Some(it))
    };
    let row = match name {
        "SRZ" => Some(Reg::ZERO),
        "SR_LANEID" => Some(Reg::LANE),
        _ => axis("SR_TID.").map(|axis| Reg::THREAD_INDEX.plus(axis)),
    };
    if let Some(row) = row.filter(|_| !uniform) {
        return compilable!(op, |r| r.set(dst, r.read(&Src::Reg(row))));
    }
    let block_word = axis("SR_CTAID.").or((name == "SR_CgaCtaId").then_some(Environment::RANK));
    if let Some(word) = block_word
        && let Some(mut tracer) = op.trace()
    {
        tracer.set(dst, tracer.block_word(word));
    }
    vectorised!(op, |warp, machine| {
        let values = read(warp, machine);
        let values = if uniform { Lanes::splat(values[first(warp.flow.active)]) } else { values };
        warp.registers.set(dst, values);
        Ok(Flow::Next)
    })
}

pub fn cs2r(op: &mut Builder) -> Semantics {
    if op.has("32") {
        return s2r(op);
    }
    let dst = op.dst();
    let read: fn(&Machine) -> u64 = match op.keyword() {
        Some("SR_CLOCKLO") => clock,
        Some("SR_GLOBALTIMERLO") => |_| global_timer_ns(),
        // SRZ, or a performance counter.
        _ => {
            return compilable!(op, |r| r
                .set_pairs(dst, Pairs { low: r.splat(0), high: r.splat(0) }));
        }
    };
    vectorised!(op, |warp, machine| {
        let value = read(machine);
        warp.registers.set_wide(dst, &per_lane(|_| value));
        Ok(Flow::Next)
    })
}

pub fn nanosleep(op: &mut Builder) -> Semantics {
    // `.SYNCS` also wakes when an mbarrier changes, so waking at once is always right for it.
    let (nanoseconds, until_mbarrier) = (op.src(), op.has("SYNCS"));
    Box::new(move |warp, _| {
        let r = &warp.registers;
        let time = Duration::from_nanos(r.get(&nanoseconds)[first(r.enabled)].into());
        if warp.flow.give_way() {
            return Ok(Flow::Jump);
        }
        warp.status = match until_mbarrier {
            true => Status::Polling,
            false => Status::Asleep { until: Instant::now() + time.min(MAX_SLEEP) },
        };
        Ok(Flow::Pause)
    })
}

/// A block never leaves its host thread within a turn, so only wider scopes need a fence.
pub fn membar(op: &mut Builder) -> Semantics {
    let scopes = [Scope::Block, Scope::Sm, Scope::Gpu, Scope::System, Scope::System];
    let scope = op.select("CTA SM GPU SYS VC", &scopes);
    op.given("PARTIAL");
    let event = Event::Fence { scope, is_sequential: op.has("SC") };
    if scope == Scope::Block {
        return reporting(event);
    }
    Box::new(move |_, machine| {
        machine.report(|| event);
        atomic::fence(Ordering::SeqCst);
        Ok(Flow::Next)
    })
}

/// Orders asynchronous copies, which here finish at once.
pub fn fence(_: &mut Builder) -> Semantics {
    reporting(Event::ProxyFence)
}

/// Waits for earlier instructions, which here have finished.
pub fn depbar(op: &mut Builder) -> Semantics {
    let pending = op.number();
    op.take_all();
    op.trace();
    reporting(Event::WaitForGroups { pending })
}

pub fn nop(op: &mut Builder) -> Semantics {
    op.take_all();
    op.trace();
    nothing()
}

/// An acquire is a strong load and then this invalidation, so later loads must not pass it on a
/// host that reorders them.
pub fn cctl(op: &mut Builder) -> Semantics {
    op.take_all();
    Box::new(|_, _| {
        atomic::fence(Ordering::Acquire);
        Ok(Flow::Next)
    })
}

/// `griddepcontrol.launch_dependents`. One thread's call counts for its whole block.
pub fn preexit(_: &mut Builder) -> Semantics {
    Box::new(|warp, _| {
        warp.status = Status::Triggering;
        Ok(Flow::Pause)
    })
}

/// `griddepcontrol.wait`.
pub fn acqbulk(_: &mut Builder) -> Semantics {
    Box::new(|warp, machine| {
        machine.report(|| Event::GridDependencyWait);
        if !machine.grid.awaits_prerequisites() {
            return Ok(Flow::Next);
        }
        warp.status = Status::AwaitingPrerequisites;
        Ok(Flow::Pause)
    })
}

pub fn bpt(op: &mut Builder) -> Semantics {
    let (is_trap, code) = (op.select("TRAP INT", &[true, false]), op.number());
    faulting(if is_trap && code != 0 { FaultKind::Trap } else { FaultKind::Breakpoint })
}
