//! What Spout and a bolt say to each other.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::batch::{Record, Stream, Tuple};
use crate::model::frames::{END, write_frame};
use crate::model::{json, printable};

/// pystorm needs `comp` to be there, though it is null.
pub(super) const HEARTBEAT: &[u8] =
    b"{\"id\":\"-1\",\"comp\":null,\"stream\":\"__heartbeat\",\"task\":-1,\"tuple\":[]}\nend\n";

/// The tasks that an emitted tuple went to.
pub(super) const NO_TASKS: &[u8] = b"[]\nend\n";

/// Storm's own way to ask for ticks.
pub(super) const TICK_SECONDS: &str = "topology.tick.tuple.freq.secs";

const TICK_ID: &str = "-2";

const PYTHON_KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// A frame from a bolt. Which fields are set depends on `command`.
#[derive(Deserialize)]
pub(super) struct BoltMessage<'a> {
    pub(super) command: Option<String>,
    pub(super) pid: Option<Value>,
    id: Option<Value>,
    msg: Option<Value>,
    pub(super) level: Option<i64>,
    stream: Option<String>,
    #[serde(borrow)]
    tuple: Option<&'a RawValue>,
    anchors: Option<Value>,
    task: Option<i64>,
    need_task_ids: Option<bool>,
}

impl BoltMessage<'_> {
    /// The tuple that an ack or a fail is for. Heartbeats and ticks have none.
    pub(super) fn id(&self) -> Option<u64> {
        self.id.as_ref().and_then(id)
    }

    pub(super) fn text(&self) -> String {
        match &self.msg {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => String::new(),
        }
    }

    /// The tuples that an emit is anchored to.
    pub(super) fn anchors(&self) -> impl Iterator<Item = u64> {
        self.anchor_ids().iter().filter_map(id)
    }

    pub(super) fn is_anchored_to_tick(&self) -> bool {
        self.anchor_ids().iter().any(|id| id == TICK_ID)
    }

    fn anchor_ids(&self) -> &[Value] {
        match &self.anchors {
            Some(Value::Array(anchors)) => anchors,
            one => one.as_slice(),
        }
    }

    /// Whether the bolt is now blocked until it reads [`NO_TASKS`].
    pub(super) fn awaits_tasks(&self) -> bool {
        self.need_task_ids.unwrap_or(true) && self.task.unwrap_or(0) == 0
    }

    /// Writes an emit as a line of JSON.
    pub(super) fn write_emit<'a>(&self, anchors: impl Iterator<Item = Record<'a>>, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"stream":"#);
        json::write_text(self.stream.as_deref().unwrap_or("default"), out);
        out.extend_from_slice(br#","anchors":"#);
        json::write_list(anchors, out, |record, out| {
            out.push(b'{');
            json::write_coordinates(&record, out);
            out.push(b'}');
        });
        out.extend_from_slice(br#","tuple":"#);
        json::write_document(self.tuple.map_or("[]", RawValue::get), out);
        out.extend_from_slice(b"}\n");
    }
}

fn id(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// pystorm only logs an emit that it cannot turn into JSON, and then acks the input. This gives that emit's anchors.
pub(super) fn anchors_of_lost_emit(log: &str) -> Option<Vec<u64>> {
    let (_, emit) = log.split_once("Failed to send message: {'command': 'emit'")?;
    let list = emit.rsplit_once("'anchors': [").and_then(|(_, rest)| rest.split_once(']')).map_or("", |(list, _)| list);
    Some(list.split(',').filter_map(|id| id.trim_matches([' ', '\'']).parse().ok()).collect())
}

/// The topology's configuration: `given`, over Spout's own.
pub(super) fn conf(
    given: &Map<String, Value>,
    pipeline: &str,
    timeout: Duration,
    tick: Option<Duration>,
) -> Map<String, Value> {
    let ours = [("topology.name", pipeline.into()), ("topology.message.timeout.secs", seconds(timeout).into())];
    let ours = ours.into_iter().chain(tick.map(|tick| (TICK_SECONDS, seconds(tick).into())));
    ours.map(|(name, value)| (name.to_owned(), value)).chain(given.clone()).collect()
}

/// A bolt that batches acks nothing without ticks.
pub(super) fn write_tick(every: Duration, out: &mut Vec<u8>) {
    let tick = json!({ "id": TICK_ID, "comp": "__system", "stream": "__tick", "task": -1, "tuple": [seconds(every)] });
    write_frame(&tick, out);
}

/// Storm counts in whole seconds.
fn seconds(time: Duration) -> u64 {
    time.as_secs().max(1)
}

/// Describes a topology of two tasks: Spout, and the bolt.
pub(super) fn write_handshake(conf: &Map<String, Value>, streams: &[Stream], pid_dir: &Path, out: &mut Vec<u8>) {
    let named = streams.iter().filter(|stream| suit_python(stream.fields()));
    let fields: Map<_, _> = named.map(|stream| (stream.name().to_owned(), json!(stream.fields()))).collect();
    let handshake = json!({
        "conf": conf,
        "pidDir": pid_dir.to_string_lossy(),
        "context": {
            "task->component": { "1": "spout", "2": "bolt" },
            "taskid": 2,
            "componentid": "bolt",
            "streams": ["default"],
            "stream->outputfields": {},
            "stream->target->grouping": {},
            "source->stream->grouping": {},
            "source->stream->fields": { "spout": fields },
        },
    });
    write_frame(&handshake, out);
}

/// pystorm makes a `namedtuple` of a stream's fields, and dies of a name that does not suit one.
fn suit_python(fields: &[String]) -> bool {
    fields.iter().all(|name| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !PYTHON_KEYWORDS.split(' ').any(|keyword| keyword == name)
    })
}

pub(super) fn write_tuple(id: u64, tuple: &Tuple<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"id":""#);
    json::write_integer(id, out);
    out.extend_from_slice(br#"","comp":"spout","task":1,"stream":"#);
    json::write_text(tuple.stream().name(), out);
    out.extend_from_slice(br#","tuple":"#);
    json::write_list(tuple.values(), out, json::write_value);
    out.push(b'}');
    out.extend_from_slice(END);
}

/// Logs a bolt's text at one of Storm's levels.
pub(super) fn log(level: Option<i64>, text: &str) {
    for line in text.lines().map(printable) {
        match level {
            Some(0) => tracing::trace!("bolt: {line}"),
            Some(1) => tracing::debug!("bolt: {line}"),
            Some(3) => tracing::warn!("bolt: {line}"),
            Some(4) => tracing::error!("bolt: {line}"),
            _ => tracing::info!("bolt: {line}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_handshake_leaves_out_fields_that_would_kill_pystorm() {
        let names = ["user_id2", "user-id", "from", "_v", "2nd"];
        let streams = names.map(|name| Stream::new(name, ["key", name]).unwrap());
        let mut frame = Vec::new();
        write_handshake(&Map::new(), &streams, Path::new("pids"), &mut frame);
        let handshake: Value = serde_json::from_slice(frame.strip_suffix(END).unwrap()).unwrap();
        assert_eq!(
            handshake["context"]["source->stream->fields"],
            json!({ "spout": { "user_id2": ["key", "user_id2"] } })
        );
    }
}
