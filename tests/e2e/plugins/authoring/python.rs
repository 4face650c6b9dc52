//! The standard library, packages and errors in a Python plugin.
