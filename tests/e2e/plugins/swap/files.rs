//! `spout run` follows its files.

use std::fs;
use std::os::unix::fs::symlink;

use spouthost_tests::{Signal, Spout};

use super::*;

#[track_caller]
fn wait_for_swaps(spout: &Spout, count: usize) {
    spout.wait_until("a swap", || spout.log_lines("swapped in").len() >= count);
}

#[test]
fn a_plugin_is_swapped_however_its_file_changes_but_never_for_half_a_file() {
    let input = Kafka::shared().topic(1);
    let pipeline = Pipeline::reading(&input).transform("data/p.wasm", "");
    let path = |name: &str| pipeline.folder().join(name);
    let (first, other) = (fs::read(plugin("scripted")).unwrap(), other_build());
    for (folder, wasm) in [("1", &first), ("2", &other)] {
        fs::create_dir(path(folder)).and_then(|()| fs::write(path(folder).join("p.wasm"), wasm)).unwrap();
    }
    symlink("1", path("data")).unwrap();
    let spout = pipeline.start();
    spout.wait_for_log("assigned");

    fs::write(path("1/p.wasm"), &other[..other.len() / 2]).unwrap();
    spout.wait_for_log("the old version runs on");
    input.produce(["old"]);
    spout.wait_for_tuples(1);
    let changes: [(&dyn Fn() -> std::io::Result<()>, &Plugin); 3] = [
        (&|| fs::write(path("1/p.wasm"), &other), &OTHER_BUILD),
        (&|| fs::write(path("new"), &first).and_then(|()| fs::rename(path("new"), path("1/p.wasm"))), &SCRIPTED),
        (&|| symlink("2", path("link")).and_then(|()| fs::rename(path("link"), path("data"))), &OTHER_BUILD),
    ];
    for (offset, (change, plugin)) in (1..).zip(changes) {
        change().unwrap();
        wait_for_swaps(&spout, offset);
        input.produce(["new"]);
        spout.wait_for_log(&format!("{} starts at topic {input} partition 0 offset {offset}", &plugin.sha256()[..12]));
    }
    spout.wait_for_tuples(4);
    assert_eq!((spout.stop().values().len(), spout.log_lines("assigned").len()), (4, 1));
}

#[test]
fn files_are_followed_and_sighup_reloads_settings() {
    let input = Kafka::shared().topic(1);
    let pipeline =
        Pipeline::reading(&input).transform(plugin("scripted"), "settings.value = 'settings'\nfiles.geo = 'geo'");
    let edit = |from, to| fs::write(pipeline.path(), fs::read_to_string(pipeline.path()).unwrap().replace(from, to));
    fs::write(pipeline.folder().join("geo"), [1]).unwrap();
    let spout = pipeline.start();
    let next_value = |count: usize| {
        input.produce(["record"]);
        spout.wait_for_tuples(count)[count - 1].fields["value"].to_string()
    };
    assert!(next_value(1).contains("[1]"));

    fs::write(pipeline.folder().join("geo"), [2]).unwrap();
    wait_for_swaps(&spout, 1);
    assert!(next_value(2).contains("[2]"));

    edit("[source]", "[sauce]").unwrap();
    spout.signal(Signal::HUP).wait_for_log("cannot reload");
    edit("[sauce]", "[retry]\nattempts = 2\n[source]").and_then(|()| edit("\"settings\"", "\"count\"")).unwrap();
    spout.signal(Signal::HUP).wait_for_log("need a restart: [retry]");
    wait_for_swaps(&spout, 2);
    assert_eq!(next_value(3), "1");
    spout.stop();
}
