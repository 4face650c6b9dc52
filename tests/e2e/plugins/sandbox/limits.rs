//! Plugins that misbehave, and each limit, obeyed and exceeded.

use std::io::Write;
use std::net::TcpListener;
use std::sync::Mutex;
use std::time::Duration;

use spouthost::sandbox::Limits;

use super::*;

const SHORT: Duration = Duration::from_millis(100);

fn limited(limits: Limits, settings: &[(&str, &str)]) -> PluginSpec {
    PluginSpec { limits, ..spec("scripted", settings) }
}

/// Runs `work`, and returns what it logged. Writing each line keeps the thread waiting for `delay`.
fn logged(delay: Duration, work: impl FnOnce()) -> String {
    struct Log(Mutex<Vec<u8>>, Duration);

    impl Write for &Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            std::thread::sleep(self.1);
            self.0.lock().unwrap().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    // While there is only one subscriber, a thread without it can switch a log statement off for every thread.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let log = Arc::new(Log(Mutex::default(), delay));
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(Arc::clone(&log)).finish();
    tracing::subscriber::with_default(subscriber, work);
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

#[test]
fn the_time_limit_is_for_each_record() {
    for mut way in both_ways(&limited(Limits { time: SHORT, ..Limits::default() }, &[])) {
        let values = [["quick"; 30], ["!spin:15"; 30]].concat();
        assert!(run(&mut way, &values).iter().all(Result::is_ok));
    }
}

#[test]
fn a_loop_exceeds_the_time_limit() {
    for mut way in both_ways(&limited(Limits { time: SHORT, ..Limits::default() }, &[])) {
        only_it_is_blamed(&mut way, "!loop", "ran for longer than its limit of 100ms (`limits.time`)");
    }
}

#[test]
fn time_off_the_processor_is_not_counted() {
    let mut plugin = load(&limited(Limits { time: SHORT, ..Limits::default() }, &[]));
    let log = logged(2 * SHORT, || assert_eq!(run(&mut plugin, &["!log:2"]), [one("!log:2")]));
    assert_eq!(log.lines().count(), 2);
}

#[test]
fn slow_records_come_back_one_at_a_time() {
    for mut way in both_ways(&spec("scripted", &[("each", "!spin:200")])) {
        let records = records(&["a"; 9]);
        assert_eq!([0, 1].map(|start| way.transform_batch(&records, start..9, 1).unwrap().done), [1, 1]);
    }
}

#[test]
fn the_memory_limit_is_obeyed_and_exceeded() {
    for mut way in both_ways(&limited(Limits { memory: 8 << 20, ..Limits::default() }, &[])) {
        assert!(run(&mut way, &["!allocate:6000000"; 3]).iter().all(Result::is_ok));
        only_it_is_blamed(&mut way, "!allocate:9000000", "more memory than its limit of 8.0 MiB (`limits.memory`)");
    }
}

#[test]
fn a_leak_brings_a_fresh_instance_and_blames_no_record() {
    let spec = limited(Limits { memory: 8 << 20, ..Limits::default() }, &[("leak", "100000"), ("value", "count")]);
    for mut way in both_ways(&spec) {
        let log = logged(Duration::ZERO, || {
            let outcomes = run(&mut way, &["a"; 500]);
            assert!(outcomes.iter().all(Result::is_ok));
            assert!(outcomes.iter().filter(|&outcome| *outcome == one("Integer(1)")).count() > 5);
        });
        assert_says(&log, &["a fresh instance takes over topic orders partition 0", "`limits.memory`"]);
    }
}

#[test]
fn a_leak_blames_no_record_that_comes_alone() {
    let records = records(&["a"; 20]);
    for mut way in both_ways(&limited(Limits { memory: 8 << 20, ..Limits::default() }, &[("leak", "2000000")])) {
        for index in 0..20 {
            assert_eq!(way.transform_batch(&records, index..index + 1, 1).unwrap().refusal, None);
        }
    }
}

#[test]
fn the_output_limit_is_for_each_record() {
    for mut way in both_ways(&limited(Limits { output: 100_000, ..Limits::default() }, &[])) {
        let values = [["small"; 30], ["!inflate:99000"; 30]].concat();
        assert!(run(&mut way, &values).iter().all(Result::is_ok));
    }
}

#[test]
fn a_flood_of_output_exceeds_the_limit() {
    let (limits, cause) = (Limits { output: 1 << 20, ..Limits::default() }, "limit of 1.0 MiB (`limits.output`)");
    for mut way in both_ways(&limited(limits, &[])) {
        only_it_is_blamed(&mut way, "!inflate:1048576", cause);
        only_it_is_blamed(&mut way, "!inflate:10000000", cause);
    }
    for mut way in both_ways(&limited(limits, &[("copies", "2000")])) {
        assert_says(run(&mut way, &[[b'x'; 1000]]).remove(0).unwrap_err().message(), &[cause]);
    }
}

#[test]
fn the_configure_limit_is_obeyed_and_exceeded() {
    load(&limited(Limits { time: SHORT / 10, ..Limits::default() }, &[("configure", "!spin:200")]));
    let spec = limited(Limits { configure: SHORT, ..Limits::default() }, &[("configure", "!loop")]);
    assert_says(&refusal(WasmTransformer::load(&spec)), &["its limit of 100ms (`limits.configure`)"]);
}

#[test]
fn sleeping_recursing_and_exiting_blame_only_their_record() {
    for mut way in both_ways(&spec("scripted", &[])) {
        only_it_is_blamed(&mut way, "!sleep", "tried to sleep");
        only_it_is_blamed(&mut way, "!recurse", "overflowed its stack");
        only_it_is_blamed(&mut way, "!exit", "exited");
    }
}

#[test]
fn a_panic_shows_its_message_and_source_line() {
    let source = include_str!("../../../guests/scripted/src/marker.rs");
    let line = 1 + source.lines().position(|line| line.contains("panic!")).unwrap();
    for mut way in both_ways(&spec("scripted", &[])) {
        let error = run(&mut way, &["!panic"]).remove(0).unwrap_err();
        let start = format!("the plugin panicked at tests/guests/scripted/src/marker.rs:{line}:");
        assert!(error.message().starts_with(&start) && error.message().ends_with(": marked panic"), "{error}");
        only_it_is_blamed(&mut way, "!panic", "marked panic");
    }
}

#[test]
fn a_flood_of_printing_is_cut_down_and_escaped() {
    let mut plugin = load(&limited(Limits { time: 600 * SHORT, ..Limits::default() }, &[]));
    let log = logged(Duration::ZERO, || assert!(run(&mut plugin, &["!log:20000"])[0].is_ok()));
    assert_says(&log, &[r"line 0 \u{1b}[31m", "plugin=\"scripted\"", "logs too fast"]);
    assert!((200..5000).contains(&log.lines().count()));
}

#[test]
fn a_plugin_has_no_variables_files_or_network() {
    let (file, listener) = (tempfile::NamedTempFile::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let marker = format!("!reach:{}", listener.local_addr().unwrap().port());
    let mut plugin = load(&spec("scripted", &[("file", file.path().to_str().unwrap())]));
    assert_eq!(run(&mut plugin, &[&marker]), [one(&marker)]);
}
