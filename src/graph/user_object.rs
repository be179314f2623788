//! Objects of the program's that live for as long as a graph, or a launch of one, refers to them.

use std::sync::Arc;

use super::GraphTree;
use crate::error::{Error, Result, ensure};
use crate::handle::{Handle, Kind, Table};
use crate::lock::{Mutex, rank};
use crate::stream;

static OBJECTS: Table<UserObject> = Table::new(Kind::UserObject);

pub struct UserObject {
    handle: Handle,
    destructor: extern "C" fn(usize),
    data: usize,
    references: Mutex<u64, rank::UserObject>,
}

/// The references that one graph or executable holds to an object.
pub struct UserObjectRefs {
    object: Arc<UserObject>,
    count: u64,
}

fn checked(count: u32) -> Result<u64> {
    ensure!(count.cast_signed() > 0, Error::InvalidValue);
    Ok(count.into())
}

impl UserObject {
    pub fn create(destructor: extern "C" fn(usize), data: usize, count: u32) -> Result<Handle> {
        let references = Mutex::new(checked(count)?);
        let make = |handle| Ok(Arc::new(Self { handle, destructor, data, references }));
        Ok(OBJECTS.insert_with(make)?.handle)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        OBJECTS.find(handle).map(|object| object.clone()).ok_or(Error::InvalidValue)
    }

    pub fn retain(&self, count: u32) -> Result<()> {
        *self.references.lock() += checked(count)?;
        Ok(())
    }

    pub fn release(&self, count: u32) -> Result<()> {
        self.subtract(checked(count)?)
    }

    fn subtract(&self, count: u64) -> Result<()> {
        let mut references = self.references.lock();
        *references = references.checked_sub(count).ok_or(Error::InvalidValue)?;
        if *references == 0 && OBJECTS.remove(self.handle).is_some() {
            let (destructor, data) = (self.destructor, self.data);
            stream::run_on_worker(move || crate::trace::sanitizer::in_order(|| destructor(data)));
        }
        Ok(())
    }
}

impl Clone for UserObjectRefs {
    fn clone(&self) -> Self {
        *self.object.references.lock() += self.count;
        Self { object: self.object.clone(), count: self.count }
    }
}

impl Drop for UserObjectRefs {
    fn drop(&mut self) {
        // This fails only if the program has released references that were not its own.
        let _ = self.object.subtract(self.count);
    }
}

impl GraphTree {
    /// With `is_moved` the references are the caller's, and otherwise they are new.
    pub fn retain_object(
        &mut self,
        graph: Handle,
        object: Arc<UserObject>,
        count: u32,
        is_moved: bool,
    ) -> Result<()> {
        let held = &mut self.graph_mut(graph)?.objects;
        if !is_moved {
            object.retain(count)?;
        }
        let count = checked(count)?;
        held.entry(object.handle).or_insert(UserObjectRefs { object, count: 0 }).count += count;
        Ok(())
    }

    pub fn release_object(&mut self, graph: Handle, object: Handle, count: u32) -> Result<()> {
        let (held, count) = (&mut self.graph_mut(graph)?.objects, checked(count)?);
        let refs = held.get_mut(&object).ok_or(Error::InvalidValue)?;
        refs.count = refs.count.checked_sub(count).ok_or(Error::InvalidValue)?;
        let outcome = refs.object.subtract(count);
        if refs.count == 0 {
            held.remove(&object);
        }
        outcome
    }
}
