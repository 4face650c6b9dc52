//! Finds the values of a pipeline's text that may hold credentials, and whom each is given to.

use std::borrow::Cow;
use std::ops::Range;

use sha2::{Digest, Sha256};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::names::{is_credential_name, is_plain_header};
use super::parts::{self, Extent, Part};
use crate::config::secrets::{self, MASK};
use crate::config::{Database, PluginSpec, rewrite, shape, text};

/// A pipeline's text, with its credentials.
pub(super) struct Survey<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) holders: Vec<Holder>,
}

/// A sink, a stage, or one of the file's other tables.
pub(super) struct Holder {
    /// Its key at the top of the file, such as `sink`.
    pub(super) list: String,
    /// Who gets its credentials: a site, a database and its user, or a stage.
    pub(super) recipient: String,
    /// Its masked `url`, if it has one.
    pub(super) url: Option<String>,
    /// The same for two holders that differ only in their credentials and their layout.
    pub(super) likeness: [u8; 32],
    pub(super) credentials: Vec<Credential>,
}

/// A value that has at least one credential written out.
pub(super) struct Credential {
    /// Its path within its holder, such as `.headers.Authorization`.
    pub(super) key: String,
    /// Where the value stands in the text, with its quotes.
    pub(super) span: Range<usize>,
    pub(super) value: String,
    pub(super) parts: Vec<Part>,
    /// A setting that is only a mask may stand for a URL that was masked whole, or may be meant as it is.
    pub(super) may_be_text: bool,
}

/// Reads one holder.
struct Reader<'a> {
    text: &'a str,
    /// A built-in plugin's `key` names a field, unless the plugin is jq.
    has_key_field: bool,
    url: Option<String>,
    likeness: Sha256,
    credentials: Vec<Credential>,
}

/// What the keys above a value say of it.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    /// The keys are Spout's own, and none is a credential so far.
    Known,
    /// The keys are a plugin's or a library's, so only their names tell.
    Settings,
    Headers,
    Url,
    Credential,
    Plain,
}

/// Longer paths are refused by the loader, and would multiply the text's size here.
const MAX_KEY_BYTES: usize = 1024;

impl<'a> Survey<'a> {
    /// There is none for a text that is not TOML, or that is past the limits of a pipeline.
    pub(super) fn of(text: &'a str) -> Option<Self> {
        let as_written = holders(text).map(|holders| Self { text: text.into(), holders });
        as_written.or_else(|| {
            let text = text::decode(text.as_bytes()).ok()?;
            Some(Self { holders: holders(&text)?, text: text.into() })
        })
    }
}

impl Credential {
    pub(super) fn masked(&self) -> String {
        rewrite::replace_spans(&self.value, self.parts.iter().map(|part| (part.range.clone(), MASK.into())).collect())
    }
}

fn holders(text: &str) -> Option<Vec<Holder>> {
    shape::check(text).ok()?;
    let root = DeTable::parse(text).ok()?;
    let mut holders = Vec::new();
    for (list, value) in root.get_ref().iter() {
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items);
        for item in items {
            holders.push(holder(text, list.get_ref(), item)?);
        }
    }
    Some(holders)
}

fn holder(text: &str, list: &str, value: &Spanned<DeValue<'_>>) -> Option<Holder> {
    let table = value.get_ref();
    let string = |path: &[&str]| path.iter().try_fold(table, |table, key| Some(table.get(*key)?.get_ref()))?.as_str();
    let plugin = string(&["plugin"]).and_then(|path| PluginSpec::named(path.as_ref()).ok());
    let has_key_field = plugin.as_ref().and_then(PluginSpec::builtin).is_some_and(|name| name != "jq");
    let mut reader = Reader { text, has_key_field, url: None, likeness: Sha256::new(), credentials: Vec::new() };
    let context = reader.context(Context::Known, list);
    reader.read(&mut String::new(), value, context).filter(|()| list.len() <= MAX_KEY_BYTES)?;

    let url = string(&["url"]).or(string(&["lookup", "url"])).or(string(&["settings", "lookup.url"]));
    let stage = string(&["name"]).or(string(&["provider", "name"])).map(str::trim);
    let stage = stage.or(plugin.as_ref().map(|plugin| plugin.name.as_str())).unwrap_or_default();
    let Reader { url: masked_url, likeness, credentials, .. } = reader;
    let recipient = url.map_or_else(|| stage.into(), site);
    Some(Holder { list: list.into(), recipient, url: masked_url, likeness: likeness.finalize().into(), credentials })
}

