//! A broker with an authorizer.

use spouthost_tests::{AclBroker, Pipeline};

#[test]
fn a_user_may_do_only_what_is_allowed() {
    let broker = AclBroker::start();
    let (topic, user) = (broker.kafka().topic(1), broker.user());
    topic.fill(3);
    let pipeline = user.log_in(Pipeline::reading(&topic).bounded());
    pipeline.run().exits_with(1);
    user.allow("Read", "Topic", topic.name()).allow("Read", "Group", "pipeline-*").deny("All", "Topic", "*");
    pipeline.run().exits_with(1);
    user.revoke("All", "Topic", "*");
    assert_eq!(pipeline.run().succeeds().values().len(), 3);
}
