//! Getting, setting and deleting by path, as jq does.
//!
//! A step of a path is a name, an index, or a slice as `{"start": from, "end": to}`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::{Error, Members, Number, Result, Value};

/// An array that reached this index would not fit in WebAssembly's memory.
const MAX_INDEX: usize = 1 << 26;

impl Value {
    pub(crate) fn get(&self, step: &Self) -> Result {
        let found = match (self, step) {
            (Self::Object(members), Self::String(name)) => members.get(name),
            (Self::Array(items), Self::Number(index)) => position(index, items.len()).and_then(|at| items.get(at)),
            (Self::Null, Self::String(_) | Self::Number(_) | Self::Object(_)) => None,
            (Self::Array(items), Self::Object(slice)) => {
                return Ok(items[bounds(slice, items.len())?].iter().cloned().collect());
            }
            (Self::String(text), Self::Object(slice)) => {
                let characters = bounds(slice, text.chars().count())?;
                let byte = |character| text.char_indices().nth(character).map_or(text.len(), |(at, _)| at);
                return Ok(Self::String(text.slice(byte(characters.start)..byte(characters.end))));
            }
            (Self::Array(items), Self::Array(part)) => {
                let starts = (0..items.len()).filter(|&at| !part.is_empty() && items[at..].starts_with(part));
                return Ok(starts.map(Self::from).collect());
            }
            _ => return Err(self.has_no(step)),
        };
        Ok(found.cloned().unwrap_or_default())
    }

    pub(crate) fn get_path(&self, path: &[Self]) -> Result {
        path.iter().try_fold(self.clone(), |value, step| value.get(step))
    }

    /// Makes whatever is missing on the way.
    pub(crate) fn set_path(&mut self, path: &[Self], new: Self) -> Result<()> {
        let Some((step, rest)) = path.split_first() else {
            *self = new;
            return Ok(());
        };
        match (&*self, step) {
            (Self::Null, Self::String(_)) => *self = Self::Object(Rc::default()),
            (Self::Null, Self::Number(_) | Self::Object(_)) => *self = Self::Array(Rc::default()),
            _ => {}
        }
        match (self, step) {
            (Self::Object(members), Self::String(name)) => {
                Rc::make_mut(members).entry(name.clone()).or_default().set_path(rest, new)
            }
            (Self::Array(items), Self::Number(index)) => {
                let at = position(index, items.len()).filter(|&at| at < MAX_INDEX);
                let at = at.ok_or_else(|| Error::str("cannot assign to an index that is so far outside the array"))?;
                let items = Rc::make_mut(items);
                items.resize(items.len().max(at + 1), Self::Null);
                items[at].set_path(rest, new)
            }
            (Self::Array(items), Self::Object(slice)) => {
                edit_slice(Rc::make_mut(items), slice, |part| part.set_path(rest, new))
            }
            (Self::String(_), Self::Object(_)) => Err(Error::str("cannot assign to a slice of a string")),
            (other, _) => Err(other.has_no(step)),
        }
    }

    /// Deletes them all at once, so that no deletion moves the item that another means.
    pub(crate) fn delete_paths(&mut self, paths: &[&[Self]]) -> Result<()> {
        let mut by_step = BTreeMap::<_, Vec<_>>::new();
        for path in paths {
            let Some((step, rest)) = path.split_first() else {
                *self = Self::Null;
                return Ok(());
            };
            by_step.entry(step).or_default().push(rest);
        }
        let mut doomed = Vec::new();
        for (step, rests) in by_step {
            if rests.iter().any(|rest| rest.is_empty()) {
                doomed.push(step);
                continue;
            }
            let mut child = self.get(step)?;
            if child != Self::Null {
                child.delete_paths(&rests)?;
                self.set_path(std::slice::from_ref(step), child)?;
            }
        }
        self.delete_children(&doomed)
    }

    /// `steps` are sorted.
    fn delete_children(&mut self, steps: &[&Self]) -> Result<()> {
        match self {
            Self::Object(members) => {
                let name = |step: &&Self| step.as_text().cloned();
                let names = steps.iter().map(name).collect::<Result<Vec<_>>>()?;
                let is_doomed = |name: &[u8]| names.binary_search_by(|doomed| doomed.as_bytes().cmp(name)).is_ok();
                Rc::make_mut(members).retain(|name, _| !is_doomed(name.as_bytes()));
            }
            Self::Array(items) => {
                let mut kept = vec![true; items.len()];
                for step in steps {
                    match step {
                        Self::Number(index) => {
                            if let Some(kept) = position(index, items.len()).and_then(|at| kept.get_mut(at)) {
                                *kept = false;
                            }
                        }
                        Self::Object(slice) => kept[bounds(slice, items.len())?].fill(false),
                        _ => return Err(self.has_no(step)),
                    }
                }
                let mut kept = kept.into_iter();
                Rc::make_mut(items).retain(|_| kept.next() == Some(true));
            }
            Self::Null => {}
            _ => return steps.first().map_or(Ok(()), |step| Err(self.has_no(step))),
        }
        Ok(())
    }

    fn has_no(&self, step: &Self) -> Error {
        Error::index(self.clone(), step.clone())
    }
}

/// A negative index counts from the end. The position may be past the end, but not before the start.
fn position(index: &Number, length: usize) -> Option<usize> {
    let index = index.to_float().trunc();
    let position = if index < 0.0 { index + length as f64 } else { index };
    (position >= 0.0).then_some(position as usize)
}

fn bounds(slice: &Members, length: usize) -> Result<Range<usize>> {
    let length = length as f64;
    let bound = |name: &str, default: f64| -> Result<f64> {
        let given = match slice.get(name.as_bytes()) {
            None => return Err(Error::str("cannot index with an object that is not a slice")),
            Some(Value::Null) => default,
            Some(bound) => bound.as_float()?,
        };
        let counted = if given < 0.0 { given + length } else { given };
        Ok(if counted.is_nan() { default } else { counted.clamp(0.0, length) })
    };
    let start = bound("start", 0.0)? as usize;
    Ok(start..start.max(bound("end", length)?.ceil() as usize))
}

fn edit_slice(items: &mut Vec<Value>, slice: &Members, edit: impl FnOnce(&mut Value) -> Result<()>) -> Result<()> {
    let range = bounds(slice, items.len())?;
    let mut part: Value = items[range.clone()].iter().cloned().collect();
    edit(&mut part)?;
    items.splice(range, part.as_items()?.iter().cloned());
    Ok(())
}
