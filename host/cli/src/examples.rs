//! Checks the examples in `--help`.

use clap::Command;

/// Names each command that has no example, and each example that `spout` would refuse.
pub(crate) fn faults(spout: &Command) -> Vec<String> {
    let mut faults = Vec::new();
    add_faults(spout, spout, &[], &mut faults);
    faults
}

/// The words of each use of `spout` in the examples, up to a pipe or a redirection.
fn examples(command: &Command) -> Vec<Vec<String>> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = help.lines().filter(|line| line.starts_with("  "));
    let uses = lines.flat_map(|line| line.split(" | ")).filter_map(shlex::split);
    let words = |part: Vec<String>| {
        let from_spout = part.into_iter().skip_while(|word| word != "spout");
        from_spout.take_while(|word| !word.starts_with(['>', '<', '&'])).collect::<Vec<_>>()
    };
    uses.map(words).filter(|words| !words.is_empty()).collect()
}

fn add_faults(spout: &Command, command: &Command, path: &[&str], faults: &mut Vec<String>) {
    let path = [path, &[command.get_name()]].concat();
    let examples = examples(command);
    if !examples.iter().any(|words| words.get(..path.len()).is_some_and(|start| start == path)) {
        faults.push(format!("`{}` has no example", path.join(" ")));
    }
    for words in examples {
        if let Err(error) = spout.clone().try_get_matches_from(&words) {
            faults.push(format!("`{}` is refused: {error}", words.join(" ")));
        }
    }
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        add_faults(spout, subcommand, &path, faults);
    }
}
