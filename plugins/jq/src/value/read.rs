//! Builds a value from JSON. The SDK checks the grammar first, so its errors are those of every other plugin.

use std::rc::Rc;

use spouthost_sdk::json::{self, Json};

use super::{Members, Number, Text, Value};

/// Functions such as `walk` recurse for each level, and this many leave them room on the sandbox's stack.
const MAX_DEPTH: usize = 256;

/// Most objects fit this, and so never grow.
const USUAL_MEMBERS: usize = 14;

impl Value {
    /// Reads one document.
    pub(crate) fn read(bytes: &[u8]) -> Result<Self, String> {
        json::validate(bytes).map_err(|error| error.to_string())?;
        let document = Rc::new(String::from_utf8(bytes.into()).map_err(|error| error.to_string())?);
        let at = document.len() - document.trim_start_matches('\u{feff}').len();
        let mut reader = Reader { document: &document, bytes, at };
        reader.value(MAX_DEPTH).ok_or_else(|| format!("the JSON is nested more than {MAX_DEPTH} deep"))
    }
}

struct Reader<'a> {
    document: &'a Rc<String>,
    bytes: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    /// Reads the next value, unless it has more than `depth` levels.
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Option<Value> {
        Some(match self.token() {
            b'"' => Value::String(self.string()),
            b'{' => self.object(depth.checked_sub(1)?)?,
            b'[' => self.array(depth.checked_sub(1)?)?,
            b't' => self.word("true", Value::Boolean(true)),
            b'f' => self.word("false", Value::Boolean(false)),
            b'n' => self.word("null", Value::Null),
            _ => self.number(),
        })
    }

    fn object(&mut self, depth: usize) -> Option<Value> {
        // Room to spare in each of very many objects would cost too much memory.
        let room = if self.bytes.len() < 1 << 16 { USUAL_MEMBERS } else { 0 };
        let mut members = Members::with_capacity_and_hasher(room, Default::default());
        self.at += 1;
        while self.token() != b'}' {
            let name = self.string();
            members.insert(name, self.value(depth)?);
        }
        self.at += 1;
        Some(Value::Object(Rc::new(members)))
    }

    fn array(&mut self, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        self.at += 1;
        while self.token() != b']' {
            items.push(self.value(depth)?);
        }
        self.at += 1;
        Some(Value::Array(Rc::new(items)))
    }

    /// Moves past any space and separator, and returns the next byte.
    #[inline(always)]
    fn token(&mut self) -> u8 {
        self.at += usize::from(matches!(self.bytes[self.at], b',' | b':'));
        while matches!(self.bytes[self.at], 0..=b' ' | b',' | b':') {
            self.at += 1;
        }
        self.bytes[self.at]
    }

    #[inline(always)]
    fn word(&mut self, word: &str, value: Value) -> Value {
        self.at += word.len();
        value
    }

    #[inline(always)]
    fn number(&mut self) -> Value {
        let start = self.at;
        while let Some(b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E') = self.bytes.get(self.at) {
            self.at += 1;
        }
        Value::Number(Number::Written(Text::from_json(self.document, start..self.at)))
    }

    #[inline(always)]
    fn string(&mut self) -> Text {
        let start = self.at;
        let end = quote_or_backslash(self.bytes, start + 1);
        if self.bytes[end] == b'\\' {
            return self.escaped_string(end);
        }
        self.at = end + 1;
        Text::from_json(self.document, start + 1..end)
    }

    /// Reads a string whose first backslash is at `end`.
    #[cold]
    fn escaped_string(&mut self, mut end: usize) -> Text {
        while self.bytes[end] == b'\\' {
            end = quote_or_backslash(self.bytes, end + 2);
        }
        let content = Json::parse(&self.bytes[self.at..=end]).ok().and_then(Json::as_str);
        self.at = end + 1;
        Text::new(content.expect("the string has been checked"))
    }
}

/// The position of the next quote or backslash, which is sought eight bytes at a time.
#[inline(always)]
fn quote_or_backslash(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets is in the first byte of `word` that is zero.
    let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    while let Some(block) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*block);
        let found = zeros(word ^ (ONES * u64::from(b'"'))) | zeros(word ^ (ONES * u64::from(b'\\')));
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count()
}
