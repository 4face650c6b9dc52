//! What a plugin's project is made of, as `new` writes it and `build` finds it.

use clap::ValueEnum;
use spouthost::invalid;

const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Kind {
    /// Turns each record into any number of tuples
    Transformer,
    /// Chooses the topics to read
    Provider,
}

impl Language {
    /// The file that names the project.
    pub(super) fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Javascript => "package.json",
        }
    }

    /// The file that its author edits.
    pub(super) fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::Javascript => "plugin.js",
        }
    }
}

impl Kind {
    /// Its world in the WIT.
    pub(super) fn world(self) -> &'static str {
        match self {
            Self::Transformer => "transformer",
            Self::Provider => "topic-provider",
        }
    }

    /// What the SDKs' files call it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Transformer => "transformer",
            Self::Provider => "provider",
        }
    }
}

/// Checks that a name will do for a package in every language, and for a file.
pub(super) fn check_name(name: &str) -> anyhow::Result<()> {
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'));
    if is_plain && name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    Err(invalid!(
        "{name:?} will not do as a plugin's name: use up to {MAX_NAME_BYTES} letters, digits, `-` and `_`, starting \
         with a letter"
    ))
}
