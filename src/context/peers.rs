//! Which contexts may use which others' memory. Contexts on one device share its page tables, so
//! the kernels of a context can also reach what its siblings were given.

use std::sync::Arc;

use parking_lot::RwLock;

use super::Context;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::PeerView;

static GRANTS: RwLock<Vec<Grant>> = RwLock::new(Vec::new());

struct Grant {
    user: Handle,
    owner: Handle,
    _view: PeerView,
}

impl Context {
    pub fn enable_peer_access(&self, owner: &Self) -> Result<()> {
        Error::PeerAccessUnsupported.unless(self.device != owner.device)?;
        let mut grants = GRANTS.write();
        let (user, gpu, owner) = (self.handle, owner.device.gpu, owner.handle);
        let is_new = grants.iter().all(|grant| (grant.user, grant.owner) != (user, owner));
        Error::PeerAccessAlreadyEnabled.unless(is_new)?;
        grants.push(Grant { user, owner, _view: PeerView::new(self.device.gpu, gpu)? });
        Ok(())
    }

    /// Waits for the context's work, which may still use the memory.
    pub fn disable_peer_access(&self, owner: &Self) -> Result<()> {
        Error::PeerAccessNotEnabled.unless(self.has_peer_access_to(owner.handle))?;
        self.synchronize()?;
        GRANTS.write().retain(|grant| (grant.user, grant.owner) != (self.handle, owner.handle));
        Ok(())
    }

    pub fn has_peer_access_to(&self, owner: Handle) -> bool {
        GRANTS.read().iter().any(|grant| (grant.user, grant.owner) == (self.handle, owner))
    }

    /// Waits for the contexts that may be using this one's memory. Their faults are their own.
    pub fn wait_for_peers(&self) {
        let grants = GRANTS.read();
        let users = grants.iter().filter(|grant| grant.owner == self.handle);
        let users: Vec<Arc<Self>> =
            users.filter_map(|grant| Some(Self::get(grant.user).ok()?.clone())).collect();
        drop(grants);
        for user in users {
            let _ = user.scheduler.synchronize();
        }
    }

    pub(super) fn end_peer_access(&self) {
        GRANTS.write().retain(|grant| grant.user != self.handle && grant.owner != self.handle);
    }
}
