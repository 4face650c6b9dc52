//! `/metrics`. Nothing is kept between scrapes, so the series of a partition or pipeline that has gone go with it.

mod text;

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use spouthost::inspection::{Client, Inspection, Partition, Sink, Totals};
use spouthost::swap::Versions;
use spouthost::tenant::Usage;

use self::text::{Exposition, Labels};
use super::bodies::PipelineStatus;
use super::http::ApiError;
use super::openapi::{Operation, Output};
use super::status;
use crate::server::Server;
use crate::tenants::Caller;

pub(super) async fn scrape(State(server): State<Arc<Server>>, caller: Caller) -> Result<Exposition, ApiError> {
    let (mut out, none) = (Exposition::default(), Labels::default());
    out.add("build_info", "The version of Spout", &none.and("version", env!("CARGO_PKG_VERSION")), 1);
    for account in server.accounts(&caller) {
        out.tenant(&none.and("tenant", &account.name), &account.tenant.usage());
    }
    for status in status::gather(server.pipelines(&caller)).await? {
        let tenant = status.tenant.as_ref().map_or(none.clone(), |tenant| none.and("tenant", tenant));
        out.pipeline(&tenant.and("pipeline", &status.name), &status);
    }
    Ok(out)
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.to_string()).into_response()
    }
}

impl Output for Exposition {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_text(200, "Done");
    }
}

impl Exposition {
    fn tenant(&mut self, at: &Labels, usage: &Usage) {
        self.add("tenant_cpu_seconds_total", "Time in its plugins", at, usage.cpu_seconds);
        self.add("tenant_throttled_seconds_total", "Time spent waiting for its budget", at, usage.throttled_seconds);
        self.add(
            "tenant_memory_bytes",
            "Its plugins' memory and its records",
            at,
            usage.plugin_memory + usage.buffered,
        );
        self.add_known("tenant_cpu_limit_cores", "Its budget of plugin time", at, usage.cpu_limit);
        self.add_known("tenant_memory_limit_bytes", "Its budget of memory", at, usage.memory_limit);
    }

    fn pipeline(&mut self, at: &Labels, status: &PipelineStatus) {
        self.add("pipeline_state", "1, for the state that it is in", &at.and("state", &status.state), 1);
        self.add("pipeline_restarts_total", "Restarts after a failure", at, status.restarts);
        for plugin in &status.plugins {
            self.plugin(&at.and("stage", &plugin.stage), plugin);
        }
        if let Some(live) = &status.live {
            self.live(at, live);
        }
    }

    fn live(&mut self, at: &Labels, live: &Inspection) {
        self.add("pipeline_stalled", "Whether it has work and is not getting on", at, u8::from(live.stalled.is_some()));
        self.add(
            "pipeline_waiting",
            "Whether it cannot read or commit at the moment",
            at,
            u8::from(live.trouble.is_some()),
        );
        self.add(
            "pipeline_failing",
            "Whether its last records were all given up",
            at,
            u8::from(live.failing.is_some()),
        );
        self.add_known("pipeline_lag_records", "The sum of its partitions' lags, while that is known", at, live.lag);
        self.add("in_flight_records", "Records that are fetched and not settled", at, live.in_flight.records);
        self.add("in_flight_bytes", "The size of those records and their tuples", at, live.in_flight.bytes);
        self.add("in_flight_limit_records", "The bound on records in flight", at, live.max_in_flight.records);
        self.add("in_flight_limit_bytes", "The bound on bytes in flight", at, live.max_in_flight.bytes);
        self.totals(at, &live.totals);
        for it in &live.partitions {
            self.partition(&at.and("topic", &it.topic).and("partition", it.partition), it);
        }
        live.sinks.iter().for_each(|sink| self.sink(&at.and("sink", &sink.name), sink));
        live.clients.iter().for_each(|client| self.client(&at.and("client", &client.name), client));
    }

    fn totals(&mut self, at: &Labels, totals: &Totals) {
        self.add("records_in_total", "Records that plugins transformed, filtered or refused", at, totals.records_in);
        self.add("tuples_out_total", "Tuples that sinks acked", at, totals.tuples_out);
        self.add("records_filtered_total", "Records that made no tuple", at, totals.filtered);
        self.add("records_failed_total", "Attempts at a record that failed", at, totals.failed);
        self.add("records_given_up_total", "Records that were skipped or dead-lettered", at, totals.given_up);
        self.add("records_abandoned_total", "Records that at-most-once let go of undelivered", at, totals.abandoned);
        self.add("commit_failures_total", "Commits and transactions that failed", at, totals.failed_commits);
        self.add("data_losses_total", "Times that the log did not hold the next offset", at, totals.data_losses);
        let changes =
            [("assigned", totals.assignments), ("revoked", totals.revocations), ("lost", totals.lost_assignments)];
        for (change, count) in changes {
            self.add("rebalances_total", "Times that partitions came or went", &at.and("change", change), count);
        }
    }

    fn partition(&mut self, at: &Labels, it: &Partition) {
        let waited = it.blocker.as_ref().map_or(0, |blocker| blocker.waited_seconds);
        self.add_known("partition_lag_records", "Offsets from the commit to the end of the log", at, it.lag);
        self.add_known("partition_committed_offset", "The last commit that was confirmed", at, it.committed);
        self.add_known("partition_end_offset", "The end of the log", at, it.end);
        self.add("partition_position_offset", "The next offset to fetch", at, it.position);
        self.add("partition_in_flight_records", "Records that are fetched and not settled", at, it.in_flight);
        self.add("partition_commits_total", "Commits since it was assigned", at, it.commits);
        self.add("partition_blocked_seconds", "For how long its lowest record has waited", at, waited);
    }

    fn plugin(&mut self, at: &Labels, plugin: &Versions) {
        let Some(sha256) = &plugin.current.sha256 else { return };
        self.add("plugin_info", "The live version", &at.and("sha256", sha256), 1);
        self.add("plugin_cpu_seconds_total", "Time in the plugin", at, plugin.usage.cpu_seconds);
        self.add("plugin_memory_bytes", "The memory of all its instances", at, plugin.usage.memory);
        self.add("plugin_instances", "Its instances, spares included", at, plugin.usage.instances);
        self.add("plugin_traps_total", "Calls that trapped or met a limit", at, plugin.usage.traps);
    }

    fn sink(&mut self, at: &Labels, sink: &Sink) {
        self.add("sink_available", "0 while it is waited for", at, u8::from(sink.outage.is_none()));
        self.add("sink_in_flight_tuples", "Tuples that await its verdict", at, sink.in_flight);
        self.add("sink_waiting_tuples", "Tuples that wait to be sent to it", at, sink.waiting);
    }

    fn client(&mut self, at: &Labels, client: &Client) {
        self.add("kafka_queue_records", "Records that are fetched ahead, or not confirmed", at, client.queued.records);
        self.add("kafka_queue_bytes", "The size of those records", at, client.queued.bytes);
        for (address, broker) in &client.brokers {
            let at = &at.and("broker", address);
            self.add_known(
                "kafka_round_trip_seconds",
                "The mean of the latest requests",
                at,
                broker.round_trip_seconds,
            );
            self.add("kafka_requests_in_flight", "Requests that are not sent, or not answered", at, broker.requests);
        }
    }
}
