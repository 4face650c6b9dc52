//! What Helm renders from the chart.

use std::collections::BTreeMap;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use spouthost_tests::root;

/// The objects of one release, and any that its user made beside them.
#[derive(Debug)]
pub(super) struct Release(Vec<Value>);

impl Release {
    /// Renders one of the chart's examples with `values` over it, or gives Helm's error.
    pub(super) fn render(name: &str, example: &str, values: Value) -> Result<Self, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, values.to_string()).unwrap();
        let mut helm = Command::new("helm");
        helm.current_dir(root().join("docs/examples/chart"));
        helm.args(["template", name, ".", "-f", &format!("{example}.yaml"), "-f"]).arg(file.path());
        let output = helm.output().expect("helm, which `tests/run e2e` fetches");
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let documents = serde_norway::Deserializer::from_slice(&output.stdout);
        Ok(Self(documents.map(|document| Value::deserialize(document).unwrap()).collect()))
    }

    pub(super) fn with_secret(mut self, name: &str, keys: &[(&str, &str)]) -> Self {
        let data = BTreeMap::from_iter(keys.iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text))));
        self.0.push(json!({ "kind": "Secret", "metadata": { "name": name }, "data": data }));
        self
    }

    #[track_caller]
    pub(super) fn object(&self, kind: &str) -> &Value {
        self.0.iter().find(|object| object["kind"] == kind).expect(kind)
    }

    /// The template of the Deployment's or the StatefulSet's pods.
    pub(super) fn pod(&self) -> &Value {
        self.0.iter().find_map(|object| object["spec"].get("template")).expect("a workload")
    }

    /// The keys of a ConfigMap or a Secret, with their bytes.
    #[track_caller]
    pub(super) fn data(&self, kind: &str, name: &Value) -> BTreeMap<String, Vec<u8>> {
        let named = Vec::from_iter(self.0.iter().filter(|it| it["kind"] == kind && it["metadata"]["name"] == *name));
        let [object] = named[..] else { panic!("there are {} of the {kind} {name}", named.len()) };
        let mut data = BTreeMap::new();
        for (field, is_base64) in [("data", kind == "Secret"), ("binaryData", true)] {
            for (key, value) in object[field].as_object().into_iter().flatten() {
                let text = value.as_str().unwrap();
                data.insert(key.clone(), if is_base64 { BASE64_STANDARD.decode(text).unwrap() } else { text.into() });
            }
        }
        data
    }
}
