//! Compiles a topic pattern, in memory that is in proportion to its length.
//!
//! Topic names are ASCII. That is what keeps patterns small: with all of Unicode, each `\w` would take kilobytes.

use std::sync::LazyLock;

use parking_lot::Mutex;
use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};

use super::spelling::quote;
use crate::Invalid;

/// A provider may list thousands of names in one pattern.
const MAX_BYTES: usize = 256 << 10;
/// A compiled pattern may take this much, and [`COMPILED_BYTES_PER_BYTE`] more for each byte of its text.
const BASE_COMPILED_BYTES: usize = 2 << 20;
const COMPILED_BYTES_PER_BYTE: usize = 56;
const MAX_UNICODE_CLASSES: usize = 500;

/// Patterns are compiled one at a time, as a long one takes tens of megabytes meanwhile.
static COMPILING: Mutex<()> = Mutex::new(());

/// Finds the flag `u`, as in `(?iu)`.
static UNICODE_FLAG: LazyLock<regex::Regex> =
    LazyLock::new(|| regex::Regex::new(r"\?[imsxRU]*u[imsxRU-]*[:)]").expect("a valid pattern"));

/// The result matches whole names only.
pub(super) fn compile(pattern: &str) -> Result<Regex, Invalid> {
    if pattern.len() > MAX_BYTES {
        return Err(Invalid(format!("a topic pattern may have {MAX_BYTES} bytes, not {}", pattern.len())));
    }
    let _compiling = COMPILING.lock();
    let refuse = |why| Invalid(format!("bad topic pattern {}: {why}", quote(pattern)));
    let whole = Hir::concat(vec![Hir::look(Look::Start), parse(pattern).map_err(refuse)?, Hir::look(Look::End)]);
    let limit = BASE_COMPILED_BYTES + COMPILED_BYTES_PER_BYTE * pattern.len();
    let config = Regex::config().nfa_size_limit(Some(limit)).utf8_empty(false).auto_prefilter(false);
    Regex::builder().configure(config).build_from_hir(&whole).map_err(|_| {
        refuse(format!("compiled, it is over its size limit of {limit} bytes; write `+` or `*` for large counts"))
    })
}

fn parse(pattern: &str) -> Result<Hir, String> {
    let parse = |unicode| {
        let parsed = ParserBuilder::new().unicode(unicode).utf8(false).build().parse(pattern);
        parsed.map(for_topic_names).map_err(Box::new)
    };
    if !UNICODE_FLAG.is_match(pattern) {
        match parse(false) {
            Err(error) if matches!(*error, regex_syntax::Error::Translate(_)) => {}
            parsed => return parsed.map_err(|error| explain(pattern, &error)),
        }
    }
    let classes = [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W", r"\p", r"\P", "["];
    if classes.iter().map(|class| pattern.matches(class).count()).sum::<usize>() > MAX_UNICODE_CLASSES {
        return Err(format!(
            r"a pattern that uses Unicode may have {MAX_UNICODE_CLASSES} classes; topic names are ASCII, so write `[a-zA-Z]` for `\pL`"
        ));
    }
    parse(true).map_err(|error| explain(pattern, &error))
}

/// Leaves out captures, which nothing reads, and the characters that no name has.
fn for_topic_names(hir: Hir) -> Hir {
    match hir.into_kind() {
        HirKind::Class(Class::Unicode(mut class)) => {
            class.intersect(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\x7f')]));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Capture(capture) => for_topic_names(*capture.sub),
        HirKind::Repetition(repetition) => {
            Hir::repetition(Repetition { sub: Box::new(for_topic_names(*repetition.sub)), ..repetition })
        }
        HirKind::Concat(parts) => Hir::concat(parts.into_iter().map(for_topic_names).collect()),
        HirKind::Alternation(choices) => Hir::alternation(choices.into_iter().map(for_topic_names).collect()),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Empty => Hir::empty(),
    }
}

fn explain(pattern: &str, error: &regex_syntax::Error) -> String {
    let text = error.to_string();
    let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
    if cause.contains("look-around") {
        "look-ahead and look-behind are not supported; put the names to leave out in `exclude`".into()
    } else if pattern.starts_with('*') {
        "it is a regular expression, so write `.*` for `*`".into()
    } else {
        cause.into()
    }
}
