//! Checks that an answer holds all that its lengths claim.
//!
//! `kafka-protocol` allocates by a length before it reads what follows, so one wrong length could abort the process.

/// The most items in all the lists of one answer. Each takes far more memory than it took bytes.
const MAX_ITEMS: usize = 4_000_000;

/// A part of a message, as far as it decides where the next one starts.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    /// Numbers and ids that take this many bytes together.
    Fixed(usize),
    /// A string or bytes, after a varint.
    Text,
    /// A string after a 16-bit length.
    OldText,
    /// Items with these fields, after a varint.
    List(&'static [Field]),
    /// Items with these fields, after a 32-bit count.
    OldList(&'static [Field]),
    /// Tagged fields, with the fields of each tag that the decoder knows.
    Tags(&'static [&'static [Field]]),
}

pub(super) fn fits(bytes: &[u8], shape: &[Field]) -> bool {
    Walk { rest: bytes, items: 0 }.fields(shape).is_some()
}

struct Walk<'a> {
    rest: &'a [u8],
    items: usize,
}

impl Walk<'_> {
    fn fields(&mut self, fields: &[Field]) -> Option<()> {
        fields.iter().try_for_each(|&field| self.field(field))
    }

    fn field(&mut self, field: Field) -> Option<()> {
        match field {
            Field::Fixed(bytes) => self.skip(bytes),
            Field::Text => self.varint().and_then(|length| self.skip(length.saturating_sub(1))),
            Field::OldText => self.array().and_then(|it| self.skip(i16::from_be_bytes(it).max(0) as usize)),
            Field::List(item) => self.varint().and_then(|count| self.list(count.saturating_sub(1), item)),
            Field::OldList(item) => self.array().and_then(|it| self.list(i32::from_be_bytes(it).max(0) as usize, item)),
            Field::Tags(known) => self.tags(known),
        }
    }

    fn list(&mut self, count: usize, item: &[Field]) -> Option<()> {
        self.count(count)?;
        (0..count).try_for_each(|_| self.fields(item))
    }

    fn tags(&mut self, known: &[&[Field]]) -> Option<()> {
        let count = self.varint()?;
        self.count(count)?;
        for _ in 0..count {
            let (tag, size) = (self.varint()?, self.varint()?);
            match known.get(tag) {
                // The decoder reads a tag that it knows without a look at its size.
                Some(fields) => self.fields(fields)?,
                None => self.skip(size)?,
            }
        }
        Some(())
    }

    fn count(&mut self, items: usize) -> Option<()> {
        self.items = self.items.checked_add(items).filter(|&all| all <= MAX_ITEMS)?;
        Some(())
    }

    fn varint(&mut self) -> Option<usize> {
        let last = self.rest.iter().take(5).position(|byte| byte & 0x80 == 0)?;
        let number = self.rest.split_off(..=last)?.iter().rev().fold(0, |it, byte| it << 7 | u64::from(byte & 0x7f));
        u32::try_from(number).ok().map(|number| number as usize)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.rest.split_off(..bytes).map(drop)
    }
}
