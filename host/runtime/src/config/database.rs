//! A PostgreSQL database and how to log in to it, from a URL as libpq reads one. No error quotes the URL.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::spelling;

const EXPECTED: &str = "expected a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE";
const DEFAULT_PORT: u16 = 5432;

const SSL_MODES: [(&str, (SslMode, CertificateCheck)); 6] = [
    ("disable", (SslMode::Disable, CertificateCheck::None)),
    ("allow", (SslMode::Prefer, CertificateCheck::None)),
    ("prefer", (SslMode::Prefer, CertificateCheck::None)),
    ("require", (SslMode::Require, CertificateCheck::None)),
    ("verify-ca", (SslMode::Require, CertificateCheck::Authority)),
    ("verify-full", (SslMode::Require, CertificateCheck::AuthorityAndHost)),
];

#[derive(Clone, PartialEq)]
pub(crate) struct Database {
    pub(crate) client: Config,
    pub(crate) check: CertificateCheck,
    /// A PEM file of the only authorities to trust. With none, they are the system's.
    pub(crate) ca: Option<PathBuf>,
    /// The PEM files of a client's certificate and of its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CertificateCheck {
    None,
    Authority,
    AuthorityAndHost,
}

impl Database {
    /// The URL's paths are relative to `folder`. `ca` stands for its `sslrootcert`.
    pub(super) fn parse(text: &str, folder: &Path, mut ca: Option<PathBuf>) -> Result<Self, String> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").ok_or(EXPECTED)?;
        if !["postgres", "postgresql", "jdbc:postgresql"].contains(&&*scheme.to_lowercase()) {
            return Err(EXPECTED.into());
        }
        let (login, rest) = split_login(rest);
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));

        // The client library lacks these parameters, or some of their values.
        let (mut mode, mut certificate, mut key, mut others) = (None, None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = percent_decode_str(value).decode_utf8_lossy();
            match name {
                "sslmode" => {
                    mode = Some(spelling::choose(&value, &SSL_MODES).map_err(|why| format!("`sslmode`: {why}"))?)
                }
                "sslrootcert" if value == "system" => mode = mode.or(Some(SSL_MODES[5].1)),
                "sslrootcert" => ca = ca.or(Some(folder.join(&*value))),
                "sslcert" => certificate = Some(folder.join(&*value)),
                "sslkey" => key = Some(folder.join(&*value)),
                _ => others.push(parameter),
            }
        }
        let (ssl_mode, check) = match (mode, &ca) {
            (Some((SslMode::Disable, _)), Some(_)) => return Err("`sslmode=disable` has no use for a `ca`".into()),
            (Some((_, CertificateCheck::None)), Some(_)) => (SslMode::Require, CertificateCheck::Authority),
            (Some(mode), _) => mode,
            (None, Some(_)) => (SslMode::Require, CertificateCheck::AuthorityAndHost),
            (None, None) => (SslMode::Prefer, CertificateCheck::None),
        };
        if certificate.is_some() != key.is_some() {
            return Err("`sslcert` and `sslkey` go together".into());
        }

        let rest = format!("postgres://{address}?{}", others.join("&")).replace('@', "%40");
        let mut client: Config = rest.parse().map_err(|error| not_understood(&error))?;
        client.ssl_mode(ssl_mode);
        if let Some(login) = login {
            let (user, password) = login.split_once(':').map_or((login, None), |(user, rest)| (user, Some(rest)));
            client.user(percent_decode_str(user).decode_utf8_lossy());
            password.map(|password| client.password(Vec::from_iter(percent_decode_str(password))));
        }
        if client.get_hosts().is_empty() || client.get_dbname().is_none() {
            return Err(format!("the host or the database is missing: {EXPECTED}"));
        }
        if client.get_ports().len() > 1 && client.get_ports().len() != client.get_hosts().len() {
            return Err("give one port, or one for each host".into());
        }
        Ok(Self { client, check, ca, identity: certificate.zip(key) })
    }

    /// Reads an entry of a tenant's `postgres` in the host file.
    pub(super) fn allowed(text: &str) -> Result<Self, String> {
        match Self::parse(text, "".as_ref(), None) {
            Ok(database) if database.client.get_password().is_none() && !text.contains(['?', '*']) => Ok(database),
            _ => {
                Err("expected postgres://HOST:PORT/DATABASE, or USER@ before the host, with no password or wildcard"
                    .into())
            }
        }
    }

    /// Whether every server that it may connect to is listed with its database, and with its user or none.
    pub(super) fn is_among(&self, allowed: &[Self]) -> bool {
        let is_listed = |server: &String| {
            allowed.iter().any(|it| {
                it.client.get_dbname() == self.client.get_dbname()
                    && it.client.get_user().is_none_or(|user| Some(user) == self.client.get_user())
                    && it.servers().contains(server)
            })
        };
        self.client.get_hostaddrs().is_empty() && self.servers().iter().all(is_listed)
    }

    fn servers(&self) -> Vec<String> {
        let ports = self.client.get_ports();
        let server = |(index, host): (usize, &Host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(name) if name.contains(':') => format!("[{}]:{port}", name.to_lowercase()),
                Host::Tcp(name) => format!("{}:{port}", name.to_lowercase()),
                Host::Unix(folder) => format!("{}/.s.PGSQL.{port}", folder.display()),
            }
        };
        self.client.get_hosts().iter().enumerate().map(server).collect()
    }
}

