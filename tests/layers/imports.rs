//! Finds what each top-level module of a crate imports.
//!
//! It reads tokens and not a syntax tree, so that it also sees the paths inside macros.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Stands for lib.rs or main.rs where a module's name would.
const ROOT: &str = "the crate's root";

#[derive(Default)]
pub(crate) struct Crate {
    /// The top-level modules.
    pub(crate) modules: BTreeSet<String>,
    /// The paths that lead from one top-level module to another.
    pub(crate) imports: Vec<Import>,
    /// The paths that start with any other name, such as a library's.
    pub(crate) other_paths: Vec<Import>,
}

pub(crate) struct Import {
    pub(crate) from: String,
    pub(crate) to: String,
    /// The file, the line and the path as it is written.
    place: String,
}

/// One path in the source. `a::{b, c}` is two.
struct Mention {
    module: Vec<String>,
    segments: Vec<String>,
    /// The name that a `use` of it would bind.
    name: String,
    place: String,
}

#[derive(Default)]
struct Scanner {
    file: PathBuf,
    module: Vec<String>,
    top_level_modules: BTreeSet<String>,
    mentions: Vec<Mention>,
    /// The top-level module of each macro, as an exported one is named at the root.
    macros: BTreeMap<String, String>,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {} at {}", self.from, self.to, self.place)
    }
}

impl Crate {
    /// Reads every source file under `folder`.
    pub(crate) fn read(folder: &Path) -> Self {
        let mut scanner = Scanner::default();
        scanner.read_folder(&folder.canonicalize().unwrap(), &[]);
        let mut found = Self { modules: scanner.top_level_modules, ..Self::default() };

        // Where each name at the root comes from: a module, or a library.
        let mut origins = scanner.macros;
        for mention in scanner.mentions.iter().filter(|mention| mention.module.is_empty()) {
            let path = mention.path_from_root().unwrap_or_else(|| mention.segments.clone());
            origins.entry(mention.name.clone()).or_insert_with(|| path[0].clone());
        }
        origins.extend(found.modules.iter().map(|module| (module.clone(), module.clone())));

        for mention in &scanner.mentions {
            let from = top_level(&mention.module);
            let import = |to: &str| Import { from: from.into(), to: to.into(), place: mention.place.clone() };
            let Some(path) = mention.path_from_root() else {
                found.other_paths.push(import(&mention.segments[0]));
                continue;
            };
            match origins.get(&path[0]).map_or(ROOT, String::as_str) {
                to if to == from => {}
                to if to == ROOT || found.modules.contains(to) => found.imports.push(import(to)),
                library => found.other_paths.push(import(library)),
            }
        }
        found
    }
}

impl Mention {
    /// The path as seen from the crate's root, if it is known to start inside the crate.
    fn path_from_root(&self) -> Option<Vec<String>> {
        let is_relative = matches!(self.segments[0].as_str(), "crate" | "super" | "self");
        if !is_relative && !self.module.is_empty() {
            return None;
        }
        let mut path = self.module.clone();
        for segment in &self.segments {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        Some(path).filter(|path| !path.is_empty())
    }
}

impl Scanner {
    fn read_folder(&mut self, folder: &Path, parent: &[String]) {
        let files: BTreeSet<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        for file in files {
            let name = file.file_stem().unwrap().to_string_lossy().into_owned();
            let is_parent = name == "mod" || parent.is_empty() && matches!(name.as_str(), "lib" | "main");
            let module = if is_parent { parent.to_vec() } else { [parent, &[name]].concat() };
            if file.is_dir() {
                self.read_folder(&file, &module);
            } else if file.extension().is_some_and(|extension| extension == "rs") {
                let tokens = std::fs::read_to_string(&file).unwrap().parse().unwrap();
                self.top_level_modules.extend(module.first().cloned());
                self.file = file;
                self.module = module;
                self.scan(tokens, &[]);
            }
        }
    }

    /// Notes each path in `tokens`. Inside the braces of `a::b::{...}`, `prefix` is `a::b`.
    fn scan(&mut self, tokens: TokenStream, prefix: &[String]) {
        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = match (first, after) {
                (TokenTree::Ident(word), [TokenTree::Ident(name), TokenTree::Group(body), after @ ..])
                    if word == "mod" =>
                {
                    self.module.push(name.to_string());
                    self.scan(body.stream(), &[]);
                    self.module.pop();
                    after
                }
                (TokenTree::Ident(word), [_, TokenTree::Ident(name), ..]) if word == "macro_rules" => {
                    self.macros.insert(name.to_string(), top_level(&self.module).into());
                    after
                }
                // A visibility such as `pub(in crate::a)` imports nothing.
                (TokenTree::Ident(word), [TokenTree::Group(_), after @ ..]) if word == "pub" => after,
                (TokenTree::Ident(_), _) => self.scan_path(rest, prefix),
                (TokenTree::Group(group), _) => {
                    self.scan(group.stream(), &[]);
                    after
                }
                _ => after,
            };
        }
    }

    /// Notes the path that `tokens` start with, and returns the tokens after it.
    fn scan_path<'a>(&mut self, tokens: &'a [TokenTree], prefix: &[String]) -> &'a [TokenTree] {
        let mut segments = [prefix, &[tokens[0].to_string()]].concat();
        let mut rest = &tokens[1..];
        while let [TokenTree::Punct(one), TokenTree::Punct(two), next, after @ ..] = rest
            && [one.as_char(), two.as_char()] == [':', ':']
        {
            rest = after;
            match next {
                TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                    self.scan(group.stream(), &segments);
                    return rest;
                }
                TokenTree::Punct(generics) if generics.as_char() == '<' => break,
                _ => segments.push(next.to_string()),
            }
        }
        let mut name = segments.iter().rfind(|segment| *segment != "self").cloned().unwrap_or_default();
        if let [TokenTree::Ident(word), TokenTree::Ident(alias), after @ ..] = rest
            && word == "as"
            && alias != "crate"
            && alias != "super"
        {
            name = alias.to_string();
            rest = after;
        }
        if segments.len() > 1 {
            let line = tokens[0].span().start().line;
            let place = format!("{}:{line}: {}", self.file.display(), segments.join("::"));
            self.mentions.push(Mention { module: self.module.clone(), segments, name, place });
        }
        rest
    }
}

fn top_level(module: &[String]) -> &str {
    module.first().map_or(ROOT, String::as_str)
}
