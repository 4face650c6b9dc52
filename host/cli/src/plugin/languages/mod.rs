//! The languages that a plugin's project may be in. Each module has one's files, and how to build them.

/// The text of a file of the templates.
macro_rules! template {
    ($($path:expr),+) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/", $($path),+))
    };
}

/// The files of a folder of the templates, under another folder's name.
macro_rules! folder {
    ($to:literal, $from:literal, [$($name:literal),+ $(,)?]) => {
        [$((concat!($to, $name), template!($from, $name))),+]
    };
}

mod javascript;
mod python;
mod rust;
mod typescript;

use std::path::Path;

use clap::ValueEnum;

use super::project::{Kind, Project, ProjectFile};

pub(super) use {folder, template};

const PLUGIN_WIT: &str = include_str!("../../../wit/plugin.wit");
const STATE_WIT: &str = include_str!("../../../wit/state/state.wit");

/// The WIT for tools that need one world that joins the packages.
const JOINED_WIT: [ProjectFile; 3] = [
    ("sdk/wit/world.wit", template!("world.wit")),
    ("sdk/wit/deps/plugin.wit", PLUGIN_WIT),
    ("sdk/wit/deps/state.wit", STATE_WIT),
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
    #[value(alias = "ts")]
    Typescript,
}

/// What is particular to one language.
pub(super) struct Toolchain {
    /// The file that names the project. Its template has another name, as `cargo package` would take the folder for a package.
    pub(super) manifest: &'static str,
    /// The file that the author edits.
    pub(super) source: &'static str,
    /// The files that become the author's own, with the two above.
    pub(super) starter: fn(Kind) -> Vec<ProjectFile>,
    /// Every file under `sdk/`.
    pub(super) sdk: fn(Kind) -> Vec<ProjectFile>,
    /// Builds a project, whose SDK may be an older one, into a file.
    pub(super) build: fn(&Project, &Path) -> anyhow::Result<()>,
}

impl Language {
    pub(super) fn toolchain(self) -> &'static Toolchain {
        match self {
            Self::Rust => &rust::TOOLCHAIN,
            Self::Python => &python::TOOLCHAIN,
            Self::Javascript => &javascript::TOOLCHAIN,
            Self::Typescript => &typescript::TOOLCHAIN,
        }
    }
}
