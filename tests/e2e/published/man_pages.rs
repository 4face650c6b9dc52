//! `spout manual`. `tests/run package --check` also has `man` render the pages.

use std::collections::BTreeSet;
use std::fs;

use regex::Regex;
use spouthost_tests::Spout;
use tempfile::TempDir;

#[test]
fn each_command_in_the_help_has_a_page_with_its_flags_and_examples() {
    let folder = TempDir::new().unwrap();
    let pages = folder.path().join("man/man1");
    Spout::run(["manual", pages.to_str().unwrap()]).succeeds();

    let flag = Regex::new(r"(?m)^ +(?:-\w, )?(--[a-z-]+)").unwrap();
    let (mut commands, mut expected) = (vec![vec!["spout".to_owned()]], BTreeSet::new());
    while let Some(command) = commands.pop() {
        let help = Spout::run(command[1..].iter().map(String::as_str).chain(["--help"])).succeeds().stdout();
        let section =
            |title: &str| help.lines().skip_while(|line| !line.starts_with(title)).skip(1).collect::<Vec<_>>();
        let name = format!("{}.1", command.join("-"));
        let page = fs::read_to_string(pages.join(&name)).expect(&name);
        let page = page.replace(r"\-", "-").replace(r"\*(Aq", "'").replace(r"\\", r"\");
        for found in flag.captures_iter(&help) {
            assert!(page.contains(&format!(r"\fB{}\fR", &found[1])), "{name} lacks {}", &found[1]);
        }
        for example in section("Example").iter().filter_map(|line| line.strip_prefix("  ")) {
            assert!(page.contains(&format!(".nf\n{example}\n")), "{name} lacks {example}");
        }
        let listed = section("Commands:").into_iter().map_while(|line| line.split_whitespace().next());
        commands.extend(listed.filter(|it| *it != "help").map(|it| [&command[..], &[it.to_owned()]].concat()));
        expected.insert(name);
    }
    assert!(expected.contains("spout-plugin-build.1"));
    let written = pages.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(BTreeSet::from_iter(written), expected);
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    Spout::run(["manual", path]).exits_with(1).logged(format!("cannot write the pages to the folder {path}"));
}
