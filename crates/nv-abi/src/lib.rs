//! nv-abi
