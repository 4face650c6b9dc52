//! `/metrics`. Nothing is kept between scrapes, so the series of a partition or pipeline that has gone go with it.

mod state;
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
    let mut out = Exposition::default();
    let none = Labels::default();
    out.add(
        "build_info",
        "Always 1; the label gives the version of Spout",
        &none.and("version", env!("CARGO_PKG_VERSION")),
        1,
    );
    let follows = server.fleet().map(|fleet| u64::from(fleet.trouble().is_none()));
    out.add_known("fleet_following", "1 while this server can read and write its fleet's topic", &none, follows);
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
        self.add("tenant_cpu_seconds_total", "CPU time used by the tenant's pipelines", at, usage.cpu_seconds);
        self.add(
            "tenant_throttled_seconds_total",
            "Time that the tenant's work has waited to keep within its CPU budget",
            at,
            usage.throttled_seconds,
        );
        self.add(
            "tenant_memory_bytes",
            "Memory of the tenant's plugin instances, plus its records and tuples in flight",
            at,
            usage.plugin_memory + usage.buffered,
        );
        self.add_known("tenant_cpu_limit_cores", "The tenant's CPU budget", at, usage.cpu_limit);
        self.add_known("tenant_memory_limit_bytes", "The tenant's memory budget", at, usage.memory_limit);
    }

    fn pipeline(&mut self, at: &Labels, status: &PipelineStatus) {
        self.add(
            "pipeline_state",
            "Always 1; the label gives the pipeline's state",
            &at.and("state", &status.state),
            1,
        );
        self.add(
            "pipeline_restarts_total",
            "Times that the pipeline was restarted after a failure",
            at,
            status.restarts,
        );
        self.add_known(
            "pipeline_revision",
            "The revision that this server runs, or is trying to run",
            at,
            status.revision,
        );
        for plugin in &status.plugins {
            self.plugin(&at.and("stage", &plugin.stage), plugin);
        }
        if let Some(live) = &status.live {
            self.live(at, live);
        }
    }

    fn live(&mut self, at: &Labels, live: &Inspection) {
        self.add("pipeline_stalled", "1 if the pipeline has work but has made no progress for retry.timeout, or a record has stopped a partition", at, u8::from(live.stalled.is_some()));
        self.add(
            "pipeline_waiting",
            "1 if the pipeline has been unable to read or commit for two seconds or more",
            at,
            u8::from(live.trouble.is_some()),
        );
        self.add(
            "pipeline_failing",
            "1 if the pipeline's latest records were all given up",
            at,
            u8::from(live.failing.is_some()),
        );
        self.add_known(
            "pipeline_lag_records",
            "Sum of the lags of this member's partitions; absent while unknown",
            at,
            live.lag,
        );
        self.add("in_flight_records", "Records that are fetched and not yet settled", at, live.in_flight.records);
        self.add("in_flight_bytes", "Size of the records in flight and their tuples", at, live.in_flight.bytes);
        self.add(
            "in_flight_limit_records",
            "The most records that may be in flight (max_in_flight)",
            at,
            live.max_in_flight.records,
        );
        self.add(
            "in_flight_limit_bytes",
            "The most bytes that may be in flight (max_in_flight)",
            at,
            live.max_in_flight.bytes,
        );
        self.totals(at, &live.totals);
        for it in &live.partitions {
            self.partition(&at.and("topic", &it.topic).and("partition", it.partition), it);
        }
        self.state(at, live);
        for sink in &live.sinks {
            self.sink(&at.and("sink", &sink.name), sink);
        }
        for client in &live.clients {
            self.client(&at.and("client", &client.name), client);
        }
    }

    fn totals(&mut self, at: &Labels, totals: &Totals) {
        self.add(
            "records_in_total",
            "Records that the stages transformed or filtered, or that were given up there",
            at,
            totals.records_in,
        );
        self.add("tuples_out_total", "Tuples that sinks have acknowledged", at, totals.tuples_out);
        self.add(
            "records_filtered_total",
            "Records that the stages filtered out, so that they made no tuple",
            at,
            totals.filtered,
        );
        self.add(
            "records_failed_total",
            "Failed attempts at records; a sink's outage counts as none",
            at,
            totals.failed,
        );
        self.add("records_given_up_total", "Records that were skipped or dead-lettered", at, totals.given_up);
        self.add(
            "records_abandoned_total",
            "Records that at-most-once committed and dropped before they were known to be delivered",
            at,
            totals.abandoned,
        );
        self.add("commit_failures_total", "Commits and transactions that failed", at, totals.failed_commits);
        self.add(
            "data_losses_total",
            "Times that the next offset to read was missing from the log",
            at,
            totals.data_losses,
        );
        let changes =
            [("assigned", totals.assignments), ("revoked", totals.revocations), ("lost", totals.lost_assignments)];
        for (change, count) in changes {
            self.add(
                "rebalances_total",
                "Times that partitions were assigned, revoked or lost",
                &at.and("change", change),
                count,
            );
        }
    }

    fn partition(&mut self, at: &Labels, it: &Partition) {
        let waited = it.blocker.as_ref().map_or(0, |blocker| blocker.waited_seconds);
        self.add_known(
            "partition_lag_records",
            "Offsets between the partition's commit and the end of its log",
            at,
            it.lag,
        );
        self.add_known("partition_committed_offset", "The partition's last confirmed commit", at, it.committed);
        self.add_known("partition_end_offset", "The end offset of the partition's log", at, it.end);
        self.add("partition_position_offset", "The next offset to fetch from the partition", at, it.position);
        self.add(
            "partition_in_flight_records",
            "The partition's records that are fetched and not yet settled",
            at,
            it.in_flight,
        );
        self.add("partition_commits_total", "Commits confirmed since the partition was assigned", at, it.commits);
        self.add(
            "partition_blocked_seconds",
            "How long the partition's lowest unsettled record has waited",
            at,
            waited,
        );
    }

    fn plugin(&mut self, at: &Labels, plugin: &Versions) {
        let Some(sha256) = &plugin.current.sha256 else { return };
        self.add(
            "plugin_info",
            "Always 1; the label gives the SHA-256 of the stage's live plugin",
            &at.and("sha256", sha256),
            1,
        );
        self.add(
            "plugin_cpu_seconds_total",
            "CPU time used by the stage's plugin, over all its versions",
            at,
            plugin.usage.cpu_seconds,
        );
        self.add("plugin_memory_bytes", "Memory of all the stage's plugin instances", at, plugin.usage.memory);
        self.add(
            "plugin_instances",
            "Number of the stage's plugin instances, including spares",
            at,
            plugin.usage.instances,
        );
        self.add(
            "plugin_traps_total",
            "Plugin calls that trapped, exceeded a limit or gave a malformed result",
            at,
            plugin.usage.traps,
        );
    }

    fn sink(&mut self, at: &Labels, sink: &Sink) {
        self.add(
            "sink_available",
            "1 if the sink is available, 0 during an outage",
            at,
            u8::from(sink.outage.is_none()),
        );
        self.add(
            "sink_in_flight_tuples",
            "Tuples that were sent to the sink and are not yet answered",
            at,
            sink.in_flight,
        );
        self.add("sink_waiting_tuples", "Tuples that are waiting to be sent to the sink", at, sink.waiting);
    }

    fn client(&mut self, at: &Labels, client: &Client) {
        self.add(
            "kafka_queue_records",
            "Records that the consumer has fetched ahead, or that a producer has not had confirmed",
            at,
            client.queued.records,
        );
        self.add("kafka_queue_bytes", "Size of the records in the Kafka client's queue", at, client.queued.bytes);
        for (address, broker) in &client.brokers {
            let at = &at.and("broker", address);
            self.add_known(
                "kafka_round_trip_seconds",
                "Mean round trip of the Kafka client's latest requests to the broker",
                at,
                broker.round_trip_seconds,
            );
            self.add(
                "kafka_requests_in_flight",
                "Requests to the broker that are not yet sent or not yet answered",
                at,
                broker.requests,
            );
        }
    }
}
