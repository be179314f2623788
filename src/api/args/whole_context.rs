//! Contexts as the arguments of calls about all of their work.

use std::sync::Arc;

use super::prelude::*;
use crate::context::GreenContext;
use crate::event::EVENTS;
use crate::graph::capture;
use crate::handle::Ref;
use crate::stream::{Role, Stream};

/// A context with its green contexts, or one green context.
pub struct WholeContext {
    context: Ref<Context>,
    green: Option<Ref<GreenContext>>,
}

impl WholeContext {
    /// Null is the current context. Fails if any of its work is being captured.
    pub fn get(handle: Handle) -> Result<Self> {
        let (context, green) =
            (Context::get_or_current(handle)?, GreenContext::find_or_current(handle));
        let green_handle = green.as_ref().map_or(Handle::NULL, |green| green.handle());
        capture::refuse_context(&context, green_handle).map(|()| Self { context, green })
    }

    pub fn synchronize(&self) -> Result<()> {
        match &self.green {
            Some(green) => green.synchronize(),
            None => self.context.synchronize(),
        }
    }

    pub fn record(&self, event: Handle) -> Result<()> {
        let work = match &self.green {
            Some(green) => green.pending(),
            None => self.context.scheduler.pending(),
        };
        let (event, helper) = (EVENTS.get(event)?, self.helper()?);
        helper.tell_wait(self.context.scheduler.as_awaited());
        event.record_work(&work, &helper)
    }

    pub fn wait_for(&self, event: Handle) -> Result<()> {
        let (event, helper) = (EVENTS.get(event)?, self.helper()?);
        capture::refuse_event(&event, true)?;
        event.hold(&helper)?;
        let awaited = helper.lock()?.snapshot()?;
        match &self.green {
            Some(green) => green.wait_for(&awaited),
            None => self.context.wait_for(&awaited),
        }
    }

    fn helper(&self) -> Result<Arc<Stream>> {
        Stream::new(&self.context.scheduler, Role::NonBlocking, 0)
    }
}
