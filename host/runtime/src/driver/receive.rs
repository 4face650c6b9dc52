//! Hands each event to the part that it concerns.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use spouthost_core::member::{GroupEvent, Unsteerable};

use super::event::{Event, Request};
use super::{Driver, Status, inspect};
use crate::inspection::Blocker;
use crate::sink::Report;
use crate::stages::{Effect, Finished};
use crate::state::{LocalCopy, OnSeek, StateEvent};
use crate::{Offsets, Remedy, TopicPartition, invalid};

impl Driver {
    pub(super) fn receive(&mut self, event: Event) {
        match event {
            Event::Wake => {}
            Event::Stages(event) => {
                if let Some(effect) = self.stages.handle(event, Instant::now()) {
                    self.receive_effect(effect);
                }
            }
            Event::Sink(sink, report) => self.receive_report(sink, report, Instant::now()),
            Event::State(event) => self.receive_state(event),
            Event::TableReady => self.member.retry_unavailable(Instant::now()),
            Event::Answer(id, answer) => {
                self.member.handle_answer(id, answer.map_err(|error| format!("{error:#}")), Instant::now());
            }
            Event::Discovered(_) if self.member.is_ending() => {}
            Event::Discovered(discovered) => self.discovery.finish(discovered, &mut self.member),
            Event::LogEnds(ends) => self.stats.note_ends(ends, &self.member),
            Event::ConsumerCreated(Ok(consumer)) => {
                let replaced = self.source.replace_consumer(*consumer);
                self.member.handle_group(GroupEvent::ConsumerReplaced, Instant::now());
                self.fail_on_error(replaced);
            }
            Event::ConsumerCreated(Err(error)) | Event::Failed(error) => self.fail(error),
            Event::Request(request) => self.receive_request(request, Instant::now()),
        }
    }

    fn receive_effect(&mut self, effect: Effect) {
        match effect {
            Effect::Transformed(Finished { transformed, writes }) => {
                self.sinks.preview(self.member.core_mut(), &transformed.tuples);
                self.member.core_mut().handle_transformed_with(transformed, writes);
            }
            Effect::Failed(error) => self.fail(error),
            Effect::RetryHeld => self.member.retry_held(Instant::now()),
            Effect::Swapped { swapped, provider } => {
                if let Some(provider) = provider {
                    self.discovery.replace_provider(provider);
                }
                (self.hooks.on_swap)(&swapped);
            }
        }
    }

    fn receive_state(&mut self, event: StateEvent) {
        let Some(state) = &self.state else { return };
        match event {
            StateEvent::Restored { id, position, stages } => {
                match state.clears(&stages, |it| self.stages.has_stage(it)) {
                    Ok(clears) => self.member.handle_restored(id, position, clears),
                    Err(error) => self.fail(error),
                }
            }
            StateEvent::Stored(id, receipt) => self.member.core_mut().handle_stored(id, receipt),
            StateEvent::Lost => self.member.handle_state_failure(Instant::now()),
        }
    }

    fn receive_report(&mut self, sink: usize, report: Report, now: Instant) {
        let core = self.member.core_mut();
        match report {
            Report::Taken(id) => core.handle_taken(sink, id, now),
            Report::Verdict(ids, verdict) => core.handle_verdict(sink, ids, &verdict, now),
            Report::Explained(id, verdict, explanation) => {
                self.stats.note_explanation(sink, &verdict, &explanation);
                core.handle_explained(sink, id, &verdict, explanation, now);
            }
            Report::TooLarge(id) => core.handle_too_large(sink, id),
            Report::Destination(destination, it) => core.set_destination_availability(sink, destination, it),
            Report::Returned(ids) => core.handle_returned(sink, ids),
            Report::Closed => self.member.stop_at_once(now),
            Report::Broken(error) => {
                self.fail(error.context(self.sinks.name(sink).to_owned()));
                self.member.stop_at_once(now);
            }
        }
    }

