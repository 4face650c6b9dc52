//! The tokens and secrets of a host file.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::Deserialize;

use super::Loader;
use crate::config::file::TextOr;
use crate::config::values::{Typed, or, words};
use crate::config::{Host, NamedToken, Role, Secret, Secrets, Token, secrets, text};

/// A shorter token could be guessed.
const GOOD_TOKEN_BYTES: usize = 16;
/// Each request is compared with every token.
const MAX_TOKENS: usize = 100;
const MAX_SECRETS: usize = 1000;
/// The name of the token that a tenant's key `token` gives.
const PLAIN_TOKEN: &str = "token";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the keys `token` and `role`")]
pub(super) struct TokenKeys {
    token: Option<String>,
    role: Option<Typed<Role>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the key `file`")]
pub(super) struct SecretKeys {
    file: Option<PathBuf>,
}

words!(Role { "viewer" => Role::Viewer, "operator" => Role::Operator, "deployer" => Role::Deployer });

impl Loader<'_> {
    pub(super) fn token(&mut self, key: &str, text: &str) -> anyhow::Result<Token> {
        if text.trim().len() < GOOD_TOKEN_BYTES {
            self.warn(key, "so short a token could be guessed; `openssl rand -hex 32` makes a good one");
        }
        Token::new(text).map_err(|why| self.document.error(key, why))
    }

    /// All of a tenant's tokens: the one of its key `token`, and then those of `tokens`.
    pub(super) fn tokens(
        &mut self,
        tenant: &str,
        plain: Option<Token>,
        named: &BTreeMap<String, TextOr<TokenKeys>>,
    ) -> anyhow::Result<Vec<NamedToken>> {
        if named.len() > MAX_TOKENS {
            let message = format!("a tenant may have {MAX_TOKENS} named tokens at most");
            return Err(self.document.error(&format!("tenant.{tenant}.tokens"), message));
        }
        let plain = plain.map(|token| NamedToken { name: PLAIN_TOKEN.into(), token, role: Role::Deployer });
        let mut tokens = Vec::from_iter(plain);
        for (name, given) in named {
            let key = format!("tenant.{tenant}.tokens.{name}");
            self.check_short_name(&key, "a token", name)?;
            if [NamedToken::ADMIN, PLAIN_TOKEN, "role"].iter().any(|taken| name.eq_ignore_ascii_case(taken)) {
                let message = "no token may be called `admin`, `token` or `role`: name it after whoever uses it, \
                               as in tokens.support = { token = \"...\", role = \"viewer\" }";
                return Err(self.document.error(&key, message));
            }
            let (text, role) = match given {
                TextOr::Text(text) => (text, None),
                TextOr::Table(keys) => (self.required(&format!("{key}.token"), keys.token.as_ref())?, keys.role),
            };
            let token = self.token(&key, text)?;
            tokens.push(NamedToken { name: name.clone(), token, role: or(role, Role::Deployer) });
        }
        Ok(tokens)
    }

    /// Refuses a token that would stand for two callers.
    pub(super) fn check_tokens_differ(&self, host: &Host) -> anyhow::Result<()> {
        let mut owners: HashMap<_, _> =
            host.admin_token.iter().map(|it| (it, "the admin's token".to_owned())).collect();
        for (tenant, rules) in &host.tenants {
            for NamedToken { name, token, .. } in &rules.tokens {
                let (key, owner) = match name.as_str() {
                    PLAIN_TOKEN => (format!("tenant.{tenant}.token"), format!("tenant {tenant}'s token")),
                    _ => (format!("tenant.{tenant}.tokens.{name}"), format!("tenant {tenant}'s token `{name}`")),
                };
                if let Some(other) = owners.insert(token, owner) {
                    return Err(self.document.error(&key, format!("this is {other} too; give each its own")));
                }
            }
        }
        Ok(())
    }

    pub(super) fn secrets(
        &self,
        tenant: &str,
        given: &BTreeMap<String, TextOr<SecretKeys>>,
    ) -> anyhow::Result<Secrets> {
        let key = format!("tenant.{tenant}.secrets");
        if given.len() > MAX_SECRETS {
            return Err(self.document.error(&key, format!("a tenant may have {MAX_SECRETS} secrets at most")));
        }
        given
            .iter()
            .map(|(name, given)| Ok((name.clone(), self.secret(&format!("{key}.{name}"), name, given)?)))
            .collect()
    }

    fn secret(&self, key: &str, name: &str, given: &TextOr<SecretKeys>) -> anyhow::Result<Secret> {
        let value = match given {
            TextOr::Text(value) => Ok(value.clone()),
            TextOr::Table(SecretKeys { file }) => {
                let key = format!("{key}.file");
                text::read(&self.path(&key, self.required(&key, file.as_ref())?)?)
            }
        };
        secrets::check_name(name).and_then(|()| Secret::new(&value?)).map_err(|why| self.document.error(key, why))
    }

    /// Checks a name that the host file gives to `what`.
    pub(super) fn check_short_name(&self, key: &str, what: &str, name: &str) -> anyhow::Result<()> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_legal) {
            return Err(self.document.error(key, format!("{what}'s name is 1 to 64 letters, digits, `_` and `-`")));
        }
        Ok(())
    }
}
