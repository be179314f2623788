//! The answers to one grid's calls of the device runtime. Its streams, events and parameter buffers
//! are private to it, and end with it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cuda_abi::*;
use device_rt::Caller;
use device_rt::call::{Call, Configuration, DeviceStream, Query, Status};
use image::cubin::MAX_PARAMETER_BYTES;

use super::buffer::{self, Buffer};
use super::graphs::Graphs;
use super::job::{self, Action, Job, KernelJob};
use super::server::Origin;
use super::tree::{NodeId, Tree};
use crate::core::{ContextCore, Limit};
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::handle::Handle;
use crate::launch::Config;
use crate::module::Function;
use crate::module::occupancy::Occupancy;

/// The host holds this many launches, or as many as the context's limit if that is more. NVIDIA's
/// driver runs launches sooner, so the limit alone would refuse programs that keep within it there.
const MAX_HELD_LAUNCHES: u64 = 1 << 20;
/// CUDA provides this many events for each pending launch of the limit.
const EVENTS_PER_LAUNCH: u64 = 2;

type Answer<T = u64> = Result<T, Status>;

/// The runtime has the driver's numbers for the errors that both know.
fn status(error: Error) -> Status {
    Status(error as u32)
}

/// What all grids share.
pub(super) struct Scope<'a> {
    pub context: &'a ContextCore,
    pub tree: &'a mut Tree<Job>,
    pub graphs: &'a mut Graphs,
}

/// A stream whose work runs in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StreamKey {
    OfBlock(u64),
    OfThread(Caller),
    Named(u64),
}

pub(super) struct Grid {
    node: NodeId,
    origin: Origin,
    /// The last launch of each stream. A named stream is here from when it is made.
    streams: HashMap<StreamKey, Option<NodeId>>,
    /// The launch that each event stands for.
    events: HashMap<u64, Option<NodeId>>,
    next_handle: u64,
    /// By address.
    buffers: HashMap<u64, Buffer>,
    last_errors: HashMap<Caller, Status>,
}

impl Grid {
    pub fn new(node: NodeId, origin: Origin) -> Self {
        let (streams, events, buffers, last_errors) = Default::default();
        let next_handle = DeviceStream::FIRST_NAMED;
        Self { node, origin, streams, events, next_handle, buffers, last_errors }
    }

    /// How many of its threads have a last error.
    pub fn errors(&self) -> usize {
        self.last_errors.len()
    }

    pub fn answer(&mut self, scope: Scope<'_>, caller: Caller, call: Call) -> Answer {
        self.serve(scope, caller, call).inspect_err(|&status| {
            log::info!("{call:?} in a kernel fails with cudaError {}", status.0);
            self.last_errors.insert(caller, status);
        })
    }

    fn serve(&mut self, scope: Scope<'_>, caller: Caller, call: Call) -> Answer {
        let (stream, action) = match call {
            Call::Fail(status) => return Err(status),
            Call::LastError { clears } => return Ok(self.last_error(caller, clears)),
            Call::Query(query) => return self.query(scope.context, query),
            Call::CreateStream { flags } => return self.create_stream(flags),
            Call::CreateEvent { flags } => return self.create_event(scope.context, flags),
            Call::DestroyStream(stream) => {
                return found(self.streams.remove(&StreamKey::Named(stream))).and(Ok(0));
            }
            Call::DestroyEvent(event) => return found(self.events.remove(&event)).and(Ok(0)),
            Call::RecordEvent { stream, event, flags } => {
                ensure!(flags == CU_EVENT_RECORD_DEFAULT, Status::INVALID_VALUE);
                let last = *self.last_of(caller, stream)?;
                *found(self.events.get_mut(&event))? = last;
                return Ok(0);
            }
            Call::WaitEvent { stream, event, flags } => {
                ensure!(flags == CU_EVENT_WAIT_DEFAULT, Status::INVALID_VALUE);
                let recorded = *found(self.events.get(&event))?;
                return self.append(scope, caller, stream, Action::Nothing, recorded);
            }
            Call::Buffer { bytes } => return self.create_buffer(&scope, bytes, None),
            Call::BufferForKernel(configuration) => {
                let kernel = &self.function(configuration.kernel)?.definition.attributes;
                return self.create_buffer(
                    &scope,
                    kernel.parameter_bytes.into(),
                    Some(configuration),
                );
            }
            Call::LaunchGraph { stream, graph } => {
                return scope
                    .graphs
                    .accept(scope.tree, &self.origin, Handle(graph), stream)
                    .and(Ok(0));
            }
            Call::Launch { stream, buffer, configuration } => {
                (stream, self.kernel(buffer, configuration)?)
            }
            Call::Copy { stream, extent, to, from, kind } => {
                (stream, Action::copy(to, from, extent, kind)?)
            }
            Call::Fill { stream, extent, to, value } => (stream, Action::fill(to, value, extent)?),
        };
        self.launch(scope, caller, stream, action)
    }

