//! `[schema_registry]`, which is laid over the registry's Java properties.

use std::path::PathBuf;

use super::Loader;
use crate::config::properties::RegistrySettings;
use crate::config::{Pipeline, Properties, SinkKind, file};

impl Loader<'_> {
    /// The table at `key`, as properties, so that it takes its place among them.
    pub(super) fn registry_table(&self, key: &str, table: Option<&file::Registry>) -> anyhow::Result<Properties> {
        let mut properties = Properties::new();
        let Some(table) = table else { return Ok(properties) };
        let path = |name: &str, path: &Option<PathBuf>| {
            let path = path.as_ref().map(|path| self.path(&format!("{key}.{name}"), path)).transpose()?;
            anyhow::Ok(path.map(|path| path.to_string_lossy().into_owned()))
        };
        let certificate = if table.key.is_some() { "ssl.certificate.location" } else { "ssl.keystore.location" };
        let keys = [
            ("url", "url", table.url.as_ref().map(|urls| urls.0.0.join(","))),
            ("user", "user", table.user.clone()),
            ("password", "password", table.password.clone()),
            ("token", "bearer.auth.token", table.token.clone()),
            ("ca", "ssl.ca.location", path("ca", &table.ca)?),
            ("certificate", certificate, path("certificate", &table.certificate)?),
            ("key", "ssl.key.location", path("key", &table.key)?),
            ("key_password", "ssl.key.password", table.key_password.clone()),
            ("key_password", "ssl.keystore.password", table.key_password.clone()),
            ("timeout", "http.read.timeout.ms", table.timeout.map(|wait| wait.0.0.as_millis().to_string())),
            ("timeout", "http.connect.timeout.ms", table.timeout.map(|_| "0".into())),
        ];
        for (written, name, value) in keys {
            properties.registry.set_from_table(name, value.as_deref().unwrap_or_default(), format!("{key}.{written}"));
        }
        Ok(properties)
    }

    /// Takes the registry's settings out of the pipeline's client properties, and makes its registry from them.
    pub(super) fn fit_registry(&mut self, pipeline: &mut Pipeline, has_table: bool) -> anyhow::Result<()> {
        let settings = std::mem::take(&mut pipeline.kafka.registry);
        let is_used = pipeline.uses_registry();
        pipeline.schema_registry = match &self.tenant {
            // A pipeline that has no use for the host's registry does not restart when that changes.
            Some(_) if !is_used => None,
            Some(tenant) => {
                let missing = "this server has no schema registry for the tenant: ask its operator to add one";
                let key = if pipeline.source.decode.any() { "source.decode" } else { "sink" };
                Some(tenant.rules.schema_registry.clone().ok_or_else(|| self.document.error(key, missing))?)
            }
            None if has_table => {
                let registry = settings.registry(&pipeline.kafka).map_err(|problem| self.locate(problem))?;
                Some(self.required("schema_registry.url", registry)?)
            }
            None if is_used => settings.registry(&pipeline.kafka).map_err(|problem| self.locate(problem))?,
            // Properties that were written for another program must not stop a pipeline that has no use for them.
            None => settings.registry(&pipeline.kafka).ok().flatten(),
        };
        if !is_used && self.tenant.is_none() && settings.has_url() {
            let key = if has_table { "schema_registry" } else { "kafka" };
            self.warn(key, "the schema registry is not used: set `decode` under [source], or `encode` on a kafka sink");
        }
        self.warnings.extend(settings.reading_warnings(pipeline));
        self.fit_sinks(pipeline, &settings)
    }

    /// The properties of a sink's own cluster may say how it encodes, but may not bring a second registry.
    fn fit_sinks(&mut self, pipeline: &mut Pipeline, shared: &RegistrySettings) -> anyhow::Result<()> {
        for (index, sink) in pipeline.sinks.iter_mut().enumerate() {
            let SinkKind::Kafka(sink) = &mut sink.kind else { continue };
            let (kafka_key, encode_key) = (format!("sink[{index}].kafka"), format!("sink[{index}].encode"));
            let mut settings = shared.clone();
            if let Some(own) = sink.kafka.as_mut().map(|kafka| std::mem::take(&mut kafka.registry)) {
                settings.merge(&own);
                let is_same = || settings.registry(&pipeline.kafka).is_ok_and(|it| it == pipeline.schema_registry);
                if sink.encode.any() && !is_same() {
                    let message = "a pipeline has one schema registry, with one login: give them in [schema_registry], \
                                   and take any other out of the sink's properties";
                    return Err(self.document.error(&kafka_key, message));
                }
                if !sink.encode.any() && own.has_url() {
                    self.warn(&kafka_key, "this cluster's schema registry is not used, as the sink has no `encode`");
                }
            }
            for warning in settings.check_writing(&sink.encode).map_err(|why| self.document.error(&encode_key, why))? {
                self.warn(&encode_key, &warning);
            }
        }
        Ok(())
    }
}
