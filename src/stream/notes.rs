//! Streams, as the checker hears of them.
//!
//! A marker leaves out the points that have been reached, but the checker needs the order that the program
//! asked for, and not the one that was left to enforce. So it hears of each wait as it is asked for, and
//! while it listens, a snapshot is always a step of its own.

use super::{Role, Stream, StreamGuard, Work};
use crate::check::{self, Awaited, Note, Side};
use crate::error::Result;
use crate::marker::{Marker, Point};
use crate::qmd::Purpose;

impl From<Role> for check::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::Legacy => Self::Legacy,
            Role::Blocking => Self::Blocking,
            Role::NonBlocking => Self::NonBlocking,
            Role::Barrier => Self::Barrier,
            Role::Branch | Role::Setup => Self::Internal,
        }
    }
}

#[cold]
pub(super) fn tell_step(done: Point, work: &Work<'_>) {
    let work = match work {
        Work::Launch { launch, parameters, .. } if matches!(launch.purpose, Purpose::Kernel) => {
            check::Work::Kernel {
                entry: launch.entry,
                parameters,
                shared_bytes: launch.shared_bytes(),
                is_programmatic: launch.is_programmatic,
            }
        }
        Work::Wait { condition, .. } => {
            check::Work::WaitForValue { address: condition.word.address }
        }
        Work::Write(word) | Work::Reduce(word, _) => {
            check::Work::WriteValue { address: word.address, bytes: word.bytes().into() }
        }
        _ => check::Work::Other,
    };
    check::tell(|| Note::Step(done.into(), work));
}

/// The program knows that `marker` is complete.
#[inline]
pub fn tell_complete(marker: &Marker) {
    if check::is_on() {
        for &point in marker.points().iter().filter(|point| point.is_reached()) {
            check::watching(|| Awaited::Point(point.into()), || (), |()| true);
        }
    }
}

impl Stream {
    /// Its later steps follow some work.
    #[inline]
    pub fn tell_wait(&self, awaited: Awaited) {
        check::tell(|| Note::Wait { timeline: self.timeline.address(), awaited });
    }

    /// Its later steps follow work that the driver orders by other means than waits.
    pub fn tell_gate(&self) {
        check::tell(|| Note::Gate { timeline: self.timeline.address() });
    }

    pub(super) fn as_awaited(&self) -> Awaited {
        Awaited::Stream(self.timeline.address())
    }
}

impl StreamGuard<'_> {
    /// Queues a step that stands for the copy or the fill that comes next.
    #[cold]
    pub fn tell_transfer(
        &mut self,
        to: Option<Side>,
        from: Option<Side>,
        extent: [u64; 3],
    ) -> Result<()> {
        let point = self.settle()?.into();
        check::tell(|| Note::Transfer { point, to, from, extent });
        Ok(())
    }
}
