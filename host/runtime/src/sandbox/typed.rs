//! The plain way into a plugin: one call of `transform` for each record.

use super::bindings::record_transformer::Guest;
use super::bindings::types::{self, ConsumerRecord, FieldValueParam, FieldValueResult, HeaderParam, OutputTuple};
use super::fault::Fault;
use super::store::LimitedStore;
use crate::batch::{Emitter, Header, Malformed, Record, Value};
use crate::model::printable;
use crate::transform::TransformError;

pub(super) fn call(
    store: &mut LimitedStore,
    guest: &Guest,
    record: Record<'_>,
    attempt: u32,
) -> Result<Result<Vec<OutputTuple>, TransformError>, Fault> {
    let Record { topic, partition, offset, timestamp, key, value, .. } = record;
    let names: Vec<_> = record.headers.iter().map(|header| String::from_utf8_lossy(header.name)).collect();
    let headers: Vec<_> =
        names.iter().zip(record.headers).map(|(name, header)| HeaderParam { name, value: header.value }).collect();
    let attempt = (attempt > 1).then(|| ("spout.attempt", FieldValueParam::Integer(attempt.into())));
    let headers = headers.as_slice();
    let attributes = attempt.as_slice();
    let input = ConsumerRecord { topic, partition, offset, timestamp, key, value, headers, attributes };
    Ok(match store.call(|store| guest.call_transform(store, input))? {
        Ok(tuples) => Ok(tuples.iter().try_for_each(check_attributes).map(|()| tuples)?),
        Err(types::TransformError::Invalid(message)) => Err(TransformError::Invalid(printable(&message))),
        Err(types::TransformError::Retry(message)) => Err(TransformError::Retry(printable(&message))),
        Err(types::TransformError::Hold(message)) => Err(TransformError::Hold(printable(&message))),
    })
}

pub(super) fn emit(tuples: &[OutputTuple], out: &mut Emitter<'_>) {
    for tuple in tuples {
        let mut emitted = out.emit(&tuple.stream_name, tuple.values.iter().map(value));
        if let Some(headers) = &tuple.headers {
            emitted.headers(headers.iter().map(|it| Header { name: it.name.as_bytes(), value: it.value.as_deref() }));
        }
        for (name, attribute) in &tuple.attributes {
            match (name.as_str(), value(attribute)) {
                ("route", Value::Text(route)) => emitted.route(route),
                ("partition", Value::Integer(partition)) => emitted.partition(partition),
                ("timestamp", Value::Integer(timestamp)) => emitted.timestamp(timestamp),
                _ => continue,
            };
        }
    }
}

/// A null attribute is as good as none, and an unknown one may be meant for a later host.
fn check_attributes(tuple: &OutputTuple) -> Result<(), Malformed> {
    tuple.attributes.iter().try_for_each(|(name, attribute)| match (name.as_str(), value(attribute)) {
        (_, Value::Null) | ("route", Value::Text(_)) | ("partition" | "timestamp", Value::Integer(_)) => Ok(()),
        ("route", _) => Err(Malformed::Attribute { name: name.clone(), expected: "text" }),
        ("partition" | "timestamp", _) => Err(Malformed::Attribute { name: name.clone(), expected: "an integer" }),
        _ => Ok(()),
    })
}

fn value(field: &FieldValueResult) -> Value<'_> {
    match field {
        FieldValueResult::Null => Value::Null,
        FieldValueResult::Boolean(boolean) => Value::Boolean(*boolean),
        FieldValueResult::Integer(integer) => Value::Integer(*integer),
        FieldValueResult::Float(float) => Value::Float(*float),
        FieldValueResult::Text(text) => Value::Text(text),
        FieldValueResult::Bytes(bytes) => Value::Bytes(bytes),
        FieldValueResult::Json(json) => Value::Json(json),
    }
}
