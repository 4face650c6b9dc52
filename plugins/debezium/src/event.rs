//! The shapes of what Debezium writes.

use spouthost_sdk::json::Json;

/// Unwraps a key or value that Kafka Connect's JSON converter has wrapped as `{"schema": ..., "payload": ...}`.
pub(crate) fn without_schema(document: Json<'_>) -> Json<'_> {
    document.get("payload").filter(|_| document.get("schema").is_some()).unwrap_or(document)
}

/// Whether an event with no `op` is one of Debezium's own. Each check is narrow, so that no row is dropped by mistake.
pub(crate) fn has_no_row(event: Json<'_>) -> bool {
    let has = |name| event.get(name).is_some();
    let has_only_times_and = |others: &[&str]| {
        let is_known = |name: &str| ["ts_ms", "ts_us", "ts_ns"].contains(&name) || others.contains(&name);
        event.fields().is_some_and(|mut fields| fields.all(|(name, _)| is_known(&name)))
    };
    let status = event.get("status").and_then(Json::as_str);

    let is_heartbeat = has("ts_ms") && has_only_times_and(&[]);
    let is_schema_change = event.get("source").and_then(Json::fields).is_some() && (has("ddl") || has("tableChanges"));
    let is_transaction_mark = matches!(status.as_deref(), Some("BEGIN" | "END"))
        && has("id")
        && (has("event_count") || has("data_collections") || (has("ts_ms") && has_only_times_and(&["status", "id"])));
    let is_notification = has("aggregate_type") && has("type") && has("additional_data");
    is_heartbeat || is_schema_change || is_transaction_mark || is_notification
}
