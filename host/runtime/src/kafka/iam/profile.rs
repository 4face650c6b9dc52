//! The profiles in AWS's `config` and `credentials` files. No error repeats a value of theirs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Variables;
use super::source::{Keys, NO_INSTANCE_ROLE, Role, Source};
use crate::config::read_text;

/// How many profiles may each take their credentials from the next.
const MAX_CHAIN: usize = 8;

type Profile = BTreeMap<String, String>;

struct Profiles<'a> {
    by_name: BTreeMap<String, Profile>,
    variables: &'a Variables,
}

pub(super) fn named(name: &str, variables: &Variables) -> Result<Source, String> {
    Profiles::read(variables)?.required(name, 0)
}

/// The profile that AWS_PROFILE names, or else the default one if that has credentials.
pub(super) fn usual(variables: &Variables) -> Result<Option<Source>, String> {
    match variables.get("AWS_PROFILE") {
        Some(name) => named(name, variables).map(Some),
        None => Profiles::read(variables)?.source("default", 0),
    }
}

pub(super) fn region(name: Option<&str>, variables: &Variables) -> Option<String> {
    let name = name.or(variables.get("AWS_PROFILE")).unwrap_or("default");
    Profiles::read(variables).ok()?.by_name.remove(name)?.remove("region")
}

impl<'a> Profiles<'a> {
    fn read(variables: &'a Variables) -> Result<Self, String> {
        let mut profiles = Self { by_name: BTreeMap::new(), variables };
        for (variable, usual) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
            let home = |rest: &str| variables.get("HOME").map(|home| Path::new(home).join(rest));
            let path = match variables.get(variable) {
                Some(path) => path.strip_prefix("~/").map_or(Some(PathBuf::from(path)), home),
                None => home(&format!(".aws/{usual}")),
            };
            if let Some(path) = path.filter(|path| path.exists()) {
                profiles.add(&read_text(&path)?);
            }
        }
        Ok(profiles)
    }

    fn add(&mut self, text: &str) {
        let mut current = None;
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
            if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                let name = section.trim().strip_prefix("profile ").unwrap_or(section).trim();
                current = Some(self.by_name.entry(name.into()).or_default());
            } else if let (Some(profile), Some((name, value))) = (&mut current, line.split_once('=')) {
                let value = [" #", " ;"].iter().fold(value, |value, mark| value.split(mark).next().unwrap_or(value));
                profile.insert(name.trim().to_lowercase(), value.trim().into());
            }
        }
    }

    /// `depth` counts the profiles that have led to this one.
    fn required(&self, name: &str, depth: usize) -> Result<Source, String> {
        self.source(name, depth)?.ok_or_else(|| {
            let lack = if self.by_name.contains_key(name) { "has no credentials" } else { "does not exist" };
            format!("the AWS profile {name:?} {lack}: check ~/.aws/credentials and ~/.aws/config")
        })
    }

    fn source(&self, name: &str, depth: usize) -> Result<Option<Source>, String> {
        let Some(profile) = self.by_name.get(name) else { return Ok(None) };
        let get = |key: &str| profile.get(key).filter(|value| !value.is_empty()).cloned();
        let problem = |why: &str| format!("the AWS profile {name:?} {why}");
        let keys = get("aws_access_key_id").zip(get("aws_secret_access_key"));
        let keys = keys.map(|(id, secret)| Source::Keys(Keys { id, secret, session_token: get("aws_session_token") }));
        // As in AWS's own tools, a profile that another leads to gives its keys before its role.
        let Some(arn) = get("role_arn").filter(|_| depth == 0 || keys.is_none()) else {
            let source = keys.or_else(|| get("credential_process").map(Source::Process));
            if source.is_none() && get("sso_session").or(get("sso_start_url")).is_some() {
                return Err(problem(
                    "uses single sign-on: add another with `credential_process = aws configure export-credentials \
                     --format process --profile NAME`, and use that",
                ));
            }
            return Ok(source);
        };
        if depth == MAX_CHAIN {
            return Err(problem(&format!("is in a loop of `source_profile`, or a chain of over {MAX_CHAIN}")));
        }
        let role = Role::new(arn, get("role_session_name"), get("external_id"));
        if let Some(file) = get("web_identity_token_file") {
            return Ok(Some(Source::WebIdentity(role, file.into())));
        }
        let first = match (get("source_profile"), get("credential_source").map(|it| it.to_lowercase()).as_deref()) {
            (Some(other), _) => Some(self.required(&other, depth + 1)?),
            (None, Some("environment")) => Source::in_variables(self.variables)?,
            (None, Some("ecscontainer")) => Source::container(self.variables)?,
            (None, Some("ec2instancemetadata")) => {
                return Err(problem(&format!("starts from the instance's role, and {NO_INSTANCE_ROLE}")));
            }
            (None, _) => None,
        };
        let first = first.ok_or_else(|| problem("has no credentials to assume its role with: set `source_profile`"))?;
        Ok(Some(Source::Role(role, first.into())))
    }
}