    fn last_error(&mut self, caller: Caller, clears: bool) -> u64 {
        let last = match clears {
            true => self.last_errors.remove(&caller),
            false => self.last_errors.get(&caller).copied(),
        };
        last.map_or(0, |status| status.0.into())
    }

    fn function(&self, address: u64) -> Answer<&Arc<Function>> {
        self.origin.launchable.get(&address).ok_or(Status::INVALID_DEVICE_FUNCTION)
    }

    fn query(&self, context: &ContextCore, query: Query) -> Answer {
        let signed = |value: Result<i32>| value.map(|value| value as u64).map_err(status);
        match query {
            Query::Device => Ok(context.device.ordinal as u64),
            Query::DeviceCount => Ok(Device::all().len() as u64),
            Query::DeviceAttribute { attribute, device } => {
                signed(Device::get(device).and_then(|device| device.attribute(attribute)))
            }
            Query::Limit(limit) => {
                Ok(context.limit(Limit::from_number(limit, context).map_err(status)?))
            }
            Query::CacheConfig => Ok(context.cache_config.load(Ordering::Relaxed).into()),
            Query::FunctionAttribute { kernel, attribute } => {
                signed(self.function(kernel)?.view().attribute(attribute))
            }
            Query::Occupancy { kernel, threads, dynamic_shared_bytes, flags } => {
                let is_valid = threads > 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE;
                ensure!(is_valid, Status::INVALID_VALUE);
                let occupancy = Occupancy::new(
                    self.function(kernel)?.view(),
                    context,
                    self.origin.attributes.avoided_tpcs,
                );
                Ok(occupancy.blocks_per_sm(threads.unsigned_abs(), dynamic_shared_bytes).into())
            }
        }
    }

    fn create_stream(&mut self, flags: u32) -> Answer {
        ensure!(flags == CU_STREAM_NON_BLOCKING, Status::INVALID_VALUE);
        self.next_handle += 1;
        self.streams.insert(StreamKey::Named(self.next_handle), None);
        Ok(self.next_handle)
    }

    fn create_event(&mut self, context: &ContextCore, flags: u32) -> Answer {
        ensure!(flags == CU_EVENT_DISABLE_TIMING, Status::INVALID_VALUE);
        let max = context.limit(Limit::DevicePendingLaunches).saturating_mul(EVENTS_PER_LAUNCH);
        ensure!((self.events.len() as u64) < max, Status::MEMORY_ALLOCATION);
        self.next_handle += 1;
        self.events.insert(self.next_handle, None);
        Ok(self.next_handle)
    }

    fn check_room(&self, scope: &Scope<'_>) -> Answer<()> {
        let max = scope.context.limit(Limit::DevicePendingLaunches).max(MAX_HELD_LAUNCHES);
        let held = scope.tree.len() + self.buffers.len();
        ensure!((held as u64) < max, Status::LAUNCH_PENDING_COUNT_EXCEEDED);
        Ok(())
    }

