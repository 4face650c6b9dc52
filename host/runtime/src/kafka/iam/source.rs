//! Where the AWS credentials are to come from. Choosing that reads files, and makes no connection.

use std::path::PathBuf;

use reqwest::Url;

use super::{Login, Variables, profile};
use crate::model::http::is_loopback;

/// The addresses at which ECS and EKS serve a container's credentials.
const ECS_HOST: &str = "169.254.170.2";
const CONTAINER_HOSTS: [&str; 3] = [ECS_HOST, "169.254.170.23", "[fd00:ec2::23]"];

/// An instance's metadata service gives its role to anything on the machine, and Spout never asks it.
const INSTANCE_HOSTS: [&str; 4] =
    ["169.254.169.254", "[::ffff:a9fe:a9fe]", "[fd00:ec2::254]", "instance-data.ec2.internal"];

pub(super) const NO_INSTANCE_ROLE: &str = "Spout never asks for an EC2 instance's own role";

#[derive(Clone, PartialEq)]
pub(super) struct Keys {
    pub(super) id: String,
    pub(super) secret: String,
    pub(super) session_token: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Role {
    pub(super) arn: String,
    pub(super) session_name: String,
    pub(super) external_id: Option<String>,
}

pub(super) enum Source {
    Keys(Keys),
    /// A role that the token in this file may assume.
    WebIdentity(Role, PathBuf),
    Container(Url),
    /// A shell command that prints credentials.
    Process(String),
    /// A role that other credentials may assume.
    Role(Role, Box<Source>),
}

impl Role {
    pub(super) fn new(arn: String, session_name: Option<String>, external_id: Option<String>) -> Self {
        Self { arn, session_name: session_name.unwrap_or_else(|| "spout".into()), external_id }
    }
}

impl Source {
    pub(super) fn of(login: &Login) -> Result<Self, String> {
        let first = match (&login.keys, &login.profile) {
            (Some(keys), _) => Self::Keys(keys.clone()),
            (None, Some(name)) => profile::named(name, &login.variables)?,
            (None, None) => Self::in_environment(&login.variables)?,
        };
        Ok(match &login.role {
            Some(role) => Self::Role(role.clone(), first.into()),
            None => first,
        })
    }

    /// The first place that has credentials, in the order of AWS's Java library.
    fn in_environment(variables: &Variables) -> Result<Self, String> {
        for find in [Self::in_variables, Self::web_identity, profile::usual, Self::container] {
            if let Some(source) = find(variables)? {
                return Ok(source);
            }
        }
        Err(format!(
            "there are no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use a profile, web \
             identity or a container's endpoint ({NO_INSTANCE_ROLE})"
        ))
    }

    pub(super) fn in_variables(variables: &Variables) -> Result<Option<Self>, String> {
        let Some([id, secret]) = both(variables, ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])? else {
            return Ok(None);
        };
        Ok(Some(Self::Keys(Keys { id, secret, session_token: variables.get("AWS_SESSION_TOKEN").map(Into::into) })))
    }

    fn web_identity(variables: &Variables) -> Result<Option<Self>, String> {
        let Some([file, arn]) = both(variables, ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"])? else {
            return Ok(None);
        };
        let role = Role::new(arn, variables.get("AWS_ROLE_SESSION_NAME").map(Into::into), None);
        Ok(Some(Self::WebIdentity(role, file.into())))
    }

    pub(super) fn container(variables: &Variables) -> Result<Option<Self>, String> {
        const RELATIVE: &str = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
        const FULL: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
        let (name, url) = match (variables.get(RELATIVE), variables.get(FULL)) {
            (Some(path), _) => (RELATIVE, format!("http://{ECS_HOST}/{}", path.trim_start_matches('/'))),
            (None, Some(url)) => (FULL, url.into()),
            (None, None) => return Ok(None),
        };
        let url = endpoint(name, &url)?;
        let is_local = is_loopback(&url) || CONTAINER_HOSTS.contains(&url.host_str().unwrap_or_default());
        if is_local || url.scheme() == "https" {
            return Ok(Some(Self::Container(url)));
        }
        Err(format!("{name} must be an https URL, unless it is on loopback or at the address of ECS or EKS"))
    }
}

/// The URL in the variable `name`. No error repeats it, as its path may be a secret.
pub(super) fn endpoint(name: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| format!("{name} is not an http or https URL"))?;
    if INSTANCE_HOSTS.contains(&url.host_str().unwrap_or_default()) {
        return Err(format!("{name} names the metadata service, and {NO_INSTANCE_ROLE}"));
    }
    Ok(url)
}

/// Two variables, if the first is set. The second is then needed too.
fn both(variables: &Variables, [first, second]: [&str; 2]) -> Result<Option<[String; 2]>, String> {
    let Some(value) = variables.get(first) else { return Ok(None) };
    let other = variables.get(second).ok_or_else(|| format!("{first} is set, so {second} must be too"))?;
    Ok(Some([value.into(), other.into()]))
}