/// Where `url` leads, with none of its credentials.
pub(super) fn site(url: &str) -> String {
    let url = rewrite::replace_spans(url, secrets::references(url).map(|range| (range, MASK.into())).collect());
    if let Ok(database) = Database::parse(&url, "".as_ref(), None) {
        return format!("{database} as {:?} at {:?}", database.client.get_user(), database.client.get_hostaddrs());
    }
    let site = |url: reqwest::Url| format!("{} {:?} {:?}", url.scheme(), url.host_str(), url.port_or_known_default());
    reqwest::Url::parse(url.trim()).map(site).unwrap_or_default()
}

impl Reader<'_> {
    /// `key` is the value's path, before and after.
    fn read(&mut self, key: &mut String, value: &Spanned<DeValue<'_>>, context: Context) -> Option<()> {
        let length = key.len();
        match value.get_ref() {
            _ if length > MAX_KEY_BYTES => return None,
            DeValue::Table(table) => {
                let mut entries = Vec::from_iter(table.iter());
                entries.sort_by_key(|(name, _)| name.get_ref());
                for (name, item) in entries {
                    key.extend([".", name.get_ref()]);
                    self.read(key, item, self.context(context, name.get_ref()))?;
                    key.truncate(length);
                }
            }
            DeValue::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    *key += &format!("[{index}]");
                    self.read(key, item, context)?;
                    key.truncate(length);
                }
            }
            DeValue::String(string) => self.note(key, value.span(), string, context),
            DeValue::Boolean(_) => self.note(key, value.span(), self.text.get(value.span())?, Context::Plain),
            _ => self.note(key, value.span(), self.text.get(value.span())?, context),
        }
        Some(())
    }

    /// The context under the key `name`.
    fn context(&self, above: Context, name: &str) -> Context {
        match (above, name) {
            (Context::Known, "settings" | "conf" | "kafka" | "schema_registry") => Context::Settings,
            (Context::Known, "jq" | "files") => Context::Plain,
            (Context::Known, "password") => Context::Credential,
            (Context::Known, "url") | (Context::Settings, "lookup.url") => Context::Url,
            (Context::Known | Context::Settings, "headers") | (Context::Settings, "lookup.headers") => Context::Headers,
            (Context::Settings, "key") if self.has_key_field => Context::Plain,
            (Context::Settings, _) if is_credential_name(name) => Context::Credential,
            (Context::Headers, _) if is_plain_header(name) => Context::Plain,
            (Context::Headers, _) => Context::Credential,
            _ => above,
        }
    }

    fn note(&mut self, key: &str, span: Range<usize>, value: &str, context: Context) {
        let may_be_text = context == Context::Settings && value == MASK;
        let parts = match context {
            _ if may_be_text => parts::find(value, Extent::Whole),
            Context::Credential | Context::Headers => parts::find(value, Extent::Whole),
            Context::Url => parts::find(value, Extent::Url),
            Context::Settings if parts::is_url(value) => parts::find(value, Extent::Url),
            Context::Known | Context::Settings | Context::Plain => Vec::new(),
        };
        let credential = Credential { key: key.into(), span, value: value.into(), parts, may_be_text };
        let masked = credential.masked();
        self.likeness.update(format!("{key:?} {masked:?}\n"));
        if context == Context::Url {
            self.url = Some(masked);
        }
        if !credential.parts.is_empty() {
            self.credentials.push(credential);
        }
    }
}
