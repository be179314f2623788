//! The model, driven through its system calls by a small driver of the tests' own. Linking the crate
//! puts its `open`, `ioctl` and `mmap` in place of libc's, as preloading does.

mod channels;
mod driver;
mod launches;
mod memory;
mod modes;
mod objects;
