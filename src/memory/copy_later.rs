//! Copies for graphs, which touch pageable memory when their turn comes, not when they are queued.

use std::sync::Arc;

use super::copy::{Copy, Place, Side};
use crate::core::ContextCore;
use crate::error::Result;
use crate::stream::Stream;

impl Copy {
    pub fn run_later(&self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        // A copy that is out of reach tells the checker itself, once it has made its waits.
        if self.is_within_reach(context) {
            self.tell(stream)?;
        }
        self.queue_later(context, stream)
    }

    fn queue_later(&self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        self.note_user(context);
        let is_on_host = |place| matches!(place, Place::Pageable | Place::Shared);
        match self.places {
            (Place::Pageable, other) | (other, Place::Pageable) if is_on_host(other) => {
                self.leave_to_cpu(stream)
            }
            (Place::Pageable, _) | (_, Place::Pageable) => self.run_through_buffer(context, stream),
            _ => match self.steps().filter(|_| self.is_within_reach(context)) {
                Some(mut steps) => {
                    steps.try_for_each(|step| stream.lock_now().push(&step).map(drop))
                }
                None => self.run_across(context, stream),
            },
        }
    }

    fn leave_to_cpu(self, stream: &Arc<Stream>) -> Result<()> {
        let copy = move |status: Result<()>| {
            if status.is_ok() {
                self.run_on_host();
            }
        };
        stream.lock_now().call(copy).map(drop)
    }

    /// Two copies, to a pinned buffer and from there.
    fn run_through_buffer(&self, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
        let (pitch, slice_pitch) = (self.extent.width, self.extent.width * self.extent.height);
        let buffer = context.pinned_heap.allocate(slice_pitch * self.extent.depth)?;
        let pitch = if self.extent.height > 1 { pitch } else { 0 };
        let middle = Side { pitch, slice_pitch, ..Side::any(buffer.address()) };
        let [reader, writer] = self.memory_owners;
        let (source, destination) = self.places;
        let halves = [
            Self {
                to: middle,
                places: (source, Place::Shared),
                memory_owners: [reader, None],
                ..*self
            },
            Self {
                from: middle,
                places: (Place::Shared, destination),
                memory_owners: [None, writer],
                ..*self
            },
        ];
        let outcome = halves.iter().try_for_each(|half| half.queue_later(context, stream));
        context.retire_after(stream.last().into(), buffer);
        outcome
    }
}
