//! The attributes of launches, streams and kernel nodes.

use super::prelude::*;
use crate::hw::{CachePolicy, Eviction, SharedPreference};
use crate::launch::Config;
use crate::stream::{Attributes, SyncDomains};

/// The union with one member set.
macro_rules! attribute_value {
    ($member:ident = $value:expr) => {
        CUlaunchAttributeValue::with(|value| value.$member = $value)
    };
}

pub(crate) use attribute_value;

pub fn launch_attribute(
    id: CUlaunchAttributeID,
    value: CUlaunchAttributeValue,
) -> CUlaunchAttribute {
    CUlaunchAttribute { id, value, ..Default::default() }
}

/// One of the attributes that a stream passes on to its launches.
pub fn inherited_attribute(
    stream: &Attributes,
    id: CUlaunchAttributeID,
) -> Option<CUlaunchAttributeValue> {
    let SyncDomains { map: [default_, remote], is_remote } = stream.sync_domains;
    Some(match id {
        CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW => CUlaunchAttributeValue::with(|value| {
            value.pad = zerocopy::transmute!([stream.access_policy, [0; 4]])
        }),
        CU_LAUNCH_ATTRIBUTE_PRIORITY => attribute_value!(priority = stream.priority),
        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP => {
            attribute_value!(memSyncDomainMap = CUlaunchMemSyncDomainMap { default_, remote })
        }
        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN if is_remote => {
            attribute_value!(memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE)
        }
        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN => {
            attribute_value!(memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_DEFAULT)
        }
        _ => return None,
    })
}

pub fn cache_policy(context: &ContextCore, value: &CUlaunchAttributeValue) -> Result<CachePolicy> {
    let CUaccessPolicyWindow { base_ptr, num_bytes, hitRatio, hitProp, missProp, .. } =
        *value.accessPolicyWindow();
    let max_bytes = context.device.gpu.generation().limits().access_policy_window_bytes;
    let is_valid = num_bytes <= max_bytes.into()
        && (0.0..=1.0).contains(&hitRatio)
        && missProp != CU_ACCESS_PROPERTY_PERSISTING;
    ensure!(is_valid, Error::InvalidValue);
    let [hit, miss] = [hitProp, missProp].map(|property| match property {
        CU_ACCESS_PROPERTY_STREAMING => Eviction::Streaming,
        CU_ACCESS_PROPERTY_PERSISTING => Eviction::Persisting,
        _ => Eviction::Normal,
    });
    Ok(CachePolicy::new(base_ptr, num_bytes, hitRatio, hit, miss))
}

pub fn sync_domain_map(context: &ContextCore, value: &CUlaunchAttributeValue) -> Result<[u8; 2]> {
    let CUlaunchMemSyncDomainMap { default_, remote } = *value.memSyncDomainMap();
    let count = context.device.gpu.generation().limits().sync_domains;
    ensure!(default_ < count && remote < count, Error::InvalidValue);
    Ok([default_, remote])
}

pub fn is_remote_domain(value: &CUlaunchAttributeValue) -> Result<bool> {
    match *value.memSyncDomain() {
        CU_LAUNCH_MEM_SYNC_DOMAIN_DEFAULT => Ok(false),
        CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE => Ok(true),
        _ => Err(Error::InvalidValue),
    }
}

pub fn clamp_priority(context: &ContextCore, priority: i32) -> i32 {
    priority.clamp(context.device.gpu.generation().limits().greatest_priority, 0)
}

pub fn apply_attribute(
    context: &ContextCore,
    config: &mut Config,
    id: u32,
    value: &CUlaunchAttributeValue,
) -> Result<()> {
    match id {
        CU_LAUNCH_ATTRIBUTE_COOPERATIVE => config.is_cooperative = *value.cooperative() != 0,
        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
            let ClusterDim { x, y, z } = *value.clusterDim();
            config.cluster = Some([x, y, z]).filter(|&size| size != [0; 3])
        }
        CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE => {
            let policy = *value.clusterSchedulingPolicyPreference();
            ensure!(policy <= CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING, Error::InvalidValue);
            config.prefers_load_balancing = (policy != CU_CLUSTER_SCHEDULING_POLICY_DEFAULT)
                .then_some(policy == CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING);
        }
        CU_LAUNCH_ATTRIBUTE_PRIORITY => config.priority = Some(*value.priority()),
        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP => {
            config.sync_domain_map = Some(sync_domain_map(context, value)?)
        }
        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN => {
            config.is_remote_domain = Some(is_remote_domain(value)?)
        }
        CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {
            config.shared_preference = match value.sharedMemCarveout().cast_signed() {
                -1 => None,
                percent @ 0..=100 => Some(SharedPreference::Percent(percent as u8)),
                _ => return Err(Error::InvalidValue),
            };
        }
        CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE
            if value.deviceUpdatableKernelNode().deviceUpdatable != 0 =>
        {
            return Err(Error::NotSupported.report("kernels cannot update a graph's nodes"));
        }
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => {
            config.is_programmatic = *value.programmaticStreamSerializationAllowed() != 0
        }
        CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE => {
            config.allows_large_clusters = match *value.portableClusterSizeMode() {
                CU_LAUNCH_PORTABLE_CLUSTER_MODE_DEFAULT => None,
                CU_LAUNCH_PORTABLE_CLUSTER_MODE_REQUIRE_PORTABLE => Some(false),
                CU_LAUNCH_PORTABLE_CLUSTER_MODE_ALLOW_NON_PORTABLE => Some(true),
                _ => return Err(Error::InvalidValue),
            }
        }
        CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE => {
            config.allows_large_shared = match *value.sharedMemoryMode() {
                CU_SHARED_MEMORY_MODE_DEFAULT => None,
                CU_SHARED_MEMORY_MODE_REQUIRE_PORTABLE => Some(false),
                CU_SHARED_MEMORY_MODE_ALLOW_NON_PORTABLE => Some(true),
                _ => return Err(Error::InvalidValue),
            }
        }
        CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW => {
            config.cache_policy = Some(cache_policy(context, value)?)
        }
        // Hints.
        CU_LAUNCH_ATTRIBUTE_IGNORE
        | CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE
        | CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION
        | CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING => {}
        _ => return Err(Error::InvalidValue.because(format_args!("launch attribute {id}"))),
    }
    Ok(())
}
