//! Why the kernel module turned a request down.

use nv_abi::Status;

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// The ioctl succeeds and carries this status.
    Status(Status),
    /// The system call itself fails.
    Errno(i32),
}

#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub verdict: Verdict,
    /// The broken rule, for the trace.
    pub why: &'static str,
}

pub type Answer<T = ()> = Result<T, Refusal>;

impl From<Status> for Verdict {
    fn from(status: Status) -> Self {
        Self::Status(status)
    }
}

impl From<i32> for Verdict {
    fn from(errno: i32) -> Self {
        Self::Errno(errno)
    }
}

pub fn refuse<T>(verdict: impl Into<Verdict>, why: &'static str) -> Answer<T> {
    Err(Refusal { verdict: verdict.into(), why })
}

/// Refuses unless the rule `holds`.
pub fn ensure(holds: bool, verdict: impl Into<Verdict>, why: &'static str) -> Answer {
    if holds { Ok(()) } else { refuse(verdict, why) }
}

pub trait OrRefuse<T> {
    fn or_refuse(self, verdict: impl Into<Verdict>, why: &'static str) -> Answer<T>;
}

impl<T> OrRefuse<T> for Option<T> {
    fn or_refuse(self, verdict: impl Into<Verdict>, why: &'static str) -> Answer<T> {
        self.map_or_else(|| refuse(verdict, why), Ok)
    }
}
