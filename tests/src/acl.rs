//! A private broker with Kafka's authorizer, on which Spout may do only what a test allows.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::cluster::Cluster;
use crate::{Kafka, PASSWORD, Pipeline, wait_until};

/// PLAIN takes its users from the broker's properties, so all of them exist from the start.
const USERS: usize = 256;

const DESCRIBE_ACLS: i16 = 29;
const CREATE_ACLS: i16 = 30;
const DELETE_ACLS: i16 = 31;

/// Kafka's codes for resources and for operations both start at 2.
const RESOURCES: [&str; 4] = ["Topic", "Group", "Cluster", "TransactionalId"];
const OPERATIONS: [&str; 11] = [
    "All",
    "Read",
    "Write",
    "Create",
    "Delete",
    "Alter",
    "Describe",
    "ClusterAction",
    "DescribeConfigs",
    "AlterConfigs",
    "IdempotentWrite",
];

const LITERAL: u8 = 3;
const PREFIXED: u8 = 4;
const DENY: u8 = 2;
const ALLOW: u8 = 3;

/// One broker with the `StandardAuthorizer`, which is killed on drop. Threads can share it, each with its own user.
///
/// ```no_run
/// use spouthost_tests::{AclBroker, Pipeline};
///
/// let broker = AclBroker::start();
/// let (topic, user) = (broker.kafka().topic(1), broker.user());
/// user.allow("Read", "Topic", topic.name()).allow("Read", "Group", "pipeline-*");
/// user.log_in(Pipeline::reading(&topic).bounded()).run().succeeds();
/// ```
pub struct AclBroker {
    cluster: Cluster,
    users_taken: AtomicUsize,
}

/// A principal for Spout to log in as.
///
/// Operations and resources have the names that Kafka's documentation gives them, such as `Read` and
/// `TransactionalId`. A name that ends in `*` is a prefix, but for `*` alone, which is Kafka's wildcard. The cluster's
/// name is `kafka-cluster`. Each change is in force when its call returns.
pub struct User {
    kafka: Kafka,
    sasl_server: String,
    name: String,
}

impl AclBroker {
    /// Starts it, and returns when it answers.
    pub fn start() -> AclBroker {
        let users: String = (0..USERS).map(|number| format!(" user_spout{number}=\"{PASSWORD}\"")).collect();
        let logins = format!(
            "listener.name.sasl_plaintext.plain.sasl.jaas.config=\
             org.apache.kafka.common.security.plain.PlainLoginModule required{users};"
        );
        let cluster = Cluster::start_with_sasl(&[
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            // The broker itself and the test's own clients use the plaintext listener, where nobody logs in.
            "super.users=User:ANONYMOUS",
            "sasl.enabled.mechanisms=PLAIN",
            &logins,
        ]);
        AclBroker { cluster, users_taken: AtomicUsize::new(0) }
    }

    /// The broker as the test's own clients see it, who may do anything.
    pub fn kafka(&self) -> &Kafka {
        self.cluster.kafka()
    }

    /// A new user, who may do nothing yet.
    pub fn user(&self) -> User {
        let number = self.users_taken.fetch_add(1, Ordering::Relaxed);
        assert!(number < USERS, "the broker has only {USERS} users");
        User { kafka: self.kafka().clone(), sasl_server: self.cluster.sasl_server(), name: format!("spout{number}") }
    }
}

impl User {
    /// Adds an ACL that allows.
    #[track_caller]
    pub fn allow(&self, operation: &str, resource: &str, name: &str) -> &User {
        self.create(&self.acl(operation, resource, name, ALLOW))
    }

    /// Adds an ACL that denies, which beats any that allows.
    #[track_caller]
    pub fn deny(&self, operation: &str, resource: &str, name: &str) -> &User {
        self.create(&self.acl(operation, resource, name, DENY))
    }

    /// Removes what [`User::allow`] or [`User::deny`] added with the same arguments.
    #[track_caller]
    pub fn revoke(&self, operation: &str, resource: &str, name: &str) -> &User {
        for acl in [ALLOW, DENY].map(|permission| self.acl(operation, resource, name, permission)) {
            self.kafka.request(DELETE_ACLS, 1, &list_of_one(&acl));
            wait_until("the ACL to go", || !self.is_in_force(&acl));
        }
        self
    }

    /// Makes `pipeline` connect as this user.
    pub fn log_in(&self, pipeline: Pipeline) -> Pipeline {
        self.properties().into_iter().fold(pipeline, |pipeline, (name, value)| pipeline.property(name, value))
    }

    /// The flags that make a command connect as this user.
    pub fn flags(&self) -> Vec<String> {
        self.properties().into_iter().flat_map(|(name, value)| ["-X".into(), format!("{name}={value}")]).collect()
    }

    fn properties(&self) -> [(&str, &str); 5] {
        [
            ("bootstrap.servers", &self.sasl_server),
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.username", &self.name),
            ("sasl.password", PASSWORD),
        ]
    }

    /// An ACL as version 1 of all three requests has it. rdkafka has no calls for them.
    #[track_caller]
    fn acl(&self, operation: &str, resource: &str, name: &str, permission: u8) -> Vec<u8> {
        let prefix = name.strip_suffix('*').filter(|prefix| !prefix.is_empty());
        let (name, pattern) = prefix.map_or((name, LITERAL), |prefix| (prefix, PREFIXED));
        let principal = string(&format!("User:{}", self.name));
        let any_host = string("*");
        let (resource, operation) = (code(&RESOURCES, resource), code(&OPERATIONS, operation));
        [&[resource], &string(name)[..], &[pattern], &principal, &any_host, &[operation, permission]].concat()
    }

    #[track_caller]
    fn create(&self, acl: &[u8]) -> &User {
        self.kafka.request(CREATE_ACLS, 1, &list_of_one(acl));
        wait_until("the ACL to be in force", || self.is_in_force(acl));
        self
    }

    /// The broker hears of a change a moment after the controller has made it.
    fn is_in_force(&self, acl: &[u8]) -> bool {
        let answer = self.kafka.request(DESCRIBE_ACLS, 1, acl);
        answer.windows(self.name.len()).any(|window| window == self.name.as_bytes())
    }
}

#[track_caller]
fn code(names: &[&str], name: &str) -> u8 {
    let Some(index) = names.iter().position(|known| *known == name) else { panic!("{name} is not among {names:?}") };
    index as u8 + 2
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn list_of_one(item: &[u8]) -> Vec<u8> {
    [&1_i32.to_be_bytes(), item].concat()
}
