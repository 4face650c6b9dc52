//! Spout.
