//! Allocation nodes as the program describes them.

use std::mem::offset_of;

use super::location::{LocationArg, OriginArg, access_flags, grants};
use super::node::Description;
use super::prelude::*;
use crate::graph::capture::NewNode;
use crate::graph::{Edge, GraphTree, NodeKind, Task};
use crate::memory::pool::Pool;
use crate::memory::{Location, Origin};

/// What an allocation node was made from, which the program can ask for again.
struct AllocationParams {
    properties: CUmemPoolProps,
    accesses: Vec<CUmemAccessDesc>,
    bytes: u64,
    address: u64,
}

/// Adding the node writes `dptr`.
impl Description for Out<CUDA_MEM_ALLOC_NODE_PARAMS> {
    const KIND: NodeKind = NodeKind::Allocate;

    fn add(&self, out: Out<Handle>, graph: Handle, edges: &[Edge]) -> Result<()> {
        let given = *self.as_input().get()?;
        let accesses = given.accessDescs.slice(given.accessDescCount as usize)?.to_vec();
        let params = AllocationParams {
            properties: given.poolProps,
            accesses,
            bytes: given.bytesize,
            address: 0,
        };
        let address = self.field(offset_of!(CUDA_MEM_ALLOC_NODE_PARAMS, dptr));
        Self::add_with(out, graph, edges, |tree| params.into_task(tree, graph, edges, address))
    }
}

impl AllocationParams {
    fn into_task(
        self,
        tree: &mut GraphTree,
        graph: Handle,
        edges: &[Edge],
        out: Out<u64>,
    ) -> Result<Task> {
        let origin = OriginArg::from(&self.properties).of_pool()?;
        ensure!(
            !origin.is_managed(),
            Error::NotSupported.report("a graph cannot allocate managed memory")
        );
        let Some(device) = origin.location.device().filter(|_| !origin.is_shareable) else {
            return Err(Error::NotSupported.because("a graph allocates only private video memory"));
        };
        let (task, address) =
            tree.make_allocation(graph, edges, device, &grants(&self.accesses)?, self.bytes)?;
        out.set_optional(address);
        Ok(task.with_params(Self { address, ..self }))
    }
}

/// An allocation node's parameters. The access descriptors are lent by the task.
pub fn allocation_params(task: &Task) -> Result<CUDA_MEM_ALLOC_NODE_PARAMS> {
    let params: &AllocationParams = task.params()?;
    Ok(CUDA_MEM_ALLOC_NODE_PARAMS {
        poolProps: params.properties,
        accessDescs: In::lend(&params.accesses),
        accessDescCount: params.accesses.len() as u64,
        bytesize: params.bytes,
        dptr: params.address,
    })
}

/// The node for an allocation from `pool` on a captured stream. Adding it writes `address`.
#[cold]
pub fn allocation_node(pool: &Pool, bytes: u64, address: Out<u64>) -> NewNode<'static> {
    let access = |device| {
        let location = Location::Device(device);
        let flags = access_flags(pool.access_of(location));
        (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
            .then(|| CUmemAccessDesc { location: LocationArg::from(Some(location)).0, flags })
    };
    let OriginArg { kind, handle_types, location } =
        Origin { is_shareable: false, ..pool.origin }.into();
    let properties = CUmemPoolProps {
        allocType: kind,
        handleTypes: handle_types,
        location: location.0,
        ..Default::default()
    };
    let accesses = Device::all().iter().filter_map(access).collect();
    let params = AllocationParams { properties, accesses, bytes, address: 0 };
    NewNode::in_graph(NodeKind::Allocate, move |tree, graph, edges| {
        params.into_task(tree, graph, edges, address)
    })
}
