//! References to plugins in registries, and a tenant's list of those. Nothing here connects.

use std::collections::BTreeMap;

use super::host::{acme, in_file};
use super::{refusal, with_topic};
use crate::config::{Bundle, Host, OciReference, PluginSpec, pin_plugins};

fn reference(text: &str) -> OciReference {
    PluginSpec::new(text).oci().unwrap()
}

#[test]
fn a_reference_has_one_spelling_and_names_its_stage() {
    let (upper, lower) = ("AB".repeat(32), "ab".repeat(32));
    for (written, meant, name) in [
        (" OCI://Example.com:443/Acme/Redact.v2:V1 ", "oci://example.com/acme/redact.v2:V1", "redact.v2"),
        ("oci://[::1]:5000/a", "oci://[::1]:5000/a:latest", "a"),
        ("oci://index.docker.io/a:1", "oci://docker.io/library/a:1", "a"),
        (&format!("oci://example.com/a@SHA256:{upper}"), &format!("oci://example.com/a@sha256:{lower}"), "a"),
    ] {
        let spec = &with_topic(&format!("[[transform]]\nplugin = '{written}'")).unwrap().transforms[0];
        assert_eq!((spec.path.to_str().unwrap(), &*spec.name), (meant, name));
    }
    let text = "[[transform]]\nplugin = 'oci://example.com/a:1'";
    assert!(in_file(text, Bundle::read).unwrap().files.is_empty());
}

#[test]
fn a_bad_reference_is_refused_on_its_line() {
    for (written, why) in [
        ("oci://redact:1", "a registry and a name are needed"),
        ("oci:///a", "not a host"),
        ("oci://example.com:port/a", "not a host"),
        ("oci://example.com?/a", "not a host"),
        ("oci://ada:hunter@example.com/a", "use `docker login`"),
        ("oci://example.com/", "no repository's name"),
        ("oci://example.com/a/%2e%2e/b", "no repository's name"),
        ("oci://example.com/a:", "no tag"),
        ("oci://example.com/a:1/../b", "no tag"),
        ("oci://example.com/a@sha512:ab", "64 hexadecimal digits"),
    ] {
        let error = refusal(with_topic(&format!("[[transform]]\nplugin = '{written}'")));
        assert!(error.contains("line 4") && error.contains(why) && !error.contains("hunter"), "{error}");
    }
}

#[test]
fn a_prefix_counts_whole_parts_and_a_redirect_whole_labels() {
    let rules =
        acme("oci = [' OCI://Example.com/Acme/ ', 'example.org:5000']\noci_redirects = ['*.cdn.example.com']").oci;
    let allows = |name| rules.allow(&reference(&format!("oci://{name}")));
    assert_eq!(["example.com/acme", "example.com/acme/a/b", "example.org:5000/a"].map(allows), [true; 3]);
    assert_eq!(
        ["example.com/acme2/a", "example.com:1/acme/a", "example.org:500/a", "example.org/a"].map(allows),
        [false; 4]
    );
    let follows = |host| rules.allow_redirect(&format!("https://{host}/").parse().unwrap());
    assert_eq!(["a.cdn.example.com", "acdn.example.com", "a.cdn.example.com:1"].map(follows), [true, false, false]);
    for keys in [
        "oci = ['']",
        "oci = ['example.com/*']",
        "oci = ['example.com/a:1']",
        "oci_redirects = ['*']",
        "docker_config = 'absent'",
    ] {
        let error = in_file(format!("kafka.bootstrap.servers = 'a:1'\n[tenant.a]\n{keys}"), Host::load).unwrap_err();
        assert!(error.to_string().contains("line 3"), "{error}");
    }
}

#[test]
fn pinning_changes_only_the_plugins_of_a_text() {
    let (tag, pinned) = ("oci://example.com/a:1", format!("oci://example.com/a:1@sha256:{}", "0".repeat(64)));
    let text = |plugin: &str| {
        let stage = format!("[[transform]]\nplugin = \"{plugin}\" # {tag}\nsettings.plugin = '{tag}'\n");
        format!("source.provider = {{ plugin = \"{plugin}\" }}\n{stage}[[transform]]\nplugin = 'a.wasm'\n")
    };
    let saved = format!("\u{feff}{}", text(" OCI://example.com/a:1").replace('\n', "\r\n"));
    assert_eq!(pin_plugins(&saved, &BTreeMap::from([(reference(tag), reference(&pinned))])).unwrap(), text(&pinned));
}
