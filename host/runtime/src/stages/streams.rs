//! Checks that the stages' streams and the sinks fit together.

use crate::batch::Stream;
use crate::config::{HttpBody, Sink, SinkKind};
use crate::invalid;

/// Refuses a stream that no sink takes, and a sink's stream that is not declared.
pub(super) fn check_streams(sinks: &[Sink], streams: &[Stream]) -> anyhow::Result<()> {
    let declared: Vec<_> = streams.iter().map(Stream::name).collect();
    let mut named = sinks.iter().flat_map(|sink| sink.streams.iter().flatten());
    if let Some(unknown) = named.find(|name| !declared.contains(&name.as_str())) {
        let declared = declared.join("`, `");
        return Err(invalid!(
            "a sink's `streams` names `{}`, but the streams are `{declared}`",
            unknown.escape_debug()
        ));
    }
    match declared.iter().find(|stream| !sinks.iter().any(|sink| sink.takes(stream))) {
        Some(stream) => {
            Err(invalid!("stream `{stream}` reaches no sink: add it to a sink's `streams`, or to a `drop` sink's"))
        }
        None => Ok(()),
    }
}

/// Refuses a stream with no `value` field that goes to a sink which sends only that field.
pub(super) fn check_values(sinks: &[Sink], streams: &[Stream]) -> anyhow::Result<()> {
    let sends_value = |sink: &Sink| matches!(&sink.kind, SinkKind::Http(http) if http.body == HttpBody::Value);
    for stream in streams.iter().filter(|stream| stream.value_index().is_none()) {
        if sinks.iter().any(|sink| sink.takes(stream.name()) && sends_value(sink)) {
            return Err(invalid!("stream `{}` has no field `value` for the http sink to send", stream.name()));
        }
    }
    Ok(())
}
