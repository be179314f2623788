//! The reads that undefined values came from. A finding is put down to the read, not to the use.

use std::sync::Arc;

use check_log::Kind;
use rustc_hash::FxHashMap;
use sass::Cause;

use super::{Identity, State};
use crate::report::{Party, Report, Thread};

#[derive(Clone)]
pub enum UndefinedRead {
    Memory {
        thread: Thread,
        bytes: u32,
        address: u64,
        allocation: Option<Arc<Identity>>,
    },
    /// Of bytes that looked like padding when they were put in local memory.
    Local(Thread),
    /// A shuffle's, from a lane that takes no part.
    Lane(Thread),
    /// One of more than a byte's state can tell apart.
    Forgotten,
}

impl UndefinedRead {
    fn thread(&self) -> Option<&Thread> {
        match self {
            Self::Memory { thread, .. } | Self::Local(thread) | Self::Lane(thread) => Some(thread),
            Self::Forgotten => None,
        }
    }

    /// Reports that the value has decided `what`, by the doing of `user`.
    pub fn report(&self, what: &str, (verb, user): (String, Party)) {
        let report = match self {
            Self::Memory { thread, bytes, address, allocation } => {
                let place = match allocation {
                    Some(identity) => identity.locate(*address),
                    None => format!("at byte {address} of shared memory"),
                };
                let message = format!("a read of {bytes} unwritten bytes {place} decides {what}");
                let report =
                    Report::new(Kind::Uninitialised, message).party("read", thread.clone());
                allocation.iter().fold(report, Report::memory).folded_by_first()
            }
            Self::Local(thread) => {
                let message =
                    format!("a read of unwritten bytes that a thread has copied decides {what}");
                Report::new(Kind::Uninitialised, message)
                    .party("read", thread.clone())
                    .folded_by_first()
            }
            Self::Lane(thread) => {
                let message =
                    format!("a shuffle reads a lane that takes no part, and decides {what}");
                Report::new(Kind::Mask, message).party("shuffled", thread.clone()).folded_by_first()
            }
            Self::Forgotten => {
                Report::new(Kind::Uninitialised, format!("unwritten memory decides {what}"))
            }
        };
        report.party(verb, user).send();
    }
}

/// Each instruction has one cause, which shows the latest launch in which it read something undefined.
#[derive(Default)]
pub struct Causes {
    reads: Vec<UndefinedRead>,
    by_pc: FxHashMap<u64, Cause>,
    /// Those that have reached memory, by their state there.
    stored: Vec<Cause>,
}

impl Causes {
    pub fn add(&mut self, read: UndefinedRead) -> Cause {
        let pc = read.thread().map_or(0, |thread| thread.pc);
        let cause = *self.by_pc.entry(pc).or_insert(Cause(self.reads.len() as u32));
        match self.reads.get_mut(cause.0 as usize) {
            Some(known) => *known = read,
            None => self.reads.push(read),
        }
        cause
    }

    pub fn get(&self, cause: Cause) -> UndefinedRead {
        self.reads[cause.0 as usize].clone()
    }

    /// What a byte is marked with when such a value is stored there.
    pub fn state(&mut self, cause: Cause) -> State {
        let room = usize::from(u8::MAX - State::FIRST_TAINTED.0);
        let place = self.stored.iter().position(|&own| own == cause).unwrap_or(self.stored.len());
        if place == self.stored.len() && place < room {
            self.stored.push(cause);
        }
        State(State::FIRST_TAINTED.0 + place as u8)
    }

    pub fn cause(&mut self, state: State) -> Cause {
        let stored = self.stored.get(usize::from(state.0 - State::FIRST_TAINTED.0)).copied();
        stored.unwrap_or_else(|| self.add(UndefinedRead::Forgotten))
    }

    pub fn of_state(&mut self, state: State) -> UndefinedRead {
        let cause = self.cause(state);
        self.get(cause)
    }
}
