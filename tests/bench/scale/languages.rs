//! Redaction in Python and JavaScript, built as an author would build it.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use spouthost_tests::{Pipeline, Spout, root};

pub(super) fn python(pipeline: Pipeline) -> Pipeline {
    pipeline.transform(build("python", "plugin.py", include_str!("redact.py")), "")
}

pub(super) fn javascript(pipeline: Pipeline) -> Pipeline {
    pipeline.transform(build("javascript", "plugin.js", include_str!("redact.js")), "")
}

/// A build is slow, so it is kept until the project changes, the SDK in it included.
fn build(language: &str, file: &str, source: &str) -> PathBuf {
    let scratch = tempfile::tempdir().expect("a temporary folder");
    let project = scratch.path().join("redact");
    spout(&["new", "--lang", language], &project);
    fs::write(project.join(file), source).expect("a written source");

    let mut hasher = DefaultHasher::new();
    hash(&project, &mut hasher);
    let kept = root().join(format!("target/redact-{language}-{:x}.wasm", hasher.finish()));
    if !kept.exists() {
        spout(&["build"], &project);
        fs::copy(project.join("redact.wasm"), &kept).expect("a kept plugin");
    }
    kept
}

fn spout(arguments: &[&str], project: &Path) {
    let output = Spout::command().arg("plugin").args(arguments).arg(project).output().expect("spout runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn hash(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = path.read_dir() else {
        fs::read(path).expect("a file").hash(hasher);
        return;
    };
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    for path in &paths {
        hash(path, hasher);
    }
}
