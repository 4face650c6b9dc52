//! What became of one record, as the members of a JSON object.

use crate::batch::{Tuple, Tuples, Value};
use crate::model::json;
use crate::transform::{Refusal, TransformError};

/// Writes `tuples` for the record at `index`, and `error` if it was refused.
pub(crate) fn write(tuples: &Tuples, index: usize, refusal: Option<&Refusal>, out: &mut Vec<u8>) {
    let own = (first_from(tuples, index)..tuples.len()).take_while(|&tuple| tuples.source(tuple) == index);
    out.extend_from_slice(br#""tuples":"#);
    json::write_list(own.map(|tuple| tuples.get(tuple)), out, |tuple, out| write_tuple(&tuple, out));
    if let Some(Refusal { error, stage }) = refusal {
        let kind = match error {
            TransformError::Invalid(_) => "invalid",
            TransformError::Retry(_) => "retry",
            TransformError::Hold(_) => "hold",
        };
        write_member("error", Value::Text(&format!("{}: {kind}: {error}", stage.name)), out);
    }
}

/// Writes a member of an object that has one already.
pub(super) fn write_member(name: &str, value: Value<'_>, out: &mut Vec<u8>) {
    out.push(b',');
    json::write_text(name, out);
    out.push(b':');
    json::write_value(value, out);
}

/// The index of the first tuple that is of the record at `index`, or of a later record.
fn first_from(tuples: &Tuples, index: usize) -> usize {
    let (mut low, mut high) = (0, tuples.len());
    while low < high {
        let middle = low.midpoint(high);
        if tuples.source(middle) < index { low = middle + 1 } else { high = middle }
    }
    low
}

fn write_tuple(tuple: &Tuple<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"stream":"#);
    json::write_text(tuple.stream().name(), out);
    out.extend_from_slice(br#","fields":"#);
    json::write_object(tuple.stream().fields().iter().map(String::as_str).zip(tuple.values()), out);
    out.extend_from_slice(br#","headers":"#);
    json::write_headers(tuple.headers(), out);
    if let Some(route) = tuple.route() {
        write_member("route", Value::Text(route), out);
    }
    if let Some(partition) = tuple.partition() {
        write_member("partition", Value::Integer(partition), out);
    }
    if let Some(timestamp) = tuple.timestamp() {
        write_member("timestamp", Value::Integer(timestamp), out);
    }
    out.push(b'}');
}
