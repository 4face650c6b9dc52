//! Plugins from OCI registries: a real one that `oras` pushes to, and small mocks for what that cannot do.

mod limits;
mod logins;
mod pulling;
mod refusals;
mod registry;
mod serving;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spouthost_tests::{Endpoint, Spout, plugin};
use tempfile::TempDir;

use self::registry::{OciRegistry, PASSWORD, USER};

/// Someone with a cache and a Docker folder of their own, both empty at first.
struct Puller {
    home: TempDir,
}

impl Puller {
    fn new() -> Self {
        Self { home: TempDir::new().unwrap() }
    }

    fn with_config(config: Value) -> Self {
        let puller = Self::new();
        puller.write(".docker/config.json", config.to_string());
        puller
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, contents)).unwrap();
        path
    }

    fn command(&self, line: &str) -> Command {
        let (home, mut command) = (self.home.path(), Spout::command());
        command.current_dir(home).env("HOME", home).env("SPOUT_CACHE", home.join("cache")).env_remove("DOCKER_CONFIG");
        command.env("PATH", format!("{}:{}", home.display(), std::env::var("PATH").unwrap())).args(line.split(' '));
        command
    }

    /// A command that pulls the plugin, and runs it on no samples.
    fn test(&self, reference: &str) -> Command {
        self.command(&format!("plugin test {reference}"))
    }

    fn pull(&self, reference: &str) -> Spout {
        run(&mut self.test(reference))
    }
}

fn run(command: &mut Command) -> Spout {
    let spout = Spout::spawn(command);
    spout.wait();
    spout
}

fn wasm(name: &str) -> Vec<u8> {
    fs::read(plugin(name)).unwrap()
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn basic(password: &str) -> String {
    BASE64_STANDARD.encode(format!("{USER}:{password}"))
}

/// What `docker login` writes.
fn logged_in(host: &str, password: &str) -> Value {
    json!({ "auths": { host: { "auth": basic(password) } } })
}

fn host_of(endpoint: &Endpoint) -> String {
    endpoint.url().rsplit('/').next().unwrap().into()
}

fn manifest_of(layer: &[u8]) -> Value {
    json!({ "schemaVersion": 2, "layers": [{ "digest": format!("sha256:{}", sha256(layer)), "size": layer.len() }] })
}
