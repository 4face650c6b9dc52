//! Why a schema or a payload was refused.

use std::fmt;

use crate::limits::MAX_DEPTH;

/// How many characters of a name an error shows.
const SHOWN_CHARACTERS: usize = 64;

/// How many steps an error shows from each end of a long path.
const SHOWN_STEPS: usize = 8;

/// A schema cannot be used, or lacks the message that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(pub(crate) String);

/// A payload does not fit its schema. The error names the field, and never holds a value from the record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DataError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    /// The steps to the field, innermost first, as they are added on the way out.
    path: Vec<String>,
    problem: String,
    is_conclusive: bool,
}

impl DataError {
    #[cold]
    pub(crate) fn new(problem: impl Into<String>) -> Self {
        Self(Box::new(Details { path: Vec::new(), problem: problem.into(), is_conclusive: false }))
    }

    /// An error that no other branch of a union could avoid, such as malformed JSON or a limit.
    #[cold]
    pub(crate) fn conclusive(problem: impl Into<String>) -> Self {
        let mut error = Self::new(problem);
        error.0.is_conclusive = true;
        error
    }

    #[cold]
    pub(crate) fn expected(wanted: impl fmt::Display, found: impl fmt::Display) -> Self {
        Self::new(format!("expected {wanted}, found {found}"))
    }

    #[cold]
    pub(crate) fn unknown_field(name: &str, owner: &str) -> Self {
        Self::new(format!("{owner} has no such field; remove it, or add it to the schema")).in_field(name)
    }

    #[cold]
    pub(crate) fn repeated_field(name: &str) -> Self {
        Self::new("it is given twice").in_field(name)
    }

    #[cold]
    pub(crate) fn too_deep() -> Self {
        Self::conclusive(format!("the value nests more than {MAX_DEPTH} levels deep"))
    }

    #[cold]
    pub(crate) fn too_large() -> Self {
        Self::conclusive("the result would be too large: the limit is 1 MiB plus 512 times the input, up to 64 MiB")
    }

    #[cold]
    pub(crate) fn in_field(self, name: &str) -> Self {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let is_plain = is_word && (1..=SHOWN_CHARACTERS).contains(&name.len());
        self.within(if is_plain { format!(".{name}") } else { format!(".{}", quoted(name)) })
    }

    #[cold]
    pub(crate) fn in_item(self, index: usize) -> Self {
        self.within(format!("[{index}]"))
    }

    /// The key of a map is a value from the record, so a star stands for it.
    #[cold]
    pub(crate) fn in_entry(self) -> Self {
        self.within(".*".into())
    }

    pub(crate) fn is_conclusive(&self) -> bool {
        self.0.is_conclusive
    }

    fn within(mut self, step: String) -> Self {
        self.0.path.push(step);
        self
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            return f.write_str(&self.problem);
        }
        let mut steps: Vec<&str> = self.path.iter().rev().map(String::as_str).collect();
        if steps.len() > 2 * SHOWN_STEPS {
            steps.splice(SHOWN_STEPS..steps.len() - SHOWN_STEPS, [" ... "]);
        }
        write!(f, "field {}: {}", steps.concat(), self.problem)
    }
}

/// Quotes a name that came from outside, cut short and escaped, so that it cannot flood or forge a log.
pub(crate) fn quoted(name: &str) -> String {
    match name.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &name[..end]),
        None => format!("{name:?}"),
    }
}

/// The depth inside one more array or object, unless that is past the limit.
#[inline]
pub(crate) fn deeper(depth: usize) -> Result<usize, DataError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(DataError::too_deep()) }
}
