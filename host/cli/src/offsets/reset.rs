//! `spout offsets reset`

use anyhow::bail;
use clap::Args;
use spouthost::config::{OnNoMatch, Position, Properties};
use spouthost::kafka::{OffsetReader, OutsideCommit};
use spouthost::{Offsets, StateReset, invalid};

use super::CommittedGroup;
use super::report::OffsetsReport;
use crate::state_args::SeekStateArgs;

#[derive(Args)]
pub(super) struct Reset {
    /// earliest, latest, a time, or offsets such as '{"orders":{"0":23}}'
    #[arg(long, value_name = "POSITION", allow_hyphen_values = true)]
    pub(super) to: Position,

    /// Commit the new offsets. Without this they are only shown
    #[arg(long)]
    execute: bool,

    #[command(flatten)]
    state: SeekStateArgs,

    /// The topic that holds the group's state [default: GROUP.state]
    #[arg(long, value_name = "TOPIC")]
    changelog: Option<String>,
}

impl Reset {
    pub(super) fn run(
        &self,
        group: CommittedGroup,
        reader: &OffsetReader,
        properties: &Properties,
    ) -> anyhow::Result<OffsetsReport> {
        let earliest = reader.earliest(&group.partitions)?;
        let target = reader.start(&self.to, &group.partitions, OnNoMatch::Latest)?;
        let latest = reader.latest(&group.partitions)?;
        for (partition, offset) in &target {
            let (first, end) = (earliest[partition], latest[partition]);
            if !(first..=end).contains(offset) {
                return Err(invalid!("offset {offset} is outside {partition}, which runs from {first} to {end}"));
            }
        }
        let state = self.find_state(&group, reader, &target)?;
        if !self.execute {
            eprintln!("This is only the plan for group {}. Add --execute to commit it.", group.name);
        } else if group.offsets.commit(&target)? == OutsideCommit::GroupHasMembers {
            bail!(
                "group {} is running, so nothing was changed; stop its members, and try again once they have left",
                group.name
            );
        } else {
            state
                .zip(self.state.choice())
                .map(|(state, choice)| state.apply(properties, &target, choice))
                .transpose()?;
            eprintln!("Committed the new offsets of group {}.", group.name);
        }
        Ok(OffsetsReport::new(target.clone()).column("OLD", group.committed).column("NEW", target))
    }

    /// Refuses a move that does not fit what `--state` says.
    fn find_state(
        &self,
        group: &CommittedGroup,
        reader: &OffsetReader,
        target: &Offsets,
    ) -> anyhow::Result<Option<StateReset>> {
        let goes_back =
            target.iter().any(|(partition, offset)| group.committed.get(partition).is_some_and(|old| offset < old));
        if !goes_back && self.state.choice().is_none() {
            return Ok(None);
        }
        match (StateReset::find(reader, &group.name, self.changelog.as_deref())?, self.state.choice()) {
            (Some(state), None) => Err(invalid!(
                "group {} has state in topic {}, which has seen these records: say `--state keep` or `--state clear`",
                group.name,
                state.topic()
            )),
            (None, Some(_)) => {
                Err(invalid!("group {} has no changelog by the default name: give it with --changelog", group.name))
            }
            (state, _) => Ok(state),
        }
    }
}
