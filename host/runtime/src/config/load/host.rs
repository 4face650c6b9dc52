//! From a host file to a [`Host`].

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::Deserialize;
use toml::{Table, Value};

use super::access::{SecretKeys, TokenKeys};
use super::fleet::FleetKeys;
use super::{Loader, Origin};
use crate::Invalid;
use crate::config::document::Document;
use crate::config::spelling::quote;
use crate::config::values::{self, Count, FromValue, Size, Typed, or};
use crate::config::{
    Database, Host, OciRules, Properties, SchemaRegistry, TenantRules, Tls, TopicFilter, Transport, file,
    listen_address, pattern, text, url_template,
};
use crate::transform::TopicPattern;

const DEFAULT_LISTEN: ([u8; 4], u16) = ([127, 0, 0, 1], 7070);
const DEFAULT_CPU: f64 = 1.0;
const DEFAULT_MEMORY: usize = 512 << 20;
const DEFAULT_MAX_PIPELINES: u32 = 100;
const DEFAULT_DISK: u64 = 4 << 30;
const DEFAULT_MAX_CREATED_TOPICS: u32 = 1000;
const MAX_TENANTS: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct HostKeys {
    listen: Option<Typed<SocketAddr>>,
    state: Option<PathBuf>,
    admin_token: Option<String>,
    tls: Option<TlsKeys>,
    transport: Option<Typed<Transport>>,
    kafka_config: Option<PathBuf>,
    kafka: Table,
    schema_registry: Option<file::Registry>,
    fleet: Option<FleetKeys>,
    tenant: BTreeMap<String, TenantKeys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the keys `certificate` and `key`")]
struct TlsKeys {
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table for each tenant, such as [tenant.acme]")]
struct TenantKeys {
    token: Option<String>,
    tokens: BTreeMap<String, file::TextOr<TokenKeys>>,
    secrets: BTreeMap<String, file::TextOr<SecretKeys>>,
    read: Vec<String>,
    write: Vec<String>,
    http: Vec<String>,
    postgres: Vec<String>,
    oci: Vec<String>,
    oci_redirects: Vec<String>,
    docker_config: Option<PathBuf>,
    cpu: Option<Typed<Cores>>,
    memory: Option<Typed<Size>>,
    kafka_config: Option<PathBuf>,
    kafka: Table,
    schema_registry: Option<file::Registry>,
    pipelines: Option<PathBuf>,
    limits: file::Limits,
    max_pipelines: Option<Typed<Count<10_000>>>,
    disk: Option<Typed<Size>>,
    max_created_topics: Option<Typed<Count<1_000_000>>>,
    descriptors: Option<Typed<Count<1_000_000_000>>>,
}

impl Host {
    /// Reads a host file. The only files that this opens are those of `kafka_config`, secrets, and a registry's certificates.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = text::read(path).map_err(Invalid)?;
        let origin = Origin::file(path);
        let (document, file) = Document::parse(&origin.label, &text, origin.variables)?;
        Loader::new(document, &origin).host(&file)
    }
}

impl Loader<'_> {
    fn host(mut self, file: &HostKeys) -> anyhow::Result<Host> {
        if !(1..=MAX_TENANTS).contains(&file.tenant.len()) {
            let message = format!("a server has 1 to {MAX_TENANTS} tenants, each in a table such as [tenant.acme]");
            return Err(self.document.error("tenant", message));
        }
        let mut kafka = self.shared_properties("", file.kafka_config.as_deref(), &file.kafka, Properties::new())?;
        kafka.merge(&self.registry_table("schema_registry", file.schema_registry.as_ref())?);
        let mut host = Host {
            listen: or(file.listen, DEFAULT_LISTEN.into()),
            state: self.path("state", file.state.as_deref().unwrap_or("state".as_ref()))?,
            admin_token: file.admin_token.as_ref().map(|text| self.token("admin_token", text)).transpose()?,
            tls: file.tls.as_ref().map(|tls| self.tls(tls)).transpose()?,
            fleet: None,
            tenants: BTreeMap::new(),
            warnings: kafka.warnings().to_vec(),
        };
        let transport = Transport::chosen(file.transport.map(|Typed(given)| given))?;
        host.fleet = file.fleet.as_ref().map(|fleet| self.fleet(fleet, &kafka, transport)).transpose()?;
        for (name, tenant) in &file.tenant {
            let mut tenant = self.tenant(name, tenant, (&kafka, transport), file.schema_registry.is_some())?;
            host.fleet.iter().try_for_each(|fleet| fleet.keep_out(&mut tenant))?;
            self.check_apart(&tenant, &host)?;
            host.warnings.extend(tenant.kafka.warnings().iter().skip(kafka.warnings().len()).cloned());
            host.tenants.insert(name.clone(), tenant);
        }
        self.check_tokens_differ(&host)?;
        if host.tls.is_none() && !host.listen.ip().is_loopback() {
            self.warn("listen", "tokens and pipelines cross the network in the clear; add a [tls] table");
        }
        host.warnings.append(&mut self.warnings);
        Ok(host)
    }

    fn tls(&self, tls: &TlsKeys) -> anyhow::Result<Tls> {
        let path = |key, path: &Option<PathBuf>| self.path(key, self.required(key, path.as_ref())?);
        Ok(Tls { certificate: path("tls.certificate", &tls.certificate)?, key: path("tls.key", &tls.key)? })
    }

    fn tenant(
        &mut self,
        name: &str,
        tenant: &TenantKeys,
        (shared, transport): (&Properties, Transport),
        shares_registry: bool,
    ) -> anyhow::Result<TenantRules> {
        let key = |rest: &str| format!("tenant.{name}.{rest}");
        self.check_short_name(&format!("tenant.{name}"), "a tenant", name)?;
        let mut kafka =
            self.shared_properties(&key(""), tenant.kafka_config.as_deref(), &tenant.kafka, shared.clone())?;
        kafka.merge(&self.registry_table(&key("schema_registry"), tenant.schema_registry.as_ref())?);
        kafka.check().map_err(|why| self.document.error(&key("kafka"), why.trim_end_matches(", or pass -b")))?;
        if tenant.read.is_empty() {
            self.warn(&key("read"), "this tenant may read no topic; list patterns, as in read = ['acme\\..*']");
        }
        let own_table = tenant.schema_registry.as_ref().map(|_| key("schema_registry"));
        let table = own_table.or(shares_registry.then(|| "schema_registry".into()));
        let schema_registry = self.tenants_registry(&key("kafka"), table.as_deref(), &kafka)?;
        let token = tenant.token.as_ref().map(|text| self.token(&key("token"), text)).transpose()?;
        let tokens = self.tokens(name, token.clone(), &tenant.tokens)?;
        let prefix = |url: &String| url_prefix(url).map_err(|why| self.document.error(&key("http"), why));
        let database = |url: &String| Database::allowed(url).map_err(|why| self.document.error(&key("postgres"), why));
        Ok(TenantRules {
            name: name.into(),
            read: self.allowed_topics(&key("read"), &tenant.read)?,
            write: self.allowed_topics(&key("write"), &tenant.write)?,
            http: tenant.http.iter().map(prefix).collect::<anyhow::Result<_>>()?,
            postgres: tenant.postgres.iter().map(database).collect::<anyhow::Result<_>>()?,
            oci: self.oci(&key(""), tenant)?,
            cpu: or(tenant.cpu, Cores(DEFAULT_CPU)).0,
            memory: or(tenant.memory, Size(DEFAULT_MEMORY)).0,
            pipelines: tenant.pipelines.as_ref().map(|folder| self.path(&key("pipelines"), folder)).transpose()?,
            limits: self.limits(&format!("tenant.{name}"), &tenant.limits)?,
            max_pipelines: or(tenant.max_pipelines, Count(DEFAULT_MAX_PIPELINES)).0 as usize,
            disk: tenant.disk.map_or(DEFAULT_DISK, |size| size.0.0 as u64),
            max_created_topics: or(tenant.max_created_topics, Count(DEFAULT_MAX_CREATED_TOPICS)).0 as usize,
            descriptors: tenant.descriptors.map(|count| count.0.0 as usize),
            transport,
            token,
            tokens,
            secrets: self.secrets(name, &tenant.secrets)?,
            kafka,
            schema_registry,
        })
    }

    fn oci(&self, parent: &str, tenant: &TenantKeys) -> anyhow::Result<OciRules> {
        let list = |name: &str, entries: &[String], read: fn(&str) -> Result<String, String>| {
            let entries = entries.iter().map(|entry| read(entry)).collect::<Result<Vec<_>, _>>();
            entries.map_err(|why| self.document.error(&format!("{parent}{name}"), why))
        };
        let key = format!("{parent}docker_config");
        let docker_config = tenant.docker_config.as_ref().map(|folder| self.path(&key, folder)).transpose()?;
        if docker_config.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return Err(self.document.error(&key, "there is no such folder: name the one that holds config.json"));
        }
        Ok(OciRules {
            prefixes: list("oci", &tenant.oci, OciRules::prefix)?,
            redirects: list("oci_redirects", &tenant.oci_redirects, OciRules::redirect)?,
            docker_config,
        })
    }

    /// `table` is the key of the nearest `[schema_registry]`. Without one, properties that cannot work draw a warning
    /// at `key` and no more, as they may have been written for another program.
    fn tenants_registry(
        &mut self,
        key: &str,
        table: Option<&str>,
        kafka: &Properties,
    ) -> anyhow::Result<Option<SchemaRegistry>> {
        match (kafka.registry.registry(kafka), table) {
            (Ok(registry), None) => Ok(registry),
            (Ok(registry), Some(table)) => self.required(&format!("{table}.url"), registry).map(Some),
            (Err(problem), Some(_)) => Err(self.locate(problem)),
            (Err(problem), None) => {
                self.warn(key, &format!("this tenant gets no schema registry: {}", problem.message));
                Ok(None)
            }
        }
    }

    /// Properties that many pipelines will share, over `base`.
    pub(super) fn shared_properties(
        &self,
        parent: &str,
        config: Option<&Path>,
        table: &Table,
        mut base: Properties,
    ) -> anyhow::Result<Properties> {
        base.merge(&self.read_properties(parent, config, table)?);
        match ["group.id", "transactional.id"].into_iter().find(|name| base.get(name).is_some()) {
            Some(name) => Err(self
                .document
                .error(&format!("{parent}kafka.{name}"), format!("each pipeline has its own `{name}`: take it out"))),
            None => Ok(base),
        }
    }

    fn allowed_topics(&self, key: &str, patterns: &[String]) -> anyhow::Result<TopicFilter> {
        let mut choices = Vec::new();
        for (index, pattern) in patterns.iter().map(|pattern| pattern.trim()).enumerate() {
            pattern::compile(pattern).map_err(|why| self.document.error(&format!("{key}[{index}]"), why))?;
            choices.push(format!("(?:{pattern})"));
        }
        // With no choices it matches only the empty name, which no topic has.
        TopicFilter::new(&TopicPattern { include: choices.join("|"), exclude: None })
            .map_err(|why| self.document.error(key, why))
    }

    /// Refuses what would let `tenant` read what is another's or the server's.
    fn check_apart(&self, tenant: &TenantRules, host: &Host) -> anyhow::Result<()> {
        let refuse = |key, why: String| Err(self.document.error(&format!("tenant.{}.{key}", tenant.name), why));
        let folder = tenant.pipelines.as_deref().map(resolved);
        let holds = |path: &Path| folder.as_ref().is_some_and(|folder| resolved(path).starts_with(folder));
        let overlaps =
            |path: &Path| holds(path) || folder.as_ref().is_some_and(|folder| folder.starts_with(resolved(path)));
        if holds(&self.origin.folder) || overlaps(&host.state) {
            return refuse("pipelines", "a tenant can read its whole folder: keep the host file and state out".into());
        }
        for other in host.tenants.values() {
            if other.pipelines.as_deref().is_some_and(overlaps) {
                return refuse("pipelines", format!("this overlaps tenant {}'s folder; give each its own", other.name));
            }
        }
        Ok(())
    }
}

/// `path` without links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.into(),
    })
}

fn url_prefix(text: &str) -> Result<Url, String> {
    let url = url_template::url(text)?;
    if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() || text.contains('*') {
        return Err("a prefix is a scheme, a host, a port and a path, with no query, login or wildcard".into());
    }
    Ok(url)
}

impl FromValue for SocketAddr {
    fn from_value(value: &Value) -> Result<Self, String> {
        listen_address(&values::scalar(value)?).map_err(|why| why.0)
    }
}

#[derive(Clone, Copy)]
struct Cores(f64);

impl FromValue for Cores {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = values::scalar(value)?;
        let cores = text.parse().ok().filter(|cores| (0.01..=1024.0).contains(cores));
        cores.map(Self).ok_or_else(|| format!("expected cores, from 0.01 to 1024, such as 0.5, not {}", quote(&text)))
    }
}