    fn create_buffer(
        &mut self,
        scope: &Scope<'_>,
        bytes: u64,
        configuration: Option<Configuration>,
    ) -> Answer {
        ensure!(bytes <= MAX_PARAMETER_BYTES.into(), Status::INVALID_VALUE);
        self.check_room(scope)?;
        let buffer = Buffer::new(scope.context, bytes as usize, configuration).map_err(status)?;
        let address = buffer.address();
        self.buffers.insert(address, buffer);
        Ok(address)
    }

    /// Uses up the buffer. A kernel without parameters needs none.
    fn kernel(&mut self, buffer: u64, configuration: Option<Configuration>) -> Answer<Action> {
        let buffer = self.buffers.remove(&buffer);
        let Configuration { kernel, grid, block, dynamic_shared_bytes } = configuration
            .or_else(|| buffer.as_ref()?.configuration)
            .ok_or(Status::INVALID_VALUE)?;
        let function = self.function(kernel)?;
        let parameters = buffer::parameters(buffer.as_ref(), function).map_err(status)?;
        let config = Config { grid, block, dynamic_shared_bytes, ..Config::default() };
        let context = function.module.context().map_err(status)?;
        let attributes = &self.origin.attributes;
        let shape =
            match job::shape(&context, function, &config, attributes, attributes.avoided_tpcs) {
                Err(Error::InvalidValue) => return Err(Status::INVALID_CONFIGURATION),
                shape => shape.map_err(status)?,
            };
        if function.kernel().is_some_and(|kernel| kernel.has_references) {
            let name = function.name();
            return Err(status(Error::NotSupported.report(format_args!(
                "kernel {name:?} uses texture or surface references, so only the host can launch it"
            ))));
        }
        Ok(Action::Kernel(Box::new(KernelJob::new(function, shape, parameters))))
    }

    fn launch(
        &mut self,
        scope: Scope<'_>,
        caller: Caller,
        stream: DeviceStream,
        action: Action,
    ) -> Answer {
        if !matches!(stream, DeviceStream::Tail | DeviceStream::FireAndForget) {
            return self.append(scope, caller, stream, action, None);
        }
        self.check_room(&scope)?;
        let job = Job { action, origin: self.origin.clone() };
        if stream == DeviceStream::FireAndForget {
            scope.tree.add(self.node, job, None);
            return Ok(0);
        }
        // None of these can start before the grid ends, so all count as pending on any driver.
        let pending = scope.tree.tails_of(self.node).len() as u64;
        let max = scope.context.limit(Limit::DevicePendingLaunches);
        ensure!(pending < max, Status::LAUNCH_PENDING_COUNT_EXCEEDED);
        scope.tree.add_tail(self.node, job);
        Ok(0)
    }

    /// Adds work to a stream that keeps order. It also waits for the launch `after`.
    fn append(
        &mut self,
        scope: Scope<'_>,
        caller: Caller,
        stream: DeviceStream,
        action: Action,
        after: Option<NodeId>,
    ) -> Answer {
        self.check_room(&scope)?;
        let (parent, job) = (self.node, Job { action, origin: self.origin.clone() });
        let last = self.last_of(caller, stream)?;
        *last = Some(scope.tree.add(parent, job, last.iter().copied().chain(after)));
        Ok(0)
    }

    fn last_of(&mut self, caller: Caller, stream: DeviceStream) -> Answer<&mut Option<NodeId>> {
        let key = match stream {
            DeviceStream::Null => StreamKey::OfBlock(caller.block),
            DeviceStream::PerThread => StreamKey::OfThread(caller),
            DeviceStream::Named(name) => {
                return found(self.streams.get_mut(&StreamKey::Named(name)));
            }
            DeviceStream::Tail | DeviceStream::FireAndForget => return Err(Status::INVALID_VALUE),
        };
        Ok(self.streams.entry(key).or_default())
    }
}

fn found<T>(entry: Option<T>) -> Answer<T> {
    entry.ok_or(Status::INVALID_RESOURCE_HANDLE)
}
