//! What the properties of Confluent's serializers ask for, held against a pipeline's `decode` and `encode`.

use super::{Part, RegistrySettings, Setting, java};
use crate::config::{Encode, Encoding, EncodingSchema, Pipeline, SinkKind};

impl RegistrySettings {
    /// Warns of the converters and readers' settings that `pipeline` does not follow.
    pub(in crate::config) fn reading_warnings(&self, pipeline: &Pipeline) -> Vec<String> {
        let decode = pipeline.source.decode;
        let mut warnings = Vec::new();
        for (part, is_decoded) in [(Part::Key, decode.key), (Part::Value, decode.value)] {
            let word = part.word();
            let is_encoded = pipeline.sinks.iter().any(|sink| {
                matches!(&sink.kind, SinkKind::Kafka(sink) if sink.encode.parts().any(|(encoded, _)| encoded == word))
            });
            let ignored = |setting: &Setting, why: &str| format!("{} is ignored: {why}", setting.label());
            if is_encoded {
                continue;
            } else if is_decoded {
                let latest = self.flag(part, "use.latest.version", true);
                let latest = latest.or(self.get_for(part, "use.latest.with.metadata"));
                warnings
                    .extend(latest.map(|it| ignored(it, "each record is decoded with the schema that it came with")));
            } else if let Some(converter) = self.get_for(part, &format!("{word}.converter")) {
                let fix = format!("write `decode = [\"{word}\"]` under [source], or `encode` on a kafka sink");
                warnings.push(ignored(converter, &fix));
            }
        }
        warnings.dedup();
        warnings
    }

    /// Refuses a sink that would encode otherwise than the properties say. It returns warnings.
    pub(in crate::config) fn check_writing(&self, encode: &Encode) -> Result<Vec<String>, String> {
        let mut warnings = Vec::new();
        for (part, encoding) in [(Part::Key, &encode.key), (Part::Value, &encode.value)] {
            let word = part.word();
            if let Some(encoding) = encoding {
                self.objection(part, encoding).map_or(Ok(()), Err)?;
            } else if let Some(serializer) = self.get_for(part, &format!("{word}.serializer")) {
                warnings.push(format!(
                    "{} is ignored, as it names no schema: write `encode = {{ {word} = \"source\" }}` on the sink, \
                     or \"latest\" or a schema's file",
                    serializer.label()
                ));
            }
        }
        Ok(warnings)
    }

    fn objection(&self, part: Part, encoding: &Encoding) -> Option<String> {
        let word = part.word();
        let get = |name: &str| self.get_for(part, name);
        let class_other_than = |name: &str, classes: &[&str]| {
            get(&format!("{word}.{name}")).filter(|setting| !classes.contains(&java::class(&setting.value).as_str()))
        };
        let wants_latest =
            self.flag(part, "auto.register.schemas", false).or(self.flag(part, "use.latest.version", true));
        let exact = get("use.schema.id").filter(|id| id.value != "-1");
        let objections = [
            (
                wants_latest.filter(|_| encoding.schema != EncodingSchema::Latest),
                format!(
                    "asks that no schema be registered: write `encode = {{ {word} = \"latest\" }}`, or take it out"
                ),
            ),
            (
                exact.or(get("use.schema.guid")).or(get("use.latest.with.metadata")),
                "cannot choose the schema: take it out, and name a file that holds the schema".into(),
            ),
            (
                class_other_than("subject.name.strategy", &["topicnamestrategy", "associatednamestrategy"])
                    .filter(|_| encoding.subject.is_none()),
                format!(
                    "asks for another subject than TOPIC-{word}: write `{word} = {{ schema = ..., subject = ... }}`"
                ),
            ),
            (
                class_other_than("schema.id.serializer", &["prefixschemaidserializer"]),
                "cannot be followed, as ids are written in the prefix: take it out if the topic's readers accept that"
                    .into(),
            ),
        ];
        let (setting, why) = objections.into_iter().find_map(|(setting, why)| Some((setting?, why)))?;
        Some(format!("{} {why}", setting.label()))
    }

    /// The setting `name`, if it is `wanted`.
    fn flag(&self, part: Part, name: &str, wanted: bool) -> Option<&Setting> {
        self.get_for(part, name).filter(|setting| setting.value.eq_ignore_ascii_case("true") == wanted)
    }
}
