//! Whether the properties of one cluster name a broker, and a login that can work.

use super::{IAM_MECHANISM, Properties, java};

impl Properties {
    /// Refuses properties that are missing, or that cannot work together.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.get("bootstrap.servers").is_none() {
            return Err("no broker is named: set `bootstrap.servers`, such as \"localhost:9092\", or pass -b".into());
        }
        if self.get("sasl.mechanism") == Some(IAM_MECHANISM) && !self.uses_sasl() {
            return Err(format!("{IAM_MECHANISM} needs `security.protocol=SASL_SSL`"));
        }
        if !self.uses_sasl() || self.uses_iam() {
            return Ok(());
        }
        match self.get("sasl.mechanism") {
            None => {
                Err("set `sasl.mechanism` to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM".into())
            }
            Some("GSSAPI") => Err(format!("`sasl.mechanism` is GSSAPI, and {}", java::NO_KERBEROS)),
            Some("OAUTHBEARER") => self.check_token_source(),
            Some(_) if self.get("sasl.username").is_some() && self.get("sasl.password").is_some() => Ok(()),
            Some(mechanism) => {
                Err(format!("{mechanism} needs `sasl.username` and `sasl.password`, or `sasl.jaas.config`"))
            }
        }
    }

    /// A client with nowhere to get a token would wait for one for ever.
    fn check_token_source(&self) -> Result<(), String> {
        let is_unsigned = self.get("enable.sasl.oauthbearer.unsecure.jwt") == Some("true");
        match (self.get("sasl.oauthbearer.method"), self.get("sasl.oauthbearer.token.endpoint.url")) {
            // librdkafka checks the rest.
            (Some("oidc"), _) | (None, Some(_)) => Ok(()),
            _ if is_unsigned && self.get("sasl.oauthbearer.config").is_some() => Ok(()),
            _ if is_unsigned => Err("an unsigned token needs `sasl.oauthbearer.config`, as in `principal=me`".into()),
            (Some(_), Some(_)) => Err("the token endpoint is used only with `sasl.oauthbearer.method=oidc`".into()),
            (_, None) => Err("OAUTHBEARER needs `sasl.oauthbearer.token.endpoint.url`, to get its tokens from".into()),
        }
    }
}
