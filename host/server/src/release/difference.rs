//! How two releases differ, for people to read. No credential is shown.

use std::fmt::Write;
use std::time::Duration;

use similar::TextDiff;
use spouthost::config::{MASK, is_credential_name, mask_credentials};
use spouthost::sandbox::Turn;

use super::Release;

/// A longer difference is cut.
const MAX_BYTES: usize = 256 << 10;
/// After this long the comparison settles for a difference that is not the shortest.
const MAX_TIME: Duration = Duration::from_millis(200);

impl Release {
    /// The same release, with its credentials masked.
    pub(crate) fn masked(&self) -> Self {
        let _turn = Turn::wait(self.text.len(), 0);
        let mut masked = Self { text: mask_credentials(&self.text).into(), ..self.clone() };
        let settings = masked.swaps.values_mut().flat_map(|swap| &mut swap.settings);
        settings.filter(|(name, _)| is_credential_name(name)).for_each(|(_, text)| *text = MASK.into());
        masked
    }

    /// A unified diff from `old`, in which files and swaps are lines of their own. It is empty if the two are alike.
    pub(crate) fn difference_from(&self, old: Option<&Self>) -> String {
        let (before, after) = (old.map(Self::describe).unwrap_or_default(), self.describe());
        if before == after {
            return if old == Some(self) { String::new() } else { "only masked credentials differ\n".into() };
        }
        let diff = TextDiff::configure().timeout(MAX_TIME).diff_lines(&before, &after);
        cut(&diff.unified_diff().context_radius(2).to_string(), MAX_BYTES)
    }

    fn describe(&self) -> String {
        let Self { text, files, swaps } = self.masked();
        let mut lines: String = text.lines().flat_map(|line| [line, "\n"]).collect();
        for (path, sha256) in files {
            let _ = writeln!(lines, "# the file {path:?} is {sha256:.12}");
        }
        for (stage, swap) in swaps {
            let plugin = if swap.is_builtin() { swap.plugin } else { format!("{:.12}", swap.plugin) };
            let plugin = swap.pulled.unwrap_or(plugin);
            let _ = writeln!(lines, "# stage {stage:?} is swapped to {plugin}");
            for (name, text) in swap.settings {
                let _ = writeln!(lines, "# stage {stage:?} has {name:?} = {text:?}");
            }
        }
        lines
    }
}

/// The start of a difference, which ends with `…` if there is more.
pub(crate) fn cut(difference: &str, most_bytes: usize) -> String {
    match difference.floor_char_boundary(most_bytes) {
        end if end < difference.len() => format!("{}…\n", &difference[..end]),
        _ => difference.into(),
    }
}
