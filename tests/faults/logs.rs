//! Reads what a member's log says of records and of losses, and keeps the logs of a run that failed.

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use spouthost_tests::{Spout, root};

use crate::history::{Loss, Member, Mention, Partition, Report, Source};

static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"topic (\S+)(?: partition (\d+))?"));
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(gave up|abandoned) topic \S+ partition \d+ offsets? (\d+(?:(?:, | to )\d+)*)"));
static TRUNCATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"was truncated: offsets (\d+) to"));

/// Fills in all that the log tells. `source_of` takes a topic's name.
pub(crate) fn read(log: &str, source_of: impl Fn(&str) -> Option<Source>) -> Member {
    let mut member = Member { was_assigned: log.contains("assigned"), ..Member::default() };
    for line in log.lines() {
        if let Some(error) = line.strip_prefix("error: ") {
            member.final_error = error.into();
        }
        let Some(time) = time_of(line) else { continue };
        let place = PLACE.captures(line);
        let source = place.as_ref().and_then(|place| source_of(&place[1]));
        let number = place.and_then(|place| place.get(2)?.as_str().parse().ok());
        let partition = source.zip(number).map(|(source, number)| Partition { source, number });

        member.reports.extend(loss(line, source, partition).map(|loss| Report { loss, time }));
        if line.contains("no commit") {
            let sources = PLACE.captures_iter(line).filter_map(|place| source_of(&place[1]));
            member.reports.extend(sources.map(|source| Report { loss: Loss::NoCommit(source), time }));
        }
        if let Some((found, partition)) = MENTION.captures(line).zip(partition) {
            let list = if &found[1] == "abandoned" { &mut member.abandoned } else { &mut member.given_up };
            list.extend(found[2].split(", ").map(|text| Mention { partition, offsets: range(text), time }));
        }
    }
    member
}

fn time_of(line: &str) -> Option<i64> {
    Some(line.split(' ').next()?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}

fn loss(line: &str, source: Option<Source>, partition: Option<Partition>) -> Option<Loss> {
    let (_, what) = line.split_once("data loss: ")?;
    let truncated = TRUNCATION.captures(what).zip(partition);
    let truncated = truncated.map(|(found, partition)| Loss::Truncated(partition, offset(&found[1])));
    let recreated = source.filter(|_| what.contains("was deleted and created again")).map(Loss::Recreated);
    truncated.or(recreated).or_else(|| Some(Loss::Other(what.into())))
}

/// Reads `3` or `7 to 9`.
fn range(text: &str) -> Range<i64> {
    let (first, last) = text.split_once(" to ").unwrap_or((text, text));
    offset(first)..offset(last) + 1
}

fn offset(digits: &str) -> i64 {
    digits.parse().expect("an offset")
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a pattern")
}

/// Saves each log under its name, in a folder of `target`.
pub(crate) fn keep<'a>(folder: &str, processes: impl Iterator<Item = (String, &'a Spout)>) {
    let folder = root().join("target").join(folder);
    fs::create_dir_all(&folder).expect("a folder for logs");
    for (name, process) in processes {
        fs::write(folder.join(format!("{name}.log")), process.log()).expect("a log file");
    }
    println!("  The members' logs are in {}", folder.display());
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: Partition = Partition { source: Source::Main, number: 2 };

    fn member(messages: &[&str]) -> Member {
        let lines = messages.iter().map(|message| format!("1970-01-01T00:00:01.500900Z  WARN {message}\n"));
        read(&(lines.collect::<String>() + "error: it ended"), |topic| (topic == "in").then_some(Source::Main))
    }

    #[test]
    fn records_are_named_one_by_one_or_in_ranges() {
        let member = member(&[
            "gave up topic in partition 2 offset 1 (failed attempts: 3): sink: topic out refused 5 to 6",
            "also gave up topic in partition 2 offsets 3, 7 to 9",
            "abandoned topic in partition 2 offsets 11 to 12, 20: they are committed",
            "retrying topic in partition 2 offset 30 in 1s",
            "abandoned topic other partition 2 offsets 40: they are committed",
        ]);
        let mention = |offsets| Mention { partition: PARTITION, offsets, time: 1500 };
        assert_eq!(member.given_up, [1..2, 3..4, 7..10].map(mention));
        assert_eq!(member.abandoned, [11..13, 20..21].map(mention));
        assert_eq!(member.final_error, "it ended");
    }

    #[test]
    fn every_line_about_data_loss_is_a_report() {
        let member = member(&[
            "data loss: topic in partition 2 was truncated: offsets 5 to 9 are gone",
            "data loss: topic in was deleted and created again (partition 2 from offset 4)",
            "reading topic other partition 0; topic in partitions 1, 2 from the beginning, as there is no commit",
            "data loss: something else",
        ]);
        let losses = [
            Loss::Truncated(PARTITION, 5),
            Loss::Recreated(Source::Main),
            Loss::NoCommit(Source::Main),
            Loss::Other("something else".into()),
        ];
        assert_eq!(member.reports, losses.map(|loss| Report { loss, time: 1500 }));
    }
}
