//! The questions that the cluster has not answered yet, and where each answer goes.

use std::collections::BTreeMap;
use std::time::Instant;

use super::loss::{Asked, Described, LogComparison};
use super::{Answer, Member, MemberAction, Question, QuestionId};
use crate::cluster::GroupCommits;
use crate::{Records, Tuples};

#[derive(Default)]
pub(super) struct Questions {
    unanswered: BTreeMap<QuestionId, Purpose>,
    count: u64,
}

/// Why a question was asked, with what was known by then. The first four are the steps of a log's lookup, in order.
pub(super) enum Purpose {
    Topics(Asked, Instant),
    Commits(Asked, Described),
    Logs(LogComparison),
    Divergence(LogComparison),
    /// An owned partition may have a new leader.
    Leaders,
    /// Other members may have finished a bounded run.
    OtherMembers,
    /// A transaction's outcome is unknown.
    Transaction,
}

impl<R: Records, T: Tuples> Member<R, T> {
    pub(super) fn ask(&mut self, question: Question, purpose: Purpose) {
        self.questions.count += 1;
        let id = QuestionId(self.questions.count);
        self.questions.unanswered.insert(id, purpose);
        self.act(MemberAction::Ask(id, question));
    }

    /// Takes the answer to a [`MemberAction::Ask`], or the reason why there is none.
    pub fn handle_answer(&mut self, id: QuestionId, answer: Result<Answer, String>, now: Instant) {
        self.now = now;
        let Some(purpose) = self.questions.unanswered.remove(&id) else { return };
        match answer {
            Ok(answer) => self.take_answer(purpose, answer),
            Err(reason) => self.take_failure(purpose, reason),
        }
    }

    fn take_answer(&mut self, purpose: Purpose, answer: Answer) {
        match (purpose, answer) {
            (Purpose::Topics(asked, asked_at), Answer::Topics(topics)) => {
                self.look_up_commits(asked, Described { topics, asked_at });
            }
            (Purpose::Commits(asked, topics), Answer::Commits(commits)) => self.look_up_logs(&asked, &topics, &commits),
            (Purpose::Logs(comparison), Answer::Logs(logs)) => self.look_up_divergence(comparison.with(logs)),
            (Purpose::Divergence(comparison), Answer::Logs(logs)) => self.finish_lookups(comparison.with(logs)),
            (Purpose::Leaders, Answer::Logs(logs)) => self.check_new_leaders(&logs),
            (Purpose::OtherMembers, Answer::Commits(mut commits)) => {
                commits.retain(|partition, _| !self.owned.contains(partition));
                self.bounds.finish_watch(commits, self.now);
            }
            (Purpose::OtherMembers, Answer::Logs(logs)) => self.bounds.finish_comparison(&logs),
            (Purpose::Transaction, Answer::Commits(commits)) => self.judge_transaction(&commits),
            (_, answer) => panic!("{answer:?} does not fit its question"),
        }
    }

    fn take_failure(&mut self, purpose: Purpose, reason: String) {
        match purpose {
            Purpose::Topics(asked, _)
            | Purpose::Commits(asked, _)
            | Purpose::Logs(LogComparison { asked, .. })
            | Purpose::Divergence(LogComparison { asked, .. }) => self.fail_request(&asked, &reason),
            Purpose::Leaders => {}
            Purpose::OtherMembers => self.bounds.finish_watch(GroupCommits::new(), self.now),
            Purpose::Transaction => self.postpone_judging(reason),
        }
    }
}
