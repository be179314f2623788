//! device-rt
