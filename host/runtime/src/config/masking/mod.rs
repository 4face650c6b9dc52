//! Hides the credentials that are written out in a pipeline's text, and puts them back into an edited copy.

mod names;
mod parts;
mod survey;
mod unmask;

pub use self::names::is_credential_name;
use self::survey::Survey;
pub use self::unmask::unmask_credentials;
use super::rewrite;
use super::secrets::MASK;

/// The pipeline's text with `********` in place of each credential that is written out. All else is unchanged.
///
/// In a text that cannot be read, any line may hold a credential, so each is masked whole.
pub fn mask_credentials(text: &str) -> String {
    let Some(Survey { text, holders }) = Survey::of(text) else {
        return text
            .lines()
            .map(|line| if line.trim().is_empty() { "\n".into() } else { format!("{MASK}\n") })
            .collect();
    };
    let credentials = holders.iter().flat_map(|holder| &holder.credentials);
    let masks = credentials.map(|it| (it.span.clone(), requote(&text[it.span.clone()], &it.masked())));
    rewrite::replace_spans(&text, masks.collect())
}

/// A string that holds `value`, in the same quotes as the one `written` where it can be.
fn requote(written: &str, value: &str) -> String {
    let needs_escape = |character: char| character == '\'' || character.is_control();
    if written.starts_with('\'') && !written.contains('\n') && !value.contains(needs_escape) {
        format!("'{value}'")
    } else {
        rewrite::string_in_place_of(written, value)
    }
}
