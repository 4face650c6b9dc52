//! Runs a test under each way of rebalancing.

use spouthost_tests::{Pipeline, Topic};

#[derive(Clone, Copy)]
pub(crate) enum Rebalancing {
    Eager,
    Cooperative,
    Kip848,
}

impl Rebalancing {
    pub(crate) fn reading(self, topic: &Topic) -> Pipeline {
        let pipeline = Pipeline::reading(topic).with("source.refresh = '300ms'");
        match self {
            Self::Eager => pipeline.quick_rebalances().property("partition.assignment.strategy", "range"),
            Self::Cooperative => pipeline.quick_rebalances(),
            Self::Kip848 => pipeline.property("group.protocol", "consumer"),
        }
    }
}

/// Makes each of these functions a test under each way of rebalancing.
macro_rules! under_each_protocol {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::support::rebalancing::Rebalancing;

            #[test]
            fn eager() {
                super::$test(Rebalancing::Eager);
            }

            #[test]
            fn cooperative() {
                super::$test(Rebalancing::Cooperative);
            }

            #[test]
            fn kip_848() {
                super::$test(Rebalancing::Kip848);
            }
        }
    )+};
}
pub(crate) use under_each_protocol;
