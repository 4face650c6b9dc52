//! Amazon MSK's IAM login. Its OAUTHBEARER token is a URL that AWS credentials have signed.
//!
//! Nothing here asks an instance's metadata service.

mod credentials;
mod profile;
mod signing;
mod source;
mod sts;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;

use self::source::{Keys, Role};
pub(super) use self::tokens::Tokens;
use crate::config::Properties;

/// What a cluster's properties and the environment say of the login.
#[derive(Clone, PartialEq)]
struct Login {
    region: String,
    sts_region: String,
    profile: Option<String>,
    keys: Option<Keys>,
    role: Option<Role>,
    variables: Variables,
}

/// The environment's variables that AWS's own tools read.
#[derive(Clone, PartialEq)]
struct Variables(BTreeMap<String, String>);

impl Login {
    fn new(properties: &Properties, variables: Variables) -> Result<Self, String> {
        let get = |name: &str| properties.get(&format!("sasl.aws.{name}")).map(String::from);
        let profile = get("profile");
        let region = get("region")
            .or_else(|| properties.servers().find_map(region_of))
            .or_else(|| variables.get("AWS_REGION").or(variables.get("AWS_DEFAULT_REGION")).map(String::from))
            .or_else(|| profile::region(profile.as_deref(), &variables))
            .ok_or(
                "the brokers' names do not give the AWS region: set `sasl.aws.region`, or the variable AWS_REGION",
            )?;
        let region = checked_region(&region)?;
        let keys = match (get("access.key.id"), get("secret.access.key")) {
            (Some(id), Some(secret)) => Some(Keys { id, secret, session_token: get("session.token") }),
            (None, None) => None,
            _ => return Err("`sasl.aws.access.key.id` and `sasl.aws.secret.access.key` go together".into()),
        };
        let role = get("role.arn").map(|arn| Role::new(arn, get("role.session.name"), get("role.external.id")));
        let sts_region = checked_region(&get("sts.region").unwrap_or_else(|| region.clone()))?;
        Ok(Self { region, sts_region, profile, keys, role, variables })
    }
}

impl Variables {
    fn of_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let all = std::env::vars_os().filter_map(text);
        Self(all.filter(|(name, _)| name.starts_with("AWS_") || name == "HOME").collect())
    }

    /// An empty variable counts as unset.
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}

/// The region in a broker's name, such as `b-1.shop.x1y2z3.c2.kafka.eu-west-1.amazonaws.com`.
fn region_of(server: &str) -> Option<String> {
    let server = server.to_lowercase();
    let labels: Vec<_> = server.split(['.', ':']).collect();
    labels.windows(3).find_map(|labels| match labels {
        [service, region, "amazonaws" | "api" | "on"] if service.starts_with("kafka") => Some((*region).into()),
        _ => None,
    })
}

/// A region becomes part of a host's name, so it may hold nothing else.
fn checked_region(region: &str) -> Result<String, String> {
    let region = region.to_lowercase();
    if region.len() <= 63 && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Ok(region);
    }
    Err(format!("{region:?} is not an AWS region: write one such as eu-west-1"))
}
