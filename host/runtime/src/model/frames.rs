//! The frames of Apache Storm's multi-lang protocol: one JSON value, then a line that says `end`.

use serde_json::value::RawValue;

/// The most bytes in one frame that is read.
pub(crate) const MAX_FRAME: usize = 64 << 20;

/// Closes a frame.
pub(crate) const END: &[u8] = b"\nend\n";

/// How many places are tried as the start of the JSON in a frame that begins with something else.
const STARTS_TRIED: usize = 8;

/// Cuts a byte stream into frames.
pub(crate) struct Frames {
    buffer: Vec<u8>,
    /// Where the present frame starts.
    frame: usize,
    /// Where the present line starts.
    line: usize,
    /// How far the end of that line has been looked for.
    searched: usize,
    limit: usize,
}

/// One frame, less its `end` line.
pub(crate) struct Frame<'a> {
    /// What stands in front of the JSON, such as the output of a stray `print`. All of the frame when it has no JSON.
    pub(crate) stray: &'a [u8],
    pub(crate) json: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
#[error("a multi-lang frame is longer than {0} bytes: does each message end with a line that says `end`?")]
pub(crate) struct TooLong(usize);

impl Frames {
    pub(crate) fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), frame: 0, line: 0, searched: 0, limit }
    }

    /// Adds input. Take every frame before adding more, as that is when the limit is checked.
    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        let taken = std::mem::take(&mut self.frame);
        self.buffer.drain(..taken);
        self.line -= taken;
        self.searched -= taken;
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole frame, if there is one yet.
    pub(crate) fn take(&mut self) -> Result<Option<Frame<'_>>, TooLong> {
        loop {
            let newline = self.buffer[self.searched..].iter().position(|&byte| byte == b'\n');
            self.searched = newline.map_or(self.buffer.len(), |at| self.searched + at + 1);
            if self.searched - self.frame > self.limit {
                return Err(TooLong(self.limit));
            }
            if newline.is_none() {
                return Ok(None);
            }
            let line = std::mem::replace(&mut self.line, self.searched);
            if self.buffer[line..self.searched].trim_ascii() == b"end" {
                let start = std::mem::replace(&mut self.frame, self.searched);
                return Ok(Some(Frame::new(&self.buffer[start..line])));
            }
        }
    }
}

impl<'a> Frame<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let opens = |&at: &usize| bytes[at] == b'{' && (bytes[at - 1] == b'\n' || opens_message(&bytes[at..]));
        let starts = std::iter::once(0).chain((1..bytes.len()).rev().filter(opens).take(STARTS_TRIED));
        let mut frames = starts.filter_map(|start| {
            let json: &RawValue = serde_json::from_slice(&bytes[start..]).ok()?;
            Some(Self { stray: bytes[..start].trim_ascii(), json: Some(json.get()) })
        });
        frames.next().unwrap_or(Self { stray: bytes.trim_ascii(), json: None })
    }
}

/// Appends `message` as one frame.
pub(crate) fn write_frame(message: &serde_json::Value, out: &mut Vec<u8>) {
    out.extend_from_slice(message.to_string().as_bytes());
    out.extend_from_slice(END);
}

/// Finds a message that follows text with no newline.
fn opens_message(bytes: &[u8]) -> bool {
    bytes.starts_with(br#"{"command""#) || bytes.starts_with(br#"{"pid""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: &[u8], chunk: usize, limit: usize) -> Result<Vec<(String, Option<String>)>, TooLong> {
        let mut frames = Frames::new(limit);
        let mut all = Vec::new();
        for bytes in input.chunks(chunk) {
            frames.feed(bytes);
            assert!(frames.buffer.len() <= limit + chunk);
            while let Some(frame) = frames.take()? {
                all.push((String::from_utf8_lossy(frame.stray).into_owned(), frame.json.map(str::to_owned)));
            }
        }
        Ok(all)
    }

    const SAMPLE: &[u8] = b"{\"pid\": 7}\nend\n{\r\n \"a\": \"end\"\r\n}\r\nend\r\n[1]\nend\n\
        hello\n{\"printed\": 1}\n{\"id\": \"1\"}\nend\nno newline{\"command\": \"sync\"}\nend\njust text\nend\n{\"cut";

    #[test]
    fn finds_the_json_however_the_input_is_cut() {
        let expected = [
            ("", Some("{\"pid\": 7}")),
            ("", Some("{\r\n \"a\": \"end\"\r\n}")),
            ("", Some("[1]")),
            ("hello\n{\"printed\": 1}", Some("{\"id\": \"1\"}")),
            ("no newline", Some("{\"command\": \"sync\"}")),
            ("just text", None),
        ];
        let expected = expected.map(|(stray, json)| (stray.to_owned(), json.map(str::to_owned)));
        for chunk in 1..=SAMPLE.len() {
            assert_eq!(read(SAMPLE, chunk, 100).unwrap(), expected, "chunks of {chunk}");
        }
    }

    #[test]
    fn the_limit_is_on_one_frame() {
        assert_eq!(read(&b"[1234]\nend\n".repeat(50), 64, 11).unwrap().len(), 50);
        assert!(read(b"[12345]\nend\n", 64, 11).is_err());
        assert!(read(&[b'x'; 12], 1, 11).is_err());
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let deep = ["[".repeat(200_000), "]".repeat(200_000), "\nend\n".into()].concat();
        assert_eq!(read(deep.as_bytes(), 1 << 16, MAX_FRAME).unwrap().len(), 1);
    }

    #[test]
    fn damaged_input_stays_within_the_limit_and_yields_only_json() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut input = SAMPLE.repeat(3);
            for _ in 0..random.usize(1..12) {
                let at = random.usize(..input.len());
                match random.u8(..3) {
                    0 => input[at] = random.u8(..),
                    1 => drop(input.drain(at..input.len().min(at + random.usize(..20)))),
                    _ => drop(input.splice(at..at, SAMPLE[random.usize(..SAMPLE.len())..].iter().copied().take(9))),
                }
            }
            let frames = read(&input, random.usize(1..200), 120).ok();
            assert_eq!(frames, read(&input, 1, 120).ok(), "seed {seed}");
            for json in frames.into_iter().flatten().filter_map(|(_, json)| json) {
                assert!(serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok(), "seed {seed}");
            }
        }
    }
}
