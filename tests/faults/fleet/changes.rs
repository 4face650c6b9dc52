//! Changes the pipeline with Spout's own client, and notes what each call was told.

use std::fs;
use std::process::Output;
use std::thread::{self, JoinHandle};

use fastrand::Rng;
use serde_json::Value;
use spouthost_tests::plugin;
use tempfile::TempDir;

use super::history::{Answer, Change, Effect, NAMES, clock, standing};
use super::servers::Client;
use super::traffic::Traffic;
use crate::history::now;

const PIPELINE: &str = "orders";

/// A table of this size takes three chunks in Kafka.
const TABLE_BYTES: usize = 1_200_000;
/// A rollback returns to one of this many revisions, as the servers keep only the latest.
const ROLLBACK_REACH: usize = 6;

pub(super) struct Changes<'a> {
    traffic: &'a Traffic,
    folder: TempDir,
    random: Rng,
    /// The last version that was given out.
    version: u64,
    /// The number of the file that deploys now send. Deploys that race each other then share a new one.
    table: u64,
    /// Every call so far. One that is under way is as if its answer were lost, and has no end.
    all: Vec<Change>,
    pending: Vec<Call>,
}

/// A call that is under way.
struct Call {
    /// Its place among all calls.
    number: usize,
    slot: usize,
    /// Gives the answer, and when it came.
    thread: JoinHandle<(Answer, i64)>,
}

impl<'a> Changes<'a> {
    pub(super) fn new(traffic: &'a Traffic, random: Rng) -> Self {
        let folder = TempDir::with_prefix("spout-").expect("a folder");
        // A pipeline starts as if it had been resumed.
        let start = Change { effect: Effect::Resume, began: 0, ended: 0, answer: Answer::Lost };
        let mut changes = Self { traffic, folder, random, version: 0, table: 0, all: vec![start], pending: Vec::new() };
        changes.renew_table();
        changes
    }

    /// Begins a deploy, a swap or a rollback. Returns the call's number.
    pub(super) fn any(&mut self, client: Client) -> usize {
        match (self.random.u8(..4), self.rollback_target()) {
            (0, Some((revision, effect))) => {
                self.call(client, effect, &["rollback", PIPELINE, "--to", &revision.to_string()])
            }
            (0 | 1, _) => {
                self.version += 1;
                let (wasm, setting) = (plugin("scripted"), format!("header=version={}", self.version));
                let arguments = ["swap", PIPELINE, &wasm.to_string_lossy(), "--set", &setting];
                self.call(client, Effect::Version(self.version), &arguments)
            }
            _ => self.deploy(client),
        }
    }

    /// Half of the deploys change a key of the pipeline's own, which takes a restart.
    pub(super) fn deploy(&mut self, client: Client) -> usize {
        self.version += 1;
        let Self { traffic: Traffic { input, output, .. }, version, table, .. } = *self;
        let text = format!(
            "name = '{PIPELINE}'\nsource.topics = ['{input}']\ncommit.interval = '100ms'\nretry.attempts = {}\n\
             kafka = {{ 'session.timeout.ms' = 4000, 'heartbeat.interval.ms' = 300 }}\n\
             [[transform]]\nname = 'mark'\nplugin = '{}'\nsettings.header = 'version={version}'\nfiles.table = '{table}.bin'\n\
             [[sink]]\ntype = 'kafka'\ntopic = '{output}'\n",
            self.random.u8(5..7),
            plugin("scripted").display()
        );
        let file = format!("{version}.toml");
        fs::write(self.folder.path().join(&file), text).expect("a pipeline file");
        self.call(client, Effect::Version(version), &["deploy", &file])
    }

    pub(super) fn set_paused(&mut self, client: Client, paused: bool) {
        let (effect, verb) = if paused { (Effect::Pause, "pause") } else { (Effect::Resume, "resume") };
        self.call(client, effect, &[verb, PIPELINE]);
    }

    /// Has later deploys send a file that no server has seen.
    pub(super) fn renew_table(&mut self) {
        self.table += 1;
        let mut bytes = vec![0; TABLE_BYTES];
        self.random.fill(&mut bytes);
        fs::write(self.folder.path().join(format!("{}.bin", self.table)), bytes).expect("a file");
    }

    pub(super) fn note_answers(&mut self) {
        for Call { number, thread, .. } in self.pending.extract_if(.., |call| call.thread.is_finished()) {
            (self.all[number].answer, self.all[number].ended) = thread.join().expect("a call");
        }
    }

    pub(super) fn is_answered(&self, number: usize) -> bool {
        self.pending.iter().all(|call| call.number != number)
    }

    pub(super) fn is_waiting_for(&self, slot: usize) -> bool {
        self.pending.iter().any(|call| call.slot == slot)
    }

    pub(super) fn are_all_answered(&self) -> bool {
        self.pending.is_empty()
    }

    /// Whether a pause may stand, and no call that could end it is under way.
    pub(super) fn needs_resume(&self) -> bool {
        self.pending.iter().all(|call| self.all[call.number].effect.is_version())
            && standing(&self.all).any(|effect| effect == Effect::Pause)
    }

    pub(super) fn all(&self) -> &[Change] {
        &self.all
    }

    /// A recent revision whose version is not the current one, and is certain, as no other change can have taken its number.
    fn rollback_target(&mut self) -> Option<(u64, Effect)> {
        let contenders = || self.all.iter().filter(|change| change.effect.is_version());
        let is_rival = |one: &Change, other: &Change| match other.answer {
            Answer::Lost => !one.precedes(other) && !other.precedes(one),
            _ => other.revision() == one.revision() && other.effect != one.effect,
        };
        let recent = contenders().filter(|change| change.is_confirmed()).rev().take(ROLLBACK_REACH);
        let current = recent.clone().next()?.effect;
        let certain = recent.filter(|one| one.effect != current && !contenders().any(|other| is_rival(one, other)));
        self.random.choice(Vec::from_iter(certain.filter_map(|change| Some((change.revision()?, change.effect)))))
    }

    fn call(&mut self, Client { slot, mut command }: Client, effect: Effect, arguments: &[&str]) -> usize {
        command.current_dir(self.folder.path()).args(arguments).arg("--json");
        let (number, began, verb) = (self.all.len(), now(), arguments[0].to_owned());
        self.all.push(Change { effect, began, ended: i64::MAX / 2, answer: Answer::Lost });
        let thread = thread::spawn(move || {
            let output = command.output().expect("spout runs");
            let (answer, ended, said) = (read_answer(&output), now(), String::from_utf8_lossy(&output.stderr));
            let said = Vec::from_iter(said.split_whitespace()).join(" ");
            let (from, to, name) = (clock(began), clock(ended), NAMES[slot]);
            println!("           {from} to {to}  {verb} through {name}, {effect:?}: {answer:?}  {said}");
            (answer, ended)
        });
        self.pending.push(Call { number, slot, thread });
        number
    }
}

fn read_answer(output: &Output) -> Answer {
    let Ok(changed) = serde_json::from_slice::<Value>(&output.stdout) else {
        let is_refused =
            output.status.code() == Some(2) || String::from_utf8_lossy(&output.stderr).contains("another change");
        return if is_refused { Answer::Refused } else { Answer::Lost };
    };
    let is_named = |name: &str| {
        changed["behind"].as_array().into_iter().flatten().any(|behind| behind["server"] == name)
            || changed["warnings"].to_string().contains(&format!("server {name} is silent"))
    };
    let lagging = (0..NAMES.len()).filter(|slot| is_named(NAMES[*slot])).collect();
    Answer::Confirmed { revision: changed["revision"].as_u64(), lagging }
}