    /// A change is reconciled before its reply, so that the sinks have heard of it when the caller goes on.
    fn receive_request(&mut self, request: Request, now: Instant) {
        match request {
            Request::Stop => self.member.stop(now),
            Request::Close => {
                self.result.note_closed();
                self.member.stop_at_once(now);
            }
            Request::Status(reply) => reply.send(Ok(Status::of(&self.member))),
            Request::Seek(offsets, state, reply) => {
                let sought = self.seek(&offsets, state);
                self.reconcile(now);
                reply.send(sought);
            }
            Request::SetPaused(partitions, is_paused, reply) => {
                let changed = self.member.set_paused(&partitions, is_paused);
                self.reconcile(now);
                reply.send(changed.map_err(Into::into));
            }
            Request::SetAllPaused(is_paused, reply) => {
                self.member.set_all_paused(is_paused);
                self.reconcile(now);
                reply.send(Ok(()));
            }
            Request::IsPaused(reply) => reply.send(Ok(self.member.is_paused())),
            Request::Commit => self.member.core_mut().request_commit(),
            Request::CommitAndWait(reply) => {
                self.commit_waiters.add(&self.member, &self.pipeline, reply, now);
                self.member.core_mut().request_commit();
            }
            Request::Unstick { partition, remedy, offset, reply } => {
                let blocker = self.unstick(&partition, remedy, offset, now);
                self.reconcile(now);
                reply.send(blocker);
            }
            Request::LookUpEnds(reply) => reply.send(Ok(self.stats.look_up_ends(&self.member, now))),
            Request::Inspect(reply) => {
                reply.send(Ok((
                    inspect::pipeline(&self.diagnosis(now)),
                    inspect::statistics(&self.source, &self.sinks),
                )));
            }
            Request::State(reply) => reply.send(self.local_copy()),
            Request::Lookups(reply) => {
                let group = self.pipeline.group.as_ref().map(|_| self.source.lookup());
                reply.send(Ok((self.discovery.reader(), group)));
            }
        }
    }

    fn local_copy(&self) -> anyhow::Result<Arc<LocalCopy>> {
        match &self.state {
            None => Err(invalid!("the pipeline has no [state]")),
            Some(_) if !self.pipeline.samples => {
                Err(invalid!("the pipeline forbids showing its records (`samples = false`)"))
            }
            Some(state) => Ok(state.copy().clone()),
        }
    }

    fn seek(&mut self, offsets: &Offsets, state: Option<OnSeek>) -> anyhow::Result<()> {
        self.member.seek(offsets, state.map(Into::into)).map_err(|error| match error {
            Unsteerable::BehindState(_) => invalid!("{error}"),
            _ => error.into(),
        })?;
        for (partition, offset) in offsets {
            tracing::info!("sought to {partition} offset {offset}");
        }
        Ok(())
    }

    fn unstick(
        &mut self,
        partition: &TopicPartition,
        remedy: Remedy,
        offset: Option<i64>,
        now: Instant,
    ) -> anyhow::Result<Blocker> {
        if remedy == Remedy::DeadLetter && self.pipeline.dead_letter.is_none() {
            return Err(invalid!("the pipeline has no `[dead_letter]` topic; add one, or skip the record"));
        }
        let id = self.member.id(partition).ok_or_else(|| invalid!("{partition} is not assigned to this member"))?;
        let blocker = self.member.core_mut().unstick(id, remedy, offset, now);
        let blocker = blocker.with_context(|| format!("cannot unstick {partition}"))?;
        let verb = match remedy {
            Remedy::Skip => "skip",
            Remedy::DeadLetter => "dead-letter",
            _ => "retry",
        };
        tracing::warn!("an operator has chosen to {verb} {partition} offset {}", blocker.offset);
        Ok(inspect::blocker(&self.diagnosis(now), id, blocker))
    }
}