/// Splits off the user and password. A variable may have filled in a password with an `@`, a `/` or a `?`.
pub(super) fn split_login(text: &str) -> (Option<&str>, &str) {
    let before_query = text.split('?').next().unwrap_or(text);
    let at = before_query.rfind('@').or_else(|| text.rfind('@').filter(|_| !before_query.contains('/')));
    at.map_or((None, text), |at| (Some(&text[..at]), &text[at + 1..]))
}

fn not_understood(error: &tokio_postgres::Error) -> String {
    let cause = error.source().map_or(String::new(), |cause| format!(" ({cause})"));
    format!("{EXPECTED}{cause}; a password with odd characters is safest in the key `password`")
}

/// Its servers and its name, with no login.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/{}",
            self.servers().join(",").escape_debug(),
            self.client.get_dbname().unwrap_or_default().escape_debug()
        )
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Database, String> {
        Database::parse(text, "/etc".as_ref(), None)
    }

    #[test]
    fn a_password_may_hold_what_a_variable_fills_in() {
        for password in ["p@ss", "p/ss", "p?s=s", "p#s:s", "100%"] {
            let database = parse(&format!("postgres://me:{password}@DB/shop?application_name=a")).unwrap();
            assert_eq!(
                (database.client.get_password(), &*database.to_string()),
                (Some(password.as_bytes()), "db:5432/shop")
            );
        }
        let database = parse("jdbc:postgresql://a:1,[::1]/shop?user=me@a&password=p%26@ss").unwrap();
        assert_eq!(
            (database.client.get_password(), &*database.to_string()),
            (Some(&b"p&@ss"[..]), "a:1,[::1]:5432/shop")
        );
    }

    #[test]
    fn authorities_are_never_given_in_vain() {
        let tls = |query| parse(&format!("postgres://db/shop?{query}")).map(|it| (it.client.get_ssl_mode(), it.check));
        assert_eq!(tls(""), Ok((SslMode::Prefer, CertificateCheck::None)));
        assert_eq!(tls("sslmode=require&sslrootcert=ca.pem"), Ok((SslMode::Require, CertificateCheck::Authority)));
        for query in ["sslrootcert=ca.pem", "sslrootcert=system", "sslmode=verify-full"] {
            assert_eq!(tls(query), Ok((SslMode::Require, CertificateCheck::AuthorityAndHost)));
        }
        assert!(tls("sslmode=disable&sslrootcert=ca.pem").is_err() && tls("sslmode=verify").is_err());
    }

    #[test]
    fn no_parameter_leads_past_the_allowed_databases() {
        let allowed = ["postgres://a,b:1/shop", "postgres://acme@c/shop"].map(|text| Database::allowed(text).unwrap());
        let is_allowed = |rest: &str| parse(&format!("postgres://{rest}")).is_ok_and(|it| it.is_among(&allowed));
        for rest in ["me:pw@A:5432/shop", "me@b:1,a/shop?sslmode=require", "acme:pw@c/shop"] {
            assert!(is_allowed(rest), "{rest}");
        }
        let queries = ["host=d", "hostaddr=127.0.0.1", "port=1", "dbname=other", "host=%2Ftmp"]
            .map(|it| format!("me@a/shop?{it}"));
        for rest in ["me@b/shop", "me@a/other", "me@a,d/shop", "me@c/shop", "c/shop?user=me", "a@d/shop"]
            .into_iter()
            .chain(queries.iter().map(|it| &**it))
        {
            assert!(!is_allowed(rest), "{rest}");
        }
    }
}
