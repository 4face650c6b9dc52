//! Spout as a `ShellSpout`: Storm sends commands on stdin, and each gets its frames and one `sync` on stdout.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use serde_json::{Value, json};
use tracing::Level;

use super::kryo::Kryo;
use crate::batch::{Stream, Tuple};
use crate::config::Pipeline;
use crate::model::frames::{END, Frames, MAX_FRAME, write_frame};
use crate::model::{json, printable};
use crate::{Next, Spout, TupleId, invalid};

/// Log lines wait for Storm's next command. Past this many, new ones are dropped.
const MAX_WAITING_LOGS: usize = 1000;

/// Serves one task of a Storm topology over this process's stdin and stdout.
pub struct ShellSpout {
    remote: Remote,
    stops: Receiver<()>,
    logs: Receiver<(Level, String)>,
}

/// Reaches a [`ShellSpout`] from other threads.
#[derive(Clone)]
pub struct Remote {
    stop: Sender<()>,
    log: Sender<(Level, String)>,
}

impl Remote {
    /// Makes [`ShellSpout::serve`] commit and return.
    pub fn stop(&self) {
        let _ = self.stop.try_send(());
    }

    /// Adds a line to the Storm worker's log. This never blocks, as stderr does while Storm is not reading it.
    pub fn log(&self, level: Level, line: String) {
        let _ = self.log.try_send((level, line));
    }
}

impl Default for ShellSpout {
    fn default() -> Self {
        let (stop, stops) = bounded(1);
        let (log, logs) = bounded(MAX_WAITING_LOGS);
        Self { remote: Remote { stop, log }, stops, logs }
    }
}

impl ShellSpout {
    /// A handle for signals and logs.
    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// Runs `pipeline`, with the topology as its sink, until Storm closes stdin or [`Remote::stop`] is called.
    pub fn serve(self, pipeline: Pipeline) -> anyhow::Result<()> {
        let served = self.run(pipeline);
        for (level, line) in self.logs.try_iter().filter(|(level, _)| *level <= Level::WARN) {
            let _ = writeln!(io::stderr(), "{level} {line}");
        }
        served
    }

    fn run(&self, pipeline: Pipeline) -> anyhow::Result<()> {
        if pipeline.declares_sinks {
            return Err(invalid!("under `spout storm` the topology is the only sink: remove each [[sink]]"));
        }
        let input = read_stdin()?;
        let Some(handshake) = self.next(&input)? else { return Ok(()) };
        let Some(pid_dir) = handshake["pidDir"].as_str() else {
            return Err(invalid!("the first message is not Storm's handshake: start `spout storm` from a ShellSpout"));
        };
        let spout = Spout::from_pipeline(pipeline).without_timeout().build()?;
        let served = check_streams(spout.streams(), &handshake["context"]["stream->outputfields"])
            .and_then(|()| answer_handshake(Path::new(pid_dir)))
            .and_then(|()| self.answer_commands(&spout, Kryo::new(&handshake["conf"]), &input));
        let closed = spout.close().map(drop);
        // Storm may go away in the middle of an answer.
        let is_gone = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
        };
        served.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) }).and(closed)
    }

    fn answer_commands(
        &self,
        spout: &Spout,
        mut kryo: Kryo,
        input: &Receiver<anyhow::Result<Value>>,
    ) -> anyhow::Result<()> {
        let mut frames = Vec::new();
        while let Some(message) = self.next(input)? {
            frames.clear();
            let outcome = run_command(spout, &mut kryo, &message, &mut frames);
            for (level, line) in self.logs.try_iter().take(MAX_WAITING_LOGS) {
                write_frame(&json!({ "command": "log", "msg": line, "level": storm_level(level) }), &mut frames);
            }
            match &outcome {
                Ok(()) => frames.extend_from_slice(b"{\"command\":\"sync\"}\nend\n"),
                Err(error) => write_frame(&json!({ "command": "error", "msg": format!("{error:#}") }), &mut frames),
            }
            outcome.and(send(&frames))?;
        }
        Ok(())
    }

    /// Storm's next message, unless it is time to stop.
    fn next(&self, input: &Receiver<anyhow::Result<Value>>) -> anyhow::Result<Option<Value>> {
        select_biased! {
            recv(self.stops) -> _ => Ok(None),
            recv(input) -> message => message.ok().transpose(),
        }
    }
}

