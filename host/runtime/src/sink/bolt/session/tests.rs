use super::*;
use crate::model::frames::{END, Frames, MAX_FRAME};
use crate::sink::testing::deliveries;

const TIMEOUT: Duration = Duration::from_secs(30);
const SUSPECT: Verdict = Verdict::Suspect { may_have_arrived: true };
const SYNC: &str = r#"{"command":"sync"}"#;
const ERROR: &str = r#"{"command":"error","msg":"while processing Tuple(secret)\n  File \"a.py\"\nKeyError: 'x'\n"}"#;

/// A ready bolt, on a clock that the test moves.
struct Bolt {
    session: Session,
    now: Instant,
}

impl Bolt {
    fn holding(count: u64) -> Self {
        let mut bolt = Self { session: Session::new(Vec::new(), TIMEOUT), now: Instant::now() };
        bolt.says(&[r#"{"pid":1}"#]);
        assert!(!bolt.session.is_ready());
        bolt.says(&[SYNC]);
        assert!(bolt.session.is_ready());
        let all = deliveries(count as usize);
        (0..count).for_each(|id| bolt.session.send(all.part(id..id + 1), bolt.now));
        bolt.session.input.clear();
        bolt
    }

    fn writes(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        let mut frames = Frames::new(MAX_FRAME);
        frames.feed(bytes);
        while let Some(frame) = frames.take()? {
            self.session.receive(&frame, self.now)?;
        }
        Ok(())
    }

    fn says(&mut self, messages: &[&str]) -> Vec<(u64, Verdict)> {
        messages.iter().for_each(|message| self.writes(&[message.as_bytes(), END].concat()).unwrap());
        std::mem::take(&mut self.session.verdicts)
    }

    fn dies(&mut self) -> Vec<(u64, Verdict)> {
        self.session.end("died");
        self.says(&[])
    }

    fn waits(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.session.heartbeat(self.now);
        }
    }
}

fn ack(id: i64) -> String {
    format!(r#"{{"command":"ack","id":"{id}"}}"#)
}

fn fail(id: i64) -> String {
    format!(r#"{{"command":"fail","id":{id}}}"#)
}

#[test]
fn the_first_verdict_wins_and_unknown_ids_are_ignored() {
    let verdicts = Bolt::holding(2).says(&[&fail(0), &ack(0), &ack(-2), &ack(9), &ack(1), &fail(1)]);
    assert!(matches!(verdicts[..], [(0, Verdict::Fail(_)), (1, Verdict::Ack)]), "{verdicts:?}");
}

#[test]
fn an_exception_charges_the_one_tuple_that_it_names() {
    let mut bolt = Bolt::holding(2);
    assert_eq!(bolt.says(&[ERROR, SYNC, &fail(0)]), []);
    let verdicts = bolt.dies();
    assert_eq!(verdicts[0], (0, Verdict::Fail("KeyError: 'x'".into())));
    assert!(matches!(verdicts[1..], [(1, Verdict::Unavailable { .. })]));
}

#[test]
fn an_exception_that_fails_a_batch_charges_nobody() {
    let verdicts = Bolt::holding(2).says(&[ERROR, SYNC, &fail(0), &fail(1), &fail(-2), SYNC]);
    assert_eq!(verdicts, [(0, SUSPECT), (1, SUSPECT)]);
}

#[test]
fn a_silent_death_charges_only_a_tuple_that_was_alone() {
    assert_eq!(Bolt::holding(2).dies(), [(0, SUSPECT), (1, SUSPECT)]);
    let mut bolt = Bolt::holding(0);
    bolt.session.send(Delivery { alone: true, ..deliveries(1) }, bolt.now);
    assert_eq!(bolt.dies(), [(0, Verdict::Fail("the bolt died".into()))]);
}

#[test]
fn a_death_on_a_tick_names_the_setting_and_charges_no_tuple_behind_it() {
    let mut bolt = Bolt::holding(0);
    bolt.session.tick(TIMEOUT, bolt.now);
    bolt.session.send(Delivery { alone: true, ..deliveries(1) }, bolt.now + Duration::from_millis(1));
    bolt.says(&[ERROR]);
    let verdicts = bolt.dies();
    assert!(matches!(&verdicts[..], [(0, Verdict::Unavailable { reason, .. })] if reason.contains("tick = \"never\"")));
}

#[test]
fn a_tick_is_not_blamed_once_it_is_passed_or_while_a_tuple_is_held() {
    let mut batching = Bolt::holding(2);
    batching.session.tick(TIMEOUT, batching.now);
    assert_eq!(batching.dies(), [(0, SUSPECT), (1, SUSPECT)]);

    let mut bolt = Bolt::holding(0);
    bolt.session.tick(TIMEOUT, bolt.now);
    bolt.session.send(Delivery { alone: true, ..deliveries(1) }, bolt.now + Duration::from_millis(1));
    bolt.says(&[SYNC]);
    assert_eq!(bolt.dies(), [(0, Verdict::Fail("the bolt died".into()))]);
}

#[test]
fn a_tuple_does_not_time_out_behind_slow_ones() {
    let mut bolt = Bolt::holding(3);
    for id in 0..3 {
        bolt.waits(20);
        assert!(!bolt.session.is_hung(bolt.now));
        assert_eq!(bolt.says(&[&ack(id)]), [(id as u64, Verdict::Ack)]);
    }
    bolt.waits(30);
    assert!(bolt.session.is_hung(bolt.now));
    bolt.session.excuse(Duration::from_secs(1));
    assert!(!bolt.session.is_hung(bolt.now));
}

#[test]
fn a_tuple_that_a_live_bolt_ignores_times_out() {
    let mut bolt = Bolt::holding(1);
    for _ in 0..29 {
        bolt.waits(1);
        assert_eq!(bolt.says(&[SYNC]), []);
    }
    bolt.waits(1);
    assert!(matches!(bolt.says(&[SYNC])[..], [(0, Verdict::Fail(_))]));
}

#[test]
fn task_ids_go_only_to_an_emit_that_waits_for_them() {
    let mut bolt = Bolt::holding(2);
    bolt.says(&[
        r#"{"command":"emit","tuple":[1],"anchors":["0","1","-2"],"need_task_ids":false}"#,
        r#"{"command":"emit","tuple":[2],"task":3}"#,
    ]);
    assert_eq!(bolt.session.input, b"");
    bolt.session.emitted.clear();
    bolt.says(&["{\"command\":\"emit\",\"stream\":\"s\",\"anchors\":\"1\",\"tuple\":[\n18446744073709551616]}"]);
    assert_eq!(bolt.session.input, NO_TASKS);
    let line =
        r#"{"stream":"s","anchors":[{"topic":"orders","partition":0,"offset":1}],"tuple":[ 18446744073709551616]}"#;
    assert_eq!(bolt.session.emitted, [line.as_bytes(), b"\n"].concat());
}

#[test]
fn a_damaged_emit_is_not_passed_over() {
    assert!(Bolt::holding(1).writes(b"{\"command\":\"emit\",\"tuple\":[NaN]}\nend\n").is_err());
    assert!(Bolt::holding(1).writes(b"{\"command\":\"emit\",\"tuple\":[]}\n{\"command\":\"sync\"}\nend\n").is_err());
}

#[test]
fn whatever_a_bolt_writes_each_tuple_gets_one_verdict() {
    let emit = r#"{"command":"emit","tuple":[1],"anchors":["0"]}"#.to_owned();
    let lost = r#"{"command":"log","msg":"Failed to send message: {'command': 'emit', 'anchors': ['1', '2']}"}"#;
    let messages = [ack(0), ack(1), fail(1), fail(2), fail(3), emit, lost.into(), ERROR.into(), SYNC.into()];
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bolt = Bolt::holding(4);
        for _ in 0..12 {
            let mut frame = [messages[random.usize(..messages.len())].as_bytes(), END].concat();
            if random.u8(..8) == 0 {
                let at = random.usize(..frame.len());
                frame[at] = random.u8(..);
            }
            bolt.waits(random.u64(..8));
            if bolt.writes(&frame).is_err() {
                break;
            }
        }
        let mut ids: Vec<_> = bolt.dies().into_iter().map(|(id, _)| id).collect();
        ids.sort_unstable();
        assert_eq!(ids, [0, 1, 2, 3], "seed {seed}");
    }
}
