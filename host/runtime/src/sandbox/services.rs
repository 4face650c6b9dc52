//! The host's side of state and lookups, during one call into a plugin.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmtime::Error;

use super::bindings::imports::{batch, source, store};
use super::fault::Fault;
use crate::batch::{Malformed, Records};
use crate::config::NEEDS_STATE;
use crate::transform::Context;
use crate::transform::context::{Found, LookupStage, Lookups, Query, StageState, StateError};

/// What an instance may use now. Between two batches, that is nothing.
#[derive(Default)]
pub(super) struct Services(Option<Loan>);

/// What an instance is lent for one batch.
struct Loan {
    state: Option<StageState>,
    lookups: Option<(Arc<dyn Lookups>, Arc<LookupStage>)>,
    records: Arc<Records>,
    range: Range<usize>,
    /// Each record that has begun, by its place in the batch, with the mark of the writes before it.
    begun: Vec<(usize, u64)>,
    /// The writes may grow to this size in the present call.
    max_bytes: usize,
    limit: usize,
    waited: Duration,
    has_met_outage: bool,
}

/// How a batch's lookups went.
#[derive(Default)]
pub(super) struct Waited {
    pub(super) time: Duration,
    /// Whether the last answer was that the source is unavailable.
    pub(super) has_met_outage: bool,
}

/// Whose batch it is.
pub(super) struct Borrower<'a> {
    pub(super) stage: &'a str,
    pub(super) lookup: Option<&'a Arc<LookupStage>>,
    /// The most that one call may write.
    pub(super) limit: usize,
}

impl Services {
    pub(super) fn lend(
        &mut self,
        context: &mut Context,
        to: Borrower<'_>,
        records: &Arc<Records>,
        range: Range<usize>,
    ) {
        let state = context.state.as_mut().map(|state| state.take(to.stage));
        self.0 = Some(Loan {
            max_bytes: state.as_ref().map_or(0, |state| state.writes().bytes()) + to.limit,
            limit: to.limit,
            state,
            lookups: context.lookups.clone().zip(to.lookup.cloned()),
            records: records.clone(),
            range,
            begun: Vec::new(),
            waited: Duration::ZERO,
            has_met_outage: false,
        });
    }

    /// Ends the loan, and undoes the writes of all but the batch's first `done` records.
    pub(super) fn take_back(&mut self, context: &mut Context, done: usize) -> Waited {
        let Some(Loan { state, begun, waited, has_met_outage, .. }) = self.0.take() else { return Waited::default() };
        if let Some((mut stage, job)) = state.zip(context.state.as_mut()) {
            if let Some(&(_, mark)) = begun.iter().find(|&&(index, _)| index >= done) {
                stage.undo(mark);
            }
            job.put_back(stage);
        }
        context.waited += waited;
        Waited { time: waited, has_met_outage }
    }

    /// For a plugin that gets each record in a call of its own, which the host therefore knows.
    pub(super) fn begin_call(&mut self, index: usize) {
        if let Some(loan) = self.0.as_mut().filter(|loan| loan.state.is_some()) {
            loan.begin_record(index);
            loan.max_bytes = loan.state.as_ref().map_or(0, |state| state.writes().bytes()) + loan.limit;
        }
    }

    fn with_state<T>(&mut self, call: impl FnOnce(&mut StageState) -> Result<T, StateError>) -> wasmtime::Result<T> {
        let loan = self.0.as_mut().ok_or(Fault::Misused("used its state while it had no record"))?;
        let state = loan.state.as_mut().ok_or_else(|| Fault::State(StateError::Unusable(NEEDS_STATE.into())))?;
        if loan.begun.is_empty() {
            return Err(Error::new(Fault::Misused("used its state in a batch before it called `begin-record`")));
        }
        let result = call(state).map_err(Fault::State)?;
        if state.writes().bytes() > loan.max_bytes {
            return Err(Error::new(Fault::Malformed(Malformed::TooLarge(loan.limit))));
        }
        Ok(result)
    }
}

impl Loan {
    fn begin_record(&mut self, index: usize) {
        if let Some(state) = &mut self.state {
            self.begun.push((index, state.writes().end()));
            state.begin_record(self.records.offsets()[self.range.start + index]);
        }
    }
}

impl store::Host for Services {
    fn get(&mut self, key: Vec<u8>) -> wasmtime::Result<Option<Vec<u8>>> {
        self.with_state(|state| state.get(&key))
    }

    fn set(&mut self, key: Vec<u8>, value: Vec<u8>, ttl_millis: Option<u64>) -> wasmtime::Result<()> {
        self.with_state(|state| state.set(&key, &value, ttl_millis))
    }

    fn delete(&mut self, key: Vec<u8>) -> wasmtime::Result<()> {
        self.with_state(|state| state.delete(&key))
    }
}

impl batch::Host for Services {
    fn begin_record(&mut self, index: u32) -> wasmtime::Result<()> {
        let index = index as usize;
        let is_next = |loan: &&mut Loan| index < loan.range.len() && loan.begun.last().is_none_or(|it| it.0 < index);
        let loan = self.0.as_mut().filter(is_next);
        loan.ok_or(Fault::Misused("gave `begin-record` an index that is not a later record's"))?.begin_record(index);
        Ok(())
    }
}

impl source::Host for Services {
    fn find(&mut self, queries: Vec<source::Query>) -> wasmtime::Result<Vec<source::Answer>> {
        let misuse = Fault::Misused("looked something up, and is not a pipeline's `lookup` stage");
        let Some(Loan { lookups: Some((lookups, stage)), waited, has_met_outage, .. }) = &mut self.0 else {
            return Err(Error::new(misuse));
        };
        let queries = Vec::from_iter(queries.into_iter().map(|source::Query { by, body }| Query { by, body }));
        let started = Instant::now();
        let answers = lookups.find(stage, &queries);
        *waited += started.elapsed();
        *has_met_outage = matches!(answers.last(), Some(Found::Unavailable(_)));
        let answers = answers.into_iter().map(|found| match found {
            Found::Row(row) => source::Answer::Row(row.to_vec()),
            Found::Missing => source::Answer::Missing,
            Found::Invalid(reason) => source::Answer::Invalid(reason),
            Found::Retry(reason) => source::Answer::Retry(reason),
            Found::Unavailable(reason) => source::Answer::Unavailable(reason),
        });
        Ok(answers.collect())
    }
}
