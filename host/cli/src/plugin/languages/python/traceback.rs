//! Finds the author's mistake in what a failed componentize-py printed.

use spouthost::escape_invisible;

const FRAME: &str = "  File \"";

/// What each folder is called while the plugin is built, and what an author would call it.
const FOLDERS: [(&str, &str); 3] = [("/0/", ""), ("/python/", "<library>/"), ("/3/", "<packages>/")];

/// An exception that ended the import of the plugin.
pub(super) struct Traceback {
    /// What the plugin printed and Python's account of the exception, without the SDK's frames.
    pub(super) shown: String,
    /// The exception, after the author's innermost file and line.
    pub(super) summary: String,
}

impl Traceback {
    pub(super) fn find(log: &str) -> Option<Self> {
        // componentize-py raises an exception of its own, whose message is all that the plugin printed.
        let (_, printed) = log.split_once("AssertionError: ")?;
        let (printed, _) = printed.rsplit_once("\nCaused by:")?;
        let (mut shown, mut place, mut exception) = (Vec::new(), None, None);
        let (mut is_hidden, mut follows_frame) = (false, false);
        for line in printed.trim_end().lines() {
            let mut line = line.to_owned();
            if let Some(frame) = line.strip_prefix(FRAME) {
                (is_hidden, follows_frame) = (frame.starts_with("/1/") || frame.starts_with("<frozen "), true);
                place = authors_place(frame).or(place);
                let renamed =
                    FOLDERS.iter().find_map(|(from, to)| Some(format!("{FRAME}{to}{}", frame.strip_prefix(from)?)));
                line = renamed.unwrap_or(line);
            } else if !line.starts_with(' ') {
                is_hidden = false;
                if std::mem::take(&mut follows_frame) {
                    exception = Some(line.clone());
                }
            }
            shown.extend((!is_hidden).then_some(line));
        }
        let exception = exception?;
        let advice = match exception.starts_with("ModuleNotFoundError") {
            true => ": install its package in the project's .venv. Only pure Python can run in a plugin",
            false => "",
        };
        let summary = escape_invisible(&format!("{}{exception}{advice}", place.unwrap_or_default()));
        Some(Self { shown: shown.join("\n"), summary })
    }
}

/// Reads a frame such as `/0/plugin.py", line 3, in configure`.
fn authors_place(frame: &str) -> Option<String> {
    let (file, rest) = frame.strip_prefix("/0/")?.split_once("\", line ")?;
    Some(format!("{file}, line {}: ", rest.split(',').next()?))
}
