//! When a program that is far ahead of a stream has to wait.
//!
//! It waits only for work that the GPU can finish by itself. A *gate* is something that the program
//! may have to open: a user event, a wait for a value, or a host function. Waiting for a stream that
//! is behind a gate could deadlock, so its work queues on the host instead, without a limit.

use std::collections::HashMap;
use std::time::Duration;

use super::{Scheduler, Stream, Summary};
use crate::error::Result;
use crate::marker::{Point, WaitPolicy};

/// A wait looks for a gate after this long, and then each time that it has doubled.
const FIRST_SEARCH_AFTER: Duration = Duration::from_millis(1);
const MAX_SEARCH_INTERVAL: Duration = Duration::from_millis(50);

impl Stream {
    /// Waits until the stream has reached `point`, unless it is behind a gate. Returns whether it has.
    #[cold]
    pub fn wait_unless_gated(&self, point: Point) -> Result<bool> {
        if self.gate.lock().is_some_and(|gate| !gate.is_reached()) {
            return Ok(point.is_reached());
        }
        let gate = self.scheduler.wait_or_find_gate(point, || false)?;
        *self.gate.lock() = gate;
        Ok(point.is_reached())
    }
}

impl Scheduler {
    /// Waits until `point` is reached or `gives_up`, or returns the gate that holds the point up.
    pub fn wait_or_find_gate(
        &self,
        point: Point,
        gives_up: impl Fn() -> bool,
    ) -> Result<Option<Point>> {
        let (mut search_at, mut gate) = (FIRST_SEARCH_AFTER, None);
        self.wait_or_give_up(&point.into(), WaitPolicy::Auto, |waited| {
            if waited < search_at {
                return false;
            }
            search_at = waited + waited.min(MAX_SEARCH_INTERVAL);
            gate = find_gate(point);
            gate.is_some() || gives_up()
        })?;
        Ok(gate)
    }
}

/// Follows the waits of the step that holds up `point`, in every context. Returns a point that is
/// reached when the gate behind them opens, if there is one.
fn find_gate(point: Point) -> Option<Point> {
    let steps = Scheduler::all().into_iter().flat_map(|scheduler| scheduler.current_steps());
    let mut steps: HashMap<_, _> =
        steps.map(|step| (step.done.timeline.address(), Some(step))).collect();
    let mut awaited = vec![point];
    while let Some(point) = awaited.pop() {
        if point.is_reached() {
            continue;
        }
        // A user event has no step, and neither has a host function once it runs.
        let Some(step) = steps.get_mut(&point.timeline.address()) else {
            return Some(Point { step: point.timeline.reached() + 1, ..point });
        };
        let Some(step) = step.take() else { continue };
        if matches!(step.what, Summary::Wait(_) | Summary::HostFunction) || step.has_more_waits {
            return Some(step.done);
        }
        awaited.extend(step.obstacles());
    }
    None
}
