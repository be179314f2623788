//! Graphs that kernels launch, and graphs whose kernels launch work.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use super::plan::{ExecParams, Plan};
use super::sorted::SortedGraph;
use super::{Action, GraphError, InstantiateResult, NodeKind, Task};
use crate::core::ContextCore;
use crate::device_launch::{DeviceGraph, Launcher, NodeId, Registration};
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::marker::{Marker, Point};
use crate::module::Service;
use crate::stream::{Attributes, Role, Stream};

/// What the kernels of an executable may launch. It is fixed when that is instantiated.
#[derive(Default)]
pub(super) struct LaunchRights {
    is_device_graph: bool,
    /// The places of the tasks that may launch kernels.
    parents: HashSet<usize>,
    /// A task of the one context in which kernels may launch graphs.
    graph_launcher: Option<Arc<Task>>,
}

impl LaunchRights {
    pub fn of(
        sorted: &SortedGraph,
        tasks: &[Arc<Task>],
        is_device_graph: bool,
    ) -> Result<Self, GraphError<InstantiateResult>> {
        let (mut rights, mut flaw) = (Self { is_device_graph, ..Self::default() }, None);
        sorted.visit(&mut |member| {
            let task = &tasks[member.index];
            if is_device_graph && !task.suits_device_graph() {
                flaw.get_or_insert((InstantiateResult::NodeNotSupported, member.node));
            }
            if task.uses(Service::Children) {
                rights.parents.insert(member.index);
            }
            let is_work = matches!(task.kind(), NodeKind::Kernel | NodeKind::Copy | NodeKind::Fill);
            if (task.uses(Service::Graphs) || is_device_graph && is_work)
                && !rights.graph_launcher.get_or_insert(task.clone()).shares_context_with(task)
            {
                flaw.get_or_insert((InstantiateResult::MultipleContexts, member.node));
            }
        });
        if is_device_graph && rights.graph_launcher.is_none() {
            flaw.get_or_insert((InstantiateResult::Other, Handle::NULL));
        }
        flaw.map_or(Ok(rights), |(reason, node)| Err(reason.at(node)))
    }

    /// Whether an update may put `task` at `place`.
    pub fn admit(&self, place: usize, task: &Task) -> bool {
        let is_launcher = |own: &Arc<Task>| own.shares_context_with(task);
        (!self.is_device_graph || task.suits_device_graph())
            && (!task.uses(Service::Children) || self.parents.contains(&place))
            && (!task.uses(Service::Graphs)
                || self.graph_launcher.as_ref().is_some_and(is_launcher))
    }
}

impl Task {
    fn suits_device_graph(&self) -> bool {
        match &self.action {
            Action::Kernel(_) => !self.uses(Service::Children),
            Action::Copy(copy) => copy.is_between_mapped_pointers(),
            Action::Fill(_) | Action::Child(_) => true,
            _ => false,
        }
    }
}

/// An executable's part in launches of graphs from the device.
pub(super) struct DeviceSide {
    pub launcher: Launcher,
    context: Weak<ContextCore>,
    /// What was last uploaded for kernels to launch.
    uploaded: Option<(Registration, ExecParams)>,
}

impl DeviceSide {
    /// `None` if the executable has no part.
    pub fn new(rights: &LaunchRights) -> Result<Option<Self>> {
        let context = rights.graph_launcher.as_ref().map(|task| task.context()).transpose()?;
        let Some(context) = context.flatten() else { return Ok(None) };
        let launcher = Launcher::of(&context)?;
        Ok(Some(Self { launcher, context: Arc::downgrade(&context), uploaded: None }))
    }

    /// Makes `params` what kernels launch, from this point of `stream` on.
    pub fn upload(
        &mut self,
        sorted: &SortedGraph,
        params: &ExecParams,
        stream: &Arc<Stream>,
    ) -> Result<()> {
        if self.uploaded.as_ref().is_some_and(|(_, old)| Arc::ptr_eq(&old.entries, &params.entries))
        {
            return Ok(());
        }
        let context = self.context.upgrade().ok_or(Error::ContextIsDestroyed)?;
        let tasks: Vec<_> = params.entries.iter().map(|entry| entry.task.clone()).collect();
        let mut copy = Uploaded {
            stream: Stream::new(&context.scheduler, Role::Branch, 0)?,
            plan: Plan::new(sorted, &tasks, context)?,
            params: params.clone(),
        };
        copy.plan.prepare(params)?;
        let after = stream.lock_now().snapshot()?;
        let registration = match self.uploaded.take() {
            Some((registration, _)) => registration,
            None => self.launcher.clone().register(params.device_graph),
        };
        registration.upload(Box::new(copy), after);
        self.uploaded = Some((registration, params.clone()));
        Ok(())
    }
}

/// Launches from the device have a plan of their own. The executable's streams may already hold
/// launches from the host that wait for them.
struct Uploaded {
    plan: Plan,
    params: ExecParams,
    stream: Arc<Stream>,
}

impl DeviceGraph for Uploaded {
    fn launch(&mut self, node: NodeId, attributes: &Attributes) -> Result<Point> {
        (self.params.attributes, self.params.run) = (*attributes, Some(node));
        self.plan.prepare(&self.params)?;
        // The server orders it after its launcher, by when it starts it.
        self.stream.tell_gate();
        self.plan.run(&self.stream, &self.params)?;
        self.stream.lock_now().wait_for_outside(&Marker::default()).map(|()| self.stream.last())
    }
}