fn run_command(spout: &Spout, kryo: &mut Kryo, message: &Value, frames: &mut Vec<u8>) -> anyhow::Result<()> {
    let id = || message["id"].as_str()?.parse::<TupleId>().ok();
    match message["command"].as_str().unwrap_or_default() {
        // The answer is one tuple at most, as Storm checks its pending limit only between commands.
        // The answer never waits, as Storm sends acks on the same thread.
        "next" => {
            if let Next::Tuple(emitted) = spout.next_tuple(Duration::ZERO)? {
                write_emit(emitted.id(), &emitted.tuple(), kryo, frames);
            }
        }
        "ack" => spout.ack(id()),
        "fail" => spout.fail(id(), "the topology failed the tuple, or let it time out"),
        "activate" => {}
        "deactivate" => {
            if let Err(error) = spout.commit_sync() {
                tracing::warn!("cannot commit on deactivation: {error:#}");
            }
        }
        other => tracing::warn!("Storm sent the unknown command `{}`", printable(other)),
    }
    Ok(())
}

fn write_emit(id: Option<TupleId>, tuple: &Tuple<'_>, kryo: &mut Kryo, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"command":"emit","#);
    if let Some(id) = id {
        write!(out, r#""id":"{id}","#).expect("writing to a Vec cannot fail");
    }
    out.extend_from_slice(br#""stream":"#);
    json::write_text(tuple.stream().name(), out);
    out.extend_from_slice(br#","tuple":"#);
    json::write_list(tuple.values(), out, |value, out| kryo.write_value(value, out));
    out.extend_from_slice(br#","need_task_ids":false}"#);
    out.extend_from_slice(END);
}

/// Storm itself checks the length of a tuple only in local mode.
fn check_streams(streams: &[Stream], declared: &Value) -> anyhow::Result<()> {
    let Some(declared) = declared.as_object() else { return Ok(()) };
    for stream in streams {
        let name = stream.name();
        let fields = stream.fields();
        if declared.get(name).and_then(Value::as_array).is_none_or(|theirs| theirs.len() != fields.len()) {
            let fields = fields.join(", ");
            return Err(invalid!("the topology must declare stream `{name}` for this spout, with the fields {fields}"));
        }
    }
    Ok(())
}

/// Tells Storm this process's id, in a file and in a frame.
fn answer_handshake(pid_dir: &Path) -> anyhow::Result<()> {
    let pid = std::process::id();
    let mut frame = Vec::new();
    std::fs::write(pid_dir.join(pid.to_string()), "").with_context(|| format!("cannot write to {pid_dir:?}"))?;
    write_frame(&json!({ "pid": pid }), &mut frame);
    send(&frame)
}

fn send(frames: &[u8]) -> anyhow::Result<()> {
    crate::sink::write_lines(frames).context("cannot write to Storm")
}

/// Reads on a thread of its own, so that a signal need not wait for Storm to speak.
fn read_stdin() -> anyhow::Result<Receiver<anyhow::Result<Value>>> {
    let (sender, receiver) = bounded(1);
    let read = move || {
        if let Err(error) = read_messages(io::stdin().lock(), &sender) {
            let _ = sender.send(Err(error.context("cannot read Storm's message")));
        }
    };
    std::thread::Builder::new().name("storm".into()).spawn(read).context("cannot start a thread for stdin")?;
    Ok(receiver)
}

fn read_messages(mut input: impl Read, sender: &Sender<anyhow::Result<Value>>) -> anyhow::Result<()> {
    let mut frames = Frames::new(MAX_FRAME);
    let mut buffer = vec![0; 16 << 10];
    loop {
        match input.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => frames.feed(&buffer[..read?]),
        }
        while let Some(frame) = frames.take()? {
            let json = frame.json.context("it is not JSON: use Storm's default multi-lang serializer")?;
            if sender.send(Ok(serde_json::from_str(json)?)).is_err() {
                return Ok(());
            }
        }
    }
}

fn storm_level(level: Level) -> u8 {
    match level {
        Level::TRACE => 0,
        Level::DEBUG => 1,
        Level::INFO => 2,
        Level::WARN => 3,
        Level::ERROR => 4,
    }
}
