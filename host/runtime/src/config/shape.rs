//! Counts the parts of a TOML text before it is parsed, as a part of two bytes can take hundreds once it is.

use toml_parser::Source;
use toml_parser::parser::{self, Event, EventKind, RecursionGuard};

/// These limits leave room for a start and an end offset for each of 100,000 partitions.
const MAX_TOKENS: usize = 1_500_000;
pub(super) const MAX_VALUES: usize = 250_000;
pub(super) const MAX_TABLES: usize = 30_000;
/// The path of any deeper key would be too long.
const MAX_DEPTH: usize = 256;
/// The `toml` crate has the same limit on nested brackets.
const MAX_BRACKETS: u32 = 80;

#[derive(Default)]
struct Shape {
    values: usize,
    /// How many tables and lists there are.
    tables: usize,
    depth: usize,
    deepest: usize,
    /// The depth just inside each bracket that is open.
    open: Vec<usize>,
}

/// Refuses a text that has too many parts. Whether it is valid TOML is left to the parser.
pub(super) fn check(text: &str) -> Result<(), String> {
    const FIX: &str = "give long lists to the plugin in `files`, or split the pipeline";
    let tokens: Vec<_> = Source::new(text).lex().take(MAX_TOKENS + 1).collect();
    if tokens.len() > MAX_TOKENS {
        return Err(format!("it has over {MAX_TOKENS} words, punctuation marks, spaces and line ends: {FIX}"));
    }
    let mut shape = Shape::default();
    let mut count = |event: Event| shape.count(event.kind());
    parser::parse_document(&tokens, &mut RecursionGuard::new(&mut count, MAX_BRACKETS), &mut ());
    if shape.values > MAX_VALUES {
        Err(format!("it has over {MAX_VALUES} values: {FIX}"))
    } else if shape.tables > MAX_TABLES {
        Err(format!("it has over {MAX_TABLES} tables and lists, where each dot in a key counts as one: {FIX}"))
    } else if shape.deepest > MAX_DEPTH {
        Err(format!("its tables and lists are nested over {MAX_DEPTH} deep: flatten them"))
    } else {
        Ok(())
    }
}

impl Shape {
    fn count(&mut self, event: EventKind) {
        match event {
            EventKind::Scalar => self.values += 1,
            EventKind::KeySep | EventKind::StdTableOpen | EventKind::ArrayTableOpen => self.descend(),
            EventKind::InlineTableOpen | EventKind::ArrayOpen => {
                self.descend();
                self.open.push(self.depth);
            }
            EventKind::InlineTableClose | EventKind::ArrayClose => {
                self.open.pop();
            }
            EventKind::ValueSep => self.depth = self.open.last().copied().unwrap_or(0),
            EventKind::Newline if self.open.is_empty() => self.depth = 0,
            _ => {}
        }
    }

    fn descend(&mut self) {
        self.tables += 1;
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
    }
}
