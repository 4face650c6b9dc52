//! The login that the registry's settings give. No error here repeats a value.

use reqwest::Url;

use super::{Problem, Properties, RegistrySettings, Setting};
use crate::config::{RegistryLogin, spelling};

const BASIC_SOURCE: &str = "basic.auth.credentials.source";
const BEARER_SOURCE: &str = "bearer.auth.credentials.source";
const INHERITED_OAUTH: &str = "SASL_OAUTHBEARER_INHERIT";

/// Confluent Cloud's headers, each with its setting and the SASL extension that it is inherited from.
const HEADERS: [(&str, &str, &str); 2] = [
    ("target-sr-cluster", "bearer.auth.logical.cluster", "logicalCluster"),
    ("Confluent-Identity-Pool-Id", "bearer.auth.identity.pool.id", "identityPoolId"),
];

/// A login, and the setting that asks for it.
type Asked<'a> = Option<(RegistryLogin, &'a Setting)>;

impl RegistrySettings {
    /// `in_url` is used only if no setting gives a login.
    pub(super) fn login(&self, in_url: RegistryLogin, kafka: &Properties) -> Result<RegistryLogin, Problem> {
        match (self.basic(&in_url, kafka)?, self.bearer(kafka)?) {
            (Some((_, basic)), Some((_, bearer))) => {
                Err(bearer.problem(format!("{} gives a basic login too: keep one of them", basic.label())))
            }
            (basic, bearer) => Ok(basic.or(bearer).map_or(in_url, |(login, _)| login)),
        }
    }

    fn basic(&self, in_url: &RegistryLogin, kafka: &Properties) -> Result<Asked<'_>, Problem> {
        let user = self.get("user")?;
        match self.source(BASIC_SOURCE, &["URL", "USER_INFO", "SASL_INHERIT"])? {
            Some(("URL", _)) if *in_url != RegistryLogin::None => return Ok(None),
            Some(("USER_INFO", source)) if user.is_none() => {
                return Err(source.problem("USER_INFO needs `basic.auth.user.info`, as USER:PASSWORD"));
            }
            Some(("SASL_INHERIT", source)) => {
                let missing = "SASL_INHERIT needs `sasl.username` and `sasl.password`, or `sasl.jaas.config`";
                let login = kafka.get("sasl.username").zip(kafka.get("sasl.password"));
                let (user, password) = login.ok_or_else(|| source.problem(missing))?;
                return Ok(Some((RegistryLogin::Basic { user: user.into(), password: password.into() }, source)));
            }
            _ => {}
        }
        match (user, self.get("password")?) {
            (None, None) => Ok(None),
            (Some(user), _) if user.value.contains(':') => {
                Err(user.problem("a user's name has no colon: give what follows it in `password`"))
            }
            (Some(user), Some(password)) => {
                Ok(Some((RegistryLogin::Basic { user: user.value.clone(), password: password.value.clone() }, user)))
            }
            (Some(half), None) | (None, Some(half)) => {
                Err(half.problem(half.companion("give both `user` and `password`", "write it as USER:PASSWORD")))
            }
        }
    }

    fn bearer(&self, kafka: &Properties) -> Result<Asked<'_>, Problem> {
        match (self.bearer_source()?, self.get("bearer.auth.token")?) {
            (Some(("OAUTHBEARER", source)), _) => Ok(Some((self.oauth(source, &Properties::new())?, source))),
            (Some((INHERITED_OAUTH, source)), _) => Ok(Some((self.oauth(source, kafka)?, source))),
            (_, Some(token)) => {
                let text = token.value.strip_prefix("Bearer ").unwrap_or(&token.value).trim();
                Ok(Some((RegistryLogin::Bearer(header_text(text).map_err(|why| token.problem(why))?), token)))
            }
            // STATIC_TOKEN is Java's default, which a file may spell out and not use.
            (_, None) => match self.get("bearer.auth.client.id")? {
                Some(client) => Err(client.problem(format!("this is used only with `{BEARER_SOURCE}=OAUTHBEARER`"))),
                None => Ok(None),
            },
        }
    }

    /// What the registry's own settings leave out comes from `inherited`.
    fn oauth(&self, source: &Setting, inherited: &Properties) -> Result<RegistryLogin, Problem> {
        let optional = |name: &str, sasl: &str| {
            let own = self.value(&format!("bearer.auth.{name}"))?;
            Ok::<_, Problem>(own.or(inherited.get(&format!("sasl.oauthbearer.{sasl}"))).map(String::from))
        };
        let required = |name: &str, sasl: &str| {
            optional(name, sasl)?.ok_or_else(|| source.problem(format!("this needs `bearer.auth.{name}`")))
        };
        let endpoint = required("issuer.endpoint.url", "token.endpoint.url")?;
        if !Url::parse(&endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(
                source.problem("`bearer.auth.issuer.endpoint.url` must be the https:// address that issues tokens")
            );
        }
        Ok(RegistryLogin::OAuth {
            endpoint,
            client_id: required("client.id", "client.id")?,
            client_secret: required("client.secret", "client.secret")?,
            scope: optional("scope", "scope")?,
        })
    }

    pub(super) fn headers(&self, kafka: &Properties) -> Result<Vec<(String, String)>, Problem> {
        let inheriting = self.bearer_source()?.filter(|(word, _)| *word == INHERITED_OAUTH);
        let mut headers = Vec::new();
        for (header, name, extension) in HEADERS {
            let own = self.get(name)?.map(|setting| (setting.value.as_str(), setting));
            let inherited = inheriting.and_then(|(_, source)| Some((sasl_extension(kafka, extension)?, source)));
            if let Some((value, setting)) = own.or(inherited) {
                headers.push((header.into(), header_text(value).map_err(|why| setting.problem(why))?));
            }
        }
        Ok(headers)
    }

    fn bearer_source(&self) -> Result<Option<(&'static str, &Setting)>, Problem> {
        self.source(BEARER_SOURCE, &["STATIC_TOKEN", "OAUTHBEARER", INHERITED_OAUTH])
    }

    /// Which of `words` the setting `name` is.
    fn source(&self, name: &str, words: &[&'static str]) -> Result<Option<(&'static str, &Setting)>, Problem> {
        let Some(setting) = self.get(name)? else { return Ok(None) };
        let given = setting.value.to_uppercase().replace('-', "_");
        match words.iter().find(|word| **word == given) {
            Some(word) => Ok(Some((word, setting))),
            None => Err(setting.problem(format!("this source is not built in; {}", spelling::suggest(&given, words)))),
        }
    }
}

fn sasl_extension<'a>(kafka: &'a Properties, wanted: &str) -> Option<&'a str> {
    let mut extensions = kafka.get("sasl.oauthbearer.extensions")?.split(',').filter_map(|pair| pair.split_once('='));
    extensions.find(|(name, _)| name.trim() == wanted).map(|(_, value)| value.trim())
}

fn header_text(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic());
    is_plain.then(|| text.into()).ok_or("this goes in a header, so it is ASCII with no space or line break")
}
