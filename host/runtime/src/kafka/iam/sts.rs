//! Assuming a role through AWS's Security Token Service.

use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Url};

use super::credentials::{Credentials, client_for, send};
use super::source::{self, Keys, Role};
use super::{Login, signing};
use crate::model::escape_invisible;

pub(super) async fn assume(role: &Role, keys: &Keys, login: &Login) -> Result<Credentials, String> {
    let url = endpoint(login)?;
    let mut query = parameters("AssumeRole", role);
    query.extend(role.external_id.as_deref().map(|id| ("ExternalId", id)));
    let request = signing::Request { url: &url, query: &query, service: "sts", region: &login.sts_region };
    ask(client_for(&url)?.get(request.sign(keys, Timestamp::now())?), &url, role).await
}

pub(super) async fn assume_with_token(role: &Role, token: &str, login: &Login) -> Result<Credentials, String> {
    let url = endpoint(login)?;
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters("AssumeRoleWithWebIdentity", role))
        .append_pair("WebIdentityToken", token)
        .finish();
    let request = client_for(&url)?.post(url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    ask(request.body(form), &url, role).await
}

fn parameters<'a>(action: &'a str, role: &'a Role) -> Vec<(&'a str, &'a str)> {
    vec![("Action", action), ("Version", "2011-06-15"), ("RoleArn", &role.arn), ("RoleSessionName", &role.session_name)]
}

pub(super) fn endpoint(Login { sts_region: region, variables, .. }: &Login) -> Result<Url, String> {
    let given = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"].into_iter().find_map(|it| Some((it, variables.get(it)?)));
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    let usual = format!("https://sts.{region}.amazonaws.com{country}/");
    let (name, url) = given.unwrap_or(("the address of STS", &usual));
    source::endpoint(name, url)
}

async fn ask(request: RequestBuilder, url: &Url, role: &Role) -> Result<Credentials, String> {
    let (status, body) = send(request, url).await?;
    let body = String::from_utf8_lossy(&body);
    let arn = escape_invisible(&role.arn);
    if status.is_success() {
        return credentials(&body).ok_or_else(|| format!("STS gave no keys for the role {arn}"));
    }
    // STS's message is left out, as it can quote the request with its token.
    let code = element(&body, "Code").filter(|code| code.len() < 100).map_or(status.to_string(), escape_invisible);
    Err(format!("STS answered {code} for the role {arn}: check who may assume it"))
}

fn credentials(xml: &str) -> Option<Credentials> {
    let text = |name| element(xml, name).map(String::from);
    let keys = Keys { id: text("AccessKeyId")?, secret: text("SecretAccessKey")?, session_token: text("SessionToken") };
    Some(Credentials { keys, expiry: Some(text("Expiration")?.parse().ok()?) })
}

/// The text of the first element with this name. Those that are read hold nothing that XML would escape.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim())
}
