//! Keeps a tuple's values to the classes that a topology can send from one worker to another.
//!
//! Storm reads objects, arrays and long decimals as classes that its serializer, Kryo, does not know unless the
//! topology registers them. A worker that meets such a class dies.

use serde_json::Value as Json;

use crate::batch::Value;
use crate::model::json;

/// Storm reads a decimal of more characters as a `BigDecimal`.
const MAX_DOUBLE_LENGTH: usize = 18;

/// Storm's parser kills the worker past 400 levels, and a tuple's frame has two of its own.
const MAX_DEPTH: usize = 398;

/// Writes values for one topology.
pub(super) struct Kryo {
    knows_maps: bool,
    knows_lists: bool,
    knows_decimals: bool,
    has_warned: bool,
}

impl Kryo {
    /// `conf` is the topology's configuration.
    pub(super) fn new(conf: &Json) -> Self {
        let is_on = |name: &str| conf[name] == true;
        let is_replaced = |name: &str| conf[name].as_str().is_some_and(|class| !class.starts_with("org.apache.storm."));
        let is_used = conf["topology.workers"].as_u64() > Some(1) || is_on("topology.testing.always.try.serialize");
        // What a topology's own code does about these classes cannot be seen from here, so it is trusted.
        let has_own_code = conf["topology.kryo.decorators"].as_array().is_some_and(|classes| !classes.is_empty())
            || ["topology.kryo.factory", "topology.tuple.serializer", "topology.multilang.serializer"]
                .into_iter()
                .any(is_replaced);
        let knows_all = !is_used || has_own_code || is_on("topology.fall.back.on.java.serialization");
        // The setting is a list or a map, and the JSON library's package differs between versions of Storm.
        let registered = conf["topology.kryo.register"].to_string();
        let knows = |class: &str| knows_all || registered.contains(&format!(".{class}\""));
        Self {
            knows_maps: knows("JSONObject"),
            knows_lists: knows("JSONArray"),
            knows_decimals: knows("BigDecimal"),
            has_warned: false,
        }
    }

    /// Appends `value` as JSON, or the nearest thing to it that Kryo knows.
    pub(super) fn write_value(&mut self, value: Value<'_>, out: &mut Vec<u8>) {
        let start = out.len();
        json::write_value(value, out);
        let written = out[start..].trim_ascii();
        let is_long_decimal = || written.len() > MAX_DOUBLE_LENGTH && written.iter().any(|byte| b".eE".contains(byte));
        let as_text = || Json::from(String::from_utf8_lossy(written)).to_string();
        let simpler = match written {
            [b'{' | b'[', ..] if is_too_deep(written) => {
                tracing::warn!(
                    "a JSON value has more than the {MAX_DEPTH} levels that Storm reads, so it is sent as text"
                );
                as_text()
            }
            [b'{', ..] if !self.knows_maps => {
                self.warn_once();
                as_text()
            }
            [b'[', ..] if !self.knows_lists => {
                self.warn_once();
                as_text()
            }
            [b'-' | b'0'..=b'9', ..] if !self.knows_decimals && is_long_decimal() => {
                self.warn_once();
                round(written)
            }
            _ => return,
        };
        out.splice(start.., simpler.into_bytes());
    }

    fn warn_once(&mut self) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "this topology cannot serialize maps, lists or long decimals, so binary and JSON values are sent as \
                 JSON text, and decimals are rounded; to get them as they are, add Storm's JSONObject and JSONArray, \
                 and java.math.BigDecimal, to `topology.kryo.register`"
            );
        }
    }
}

fn is_too_deep(document: &[u8]) -> bool {
    let mut depth = 0;
    let mut in_string = false;
    let mut bytes = document.iter();
    while depth <= MAX_DEPTH
        && let Some(byte) = bytes.next()
    {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    depth > MAX_DEPTH
}

/// Keeps as many of a decimal's digits as Storm still reads as a `Double`. One too large for that becomes text.
fn round(decimal: &[u8]) -> String {
    let decimal = String::from_utf8_lossy(decimal);
    let float = decimal.parse::<f64>().ok().filter(|float| float.is_finite());
    let mut roundings =
        float.into_iter().flat_map(|float| (0..=16).rev().map(move |digits| format!("{float:.digits$e}")));
    roundings.find(|text| text.len() <= MAX_DOUBLE_LENGTH).unwrap_or_else(|| format!("\"{decimal}\""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn written(conf: &Json) -> String {
        let values = [
            Value::Bytes(b"\xff"),
            Value::Json(" [1,\n2]"),
            Value::Float(0.1 + 0.2),
            Value::Json("-1.23456789012345678e400"),
            Value::Json("\"a string is not quoted twice\""),
            Value::Integer(i64::MIN),
        ];
        let mut kryo = Kryo::new(conf);
        let mut out = Vec::new();
        json::write_list(values, &mut out, |value, out| kryo.write_value(value, out));
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_document_too_deep_for_storm_is_text() {
        for (depth, start) in [(MAX_DEPTH, b'['), (MAX_DEPTH + 1, b'"')] {
            let (document, mut out) = (format!(r#"{}"\"[]]["{}"#, "[".repeat(depth), "]".repeat(depth)), Vec::new());
            Kryo::new(&json!({})).write_value(Value::Json(&document), &mut out);
            assert_eq!(out[0], start);
        }
    }

    #[test]
    fn values_are_simplified_only_where_they_would_kill_a_worker() {
        let rest = r#""a string is not quoted twice",-9223372036854775808]"#;
        let whole = format!(r#"[{{"base64":"/w=="}}, [1, 2],0.30000000000000004,-1.23456789012345678e400,{rest}"#);
        let simple =
            format!(r#"["{{\"base64\":\"/w==\"}}","[1, 2]",3.0000000000000e-1,"-1.23456789012345678e400",{rest}"#);
        let classes = json!({ "a.json.JSONObject": null, "a.json.JSONArray": null, "java.math.BigDecimal": null });
        let stock = "org.apache.storm.serialization.DefaultKryoFactory";
        for (conf, expected) in [
            (json!({}), &whole),
            (json!({ "topology.workers": 1 }), &whole),
            (json!({ "topology.workers": 2, "topology.kryo.register": classes }), &whole),
            (json!({ "topology.workers": 2, "topology.fall.back.on.java.serialization": true }), &whole),
            (json!({ "topology.workers": 2, "topology.kryo.decorators": ["com.example.Mine"] }), &whole),
            (json!({ "topology.workers": 2, "topology.kryo.factory": stock, "topology.kryo.decorators": [] }), &simple),
            (json!({ "topology.workers": 1, "topology.testing.always.try.serialize": true }), &simple),
        ] {
            assert_eq!(written(&conf), *expected, "{conf}");
        }
    }
}
