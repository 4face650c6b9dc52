//! The plugins that are in the binary, and the flags that name them.

mod flags;
mod sources;
