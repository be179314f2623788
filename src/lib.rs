//! Ferrule
