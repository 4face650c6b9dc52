//! What the cluster says when it is asked. Answers come late and in any order, so they may be out of date.

use std::time::Duration;

use spouthost_core::cluster::{self, Description, Descriptions, Extent, GroupCommits, Logs, Unavailable};
use spouthost_core::member::{Answer, Question, QuestionId};
use spouthost_core::{TopicList, TopicPartition};

use crate::simulation::event::MemberId;
use crate::simulation::situations::Situation;
use crate::simulation::world::{Task, World};

/// How often a client asks again for commits that are in an open transaction.
const UNSTABLE_RETRY: Duration = Duration::from_millis(50);

impl World {
    /// A question reaches the cluster.
    pub(crate) fn consider(&mut self, member: MemberId, id: QuestionId, question: Question) {
        let answer = match &question {
            _ if self.strikes(self.plan.rates.failed_question) => {
                self.reach(Situation::FailedQuestion);
                Err("no answer".into())
            }
            Question::Topics(topics) => Ok(Answer::Topics(self.describe(|topic| topics.contains(topic)))),
            Question::Commits(names) if names.iter().any(|it| self.is_in_transaction(self.plan.number_of(it))) => {
                self.reach(Situation::CommitsAwaitTransaction);
                return self.schedule(self.now + UNSTABLE_RETRY, Task::Ask(member, id, question));
            }
            Question::Commits(names) => Ok(Answer::Commits(self.commits_of(names))),
            Question::Logs(names) => self.logs_of(names.iter().map(|name| (name, None))).map(Answer::Logs),
            Question::Divergence(extents) => self.logs_of(extents.iter().map(|(it, to)| (it, *to))).map(Answer::Logs),
        };
        let time = self.after_stall();
        self.schedule(time, Task::Answer(member, id, answer));
    }

    pub(crate) fn answer(&mut self, member: MemberId, id: QuestionId, answer: Result<Answer, String>) {
        self.trace(format_args!("member {member} hears for {id:?}: {answer:?}"));
        let now = self.now;
        let Some(process) = self.tell(member) else { return };
        process.member.handle_answer(id, answer, now);
        self.take_actions(member);
    }

    /// The topics that exist, as a member's periodic look at the cluster finds them.
    pub(crate) fn topics(&self) -> TopicList {
        let mut topics = TopicList::new();
        for (name, _) in self.plan.names.iter().zip(&self.logs).filter(|(_, log)| log.exists()) {
            topics.entry(name.topic.to_string()).or_default().push(name.clone());
        }
        topics
    }

    pub(crate) fn describe(&self, is_asked: impl Fn(&str) -> bool) -> Descriptions {
        let mut described = Descriptions::default();
        for (name, log) in self.plan.names.iter().zip(&self.logs).filter(|(name, _)| is_asked(&name.topic)) {
            // A topic's first partition comes first, and exists whenever the topic does.
            let topic = described.0.entry(name.topic.to_string()).or_insert_with(|| match log.unavailable() {
                Some(why @ (Unavailable::Gone | Unavailable::Forbidden)) => Err(why),
                _ => Ok(Description { id: log.topic_id, leaders: [].into() }),
            });
            if let Ok(topic) = topic
                && log.exists()
            {
                let leader = (name.partition + log.leader_epoch()) % 2;
                topic.leaders.insert(name.partition, log.trouble.is_none().then_some(leader));
            }
        }
        described
    }

    pub(crate) fn commits_of(&self, names: &[TopicPartition]) -> GroupCommits {
        let commit_of = |name| self.logs[self.plan.number_of(name)].commit.clone();
        names.iter().filter_map(|name| Some((name.clone(), commit_of(name)?))).collect()
    }

    /// One partition with no leader fails the whole request.
    pub(crate) fn logs_of<'a>(
        &self,
        extents: impl Iterator<Item = (&'a TopicPartition, Option<Extent>)>,
    ) -> Result<Logs, String> {
        let mut logs = Logs::new();
        for (name, extent) in extents {
            let log = &self.logs[self.plan.number_of(name)];
            if let Some(why) = log.unavailable() {
                return Err(why.to_string());
            }
            let diverges_at = extent.and_then(|extent| log.diverges_at(extent));
            let leader_epoch = Some(log.leader_epoch());
            logs.insert(name.clone(), cluster::Log { offsets: log.start..log.end, leader_epoch, diverges_at });
        }
        Ok(logs)
    }
}
