//! Puts the deployed credentials back in place of their masks. None is ever given to another recipient than it had.

use std::collections::HashMap;

use super::parts::{self, PartRole};
use super::requote;
use super::survey::{Credential, Holder, Survey, site};
use crate::config::secrets::MASK;
use crate::config::spelling::quote;
use crate::config::{Bundle, rewrite};
use crate::invalid;

/// A pipeline has no more sinks than this, and fewer stages.
const MAX_CANDIDATES: usize = 64;

/// A credential with its holder.
type Held<'a> = (&'a Holder, &'a Credential);

/// Whether a candidate, with this place among them and this holder, may be the one that is meant.
type Test<'a> = &'a dyn Fn(usize, &Holder) -> bool;

/// `text` with each masked credential replaced by the one that the same key has in `deployed`.
///
/// It refuses if that is not certain, as when the host that would get the credential has changed. A text that cannot be
/// read is returned as it is, for the loader to say why.
pub fn unmask_credentials(text: &str, deployed: &str) -> anyhow::Result<String> {
    let Some(edited) = text.contains(MASK).then(|| Survey::of(text)).flatten() else { return Ok(text.into()) };
    let deployed = Survey::of(deployed).unwrap_or(Survey { text: "".into(), holders: Vec::new() });
    let (old_groups, new_groups) = (by_identity(&deployed), by_identity(&edited));
    let mut changes = Vec::new();
    let mut restored_bytes = 0;
    for new @ (holder, masked) in held(&edited).filter(|(_, it)| it.parts.iter().any(|part| has_mask(it, part))) {
        let candidates = old_groups.get(&identity(new)).map_or(&[][..], Vec::as_slice);
        if masked.may_be_text && candidates.is_empty() {
            continue;
        }
        let written = choose(new, &new_groups[&identity(new)], candidates).and_then(|old| {
            restored_bytes += old.span.len();
            if restored_bytes > Bundle::MAX_TEXT_BYTES {
                Err("the text would be too large with it")
            } else if masked.value == old.masked() {
                Ok(deployed.text[old.span.clone()].to_owned())
            } else {
                Ok(requote(&edited.text[masked.span.clone()], &restore_parts(masked, old)?))
            }
        });
        let written = written.map_err(|why| {
            let line = edited.text[..masked.span.start].matches('\n').count() + 1;
            let key = quote(&format!("{}{}", holder.list, masked.key));
            invalid!("line {line}: {key} is masked, and {why}: write the value out, or use `${{secret:NAME}}`")
        })?;
        changes.push((masked.span.clone(), written));
    }
    Ok(if changes.is_empty() { text.into() } else { rewrite::replace_spans(&edited.text, changes) })
}

fn held<'a>(survey: &'a Survey<'_>) -> impl Iterator<Item = Held<'a>> {
    survey.holders.iter().flat_map(|holder| holder.credentials.iter().map(move |credential| (holder, credential)))
}

/// What must stay the same for a credential to be kept.
fn identity<'a>((holder, credential): Held<'a>) -> [&'a str; 3] {
    [&holder.list, &holder.recipient, &credential.key]
}

fn by_identity<'a>(survey: &'a Survey<'_>) -> HashMap<[&'a str; 3], Vec<Held<'a>>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    held(survey).for_each(|it| groups.entry(identity(it)).or_default().push(it));
    groups
}

fn has_mask(credential: &Credential, part: &parts::Part) -> bool {
    credential.value[part.range.clone()].contains(MASK)
}

/// Narrows the deployed `candidates` until they agree. `peers` are the edited text's of the same identity.
fn choose<'a>(
    (holder, masked): Held<'_>,
    peers: &[Held<'_>],
    candidates: &[Held<'a>],
) -> Result<&'a Credential, &'static str> {
    if candidates.is_empty() {
        return Err("the deployed pipeline has no such value for the same host, database or stage");
    }
    let tests: [Test<'_>; 4] =
        [&|_, _| true, &|_, old| old.url == holder.url, &|_, old| old.likeness == holder.likeness, &|place, _| {
            peers.len() == candidates.len() && peers[place].1.span == masked.span
        }];
    let mut left = Vec::from_iter(candidates.iter().enumerate().filter(|_| candidates.len() <= MAX_CANDIDATES));
    for test in tests {
        left.retain(|(place, (old, _))| test(*place, old));
        if let [(_, (_, first)), others @ ..] = &left[..]
            && others.iter().all(|(_, (_, other))| other.value == first.value)
        {
            return Ok(first);
        }
    }
    Err("it could stand for several of the deployed pipeline's values")
}

/// The value of `masked`, which has been edited, with the parts that `old` has in the same roles.
fn restore_parts(masked: &Credential, old: &Credential) -> Result<String, &'static str> {
    const EDITED: &str = "too much round the mask has changed to tell what it stands for";
    let mut by_role = HashMap::new();
    for part in &old.parts {
        by_role.entry(&part.role).and_modify(|only| *only = None).or_insert(Some(&old.value[part.range.clone()]));
    }
    let mut changes = Vec::new();
    for part in masked.parts.iter().filter(|part| has_mask(masked, part)) {
        let is_only_mask = part.role != PartRole::Whole && masked.value[part.range.clone()] == *MASK;
        let value = by_role.remove(&part.role).flatten().filter(|_| is_only_mask).ok_or(EDITED)?;
        changes.push((part.range.clone(), value.to_owned()));
    }
    let restored = rewrite::replace_spans(&masked.value, changes);
    // A setting may be a URL too, whose site is not its stage's recipient.
    if site(&restored) == site(&old.value) { Ok(restored) } else { Err(EDITED) }
}
