//! The sink module.
