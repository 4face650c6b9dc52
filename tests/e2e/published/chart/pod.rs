//! Does for one pod what the kubelet would, with a folder for its root and a free loopback port for its own.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use spouthost_tests::{Spout, listening_on, request};
use tempfile::TempDir;

use super::release::Release;

pub(super) struct Pod<'a> {
    pub(super) process: Spout,
    pub(super) url: String,
    release: &'a Release,
    root: TempDir,
    /// The files outside its writable volumes, as it started.
    read_only: Vec<PathBuf>,
}

impl<'a> Pod<'a> {
    /// Starts it, and waits until its probes pass. `claims` is where its persistent volumes are.
    pub(super) fn start(release: &'a Release, claims: &Path) -> Self {
        let (root, container) = (TempDir::new().unwrap(), container(release));
        let address = format!("0.0.0.0:{}", container["ports"][0]["containerPort"]);
        let mut addresses = 0;
        let mut localise = |text: &str| {
            addresses += text.matches(&address).count();
            let paths = regex::Regex::new(r#"(^|["'])(/etc/|/var/)"#).unwrap();
            paths.replace_all(text, format!("${{1}}{}${{2}}", root.path().display())).replace(&address, "127.0.0.1:0")
        };

        for mount in list(&container["volumeMounts"]) {
            let folder = PathBuf::from(localise(text(&mount["mountPath"])));
            mount_volume(release, &mount["name"], &folder, claims, &mut localise);
        }
        assert_eq!(container["command"][0], "/usr/local/bin/spout");
        let mut command = Command::new(Spout::binary());
        command.env_clear().current_dir(root.path());
        command
            .args(list(&container["command"])[1..].iter().chain(list(&container["args"])).map(|it| localise(text(it))));
        for source in list(&container["envFrom"]) {
            let secret = release.data("Secret", &source["secretRef"]["name"]);
            command.envs(secret.into_iter().map(|(name, value)| (name, String::from_utf8(value).unwrap())));
        }
        command.envs(list(&container["env"]).iter().map(|it| (text(&it["name"]), localise(text(&it["value"])))));
        // Nothing is started that would listen beyond loopback.
        assert_eq!(addresses, 1, "Spout must be told once to listen on {address}");

        let read_only = read_only_files(container, root.path(), root.path());
        let process = Spout::spawn(&mut command);
        let pod = Self { url: listening_on(&process), process, release, root, read_only };
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            pod.process.wait_until(probe, || pod.probe(probe) == 200);
        }
        pod
    }

    pub(super) fn probe(&self, probe: &str) -> u16 {
        let container = container(self.release);
        let get = &container[probe]["httpGet"];
        assert_eq!((&get["port"], text(&get["scheme"])), (&container["ports"][0]["name"], "HTTP"));
        request(&self.url, "GET", text(&get["path"]), None, "").0
    }

    /// The metrics, fetched as the ServiceMonitor says.
    pub(super) fn scrape(&self) -> String {
        let endpoint = &self.release.object("ServiceMonitor")["spec"]["endpoints"][0];
        assert_eq!(endpoint["port"], self.release.object("Service")["spec"]["ports"][0]["name"]);
        let credentials = &endpoint["authorization"]["credentials"];
        let token = &self.release.data("Secret", &credentials["name"])[text(&credentials["key"])];
        let (status, body) = request(&self.url, "GET", text(&endpoint["path"]), str::from_utf8(token).ok(), "");
        assert_eq!(status, 200, "{body}");
        body
    }

    /// Requires a clean exit, a cache that was used, and nothing written where a read-only root would forbid it.
    #[track_caller]
    pub(super) fn has_ended_well(&self) {
        let container = container(self.release);
        self.process.succeeds().never_logged("cannot keep compiled plugins");
        let cache = list(&container["env"]).iter().find(|it| it["name"] == "SPOUT_CACHE").expect("a cache");
        assert_ne!(self.root.path().join(&text(&cache["value"])[1..]).read_dir().unwrap().count(), 0);
        assert_eq!(read_only_files(container, self.root.path(), self.root.path()), self.read_only);
    }
}

fn container(release: &Release) -> &Value {
    &release.pod()["spec"]["containers"][0]
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("text")
}

fn mount_volume(release: &Release, name: &Value, folder: &Path, claims: &Path, localise: impl FnMut(&str) -> String) {
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    let Some(volume) = list(&release.pod()["spec"]["volumes"]).iter().find(|volume| volume["name"] == *name) else {
        let templates = list(&release.object("StatefulSet")["spec"]["volumeClaimTemplates"]);
        assert!(templates.iter().any(|claim| claim["metadata"]["name"] == *name), "no volume is called {name}");
        fs::create_dir_all(claims.join(text(name))).unwrap();
        return symlink(claims.join(text(name)), folder).unwrap();
    };
    fs::create_dir(folder).unwrap();
    if let Some(config) = volume.get("configMap") {
        project(release.data("ConfigMap", &config["name"]), folder, localise);
    } else if let Some(secret) = volume.get("secret") {
        project(release.data("Secret", &secret["secretName"]), folder, localise);
    } else {
        assert!(volume["emptyDir"].is_object(), "{volume}");
        fs::set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
    }
}

/// Writes files as the kubelet does, each behind a link.
fn project(files: BTreeMap<String, Vec<u8>>, folder: &Path, mut localise: impl FnMut(&str) -> String) {
    fs::create_dir(folder.join("..data")).unwrap();
    for (name, bytes) in files {
        let bytes = if name.ends_with(".toml") { localise(str::from_utf8(&bytes).unwrap()).into() } else { bytes };
        fs::write(folder.join("..data").join(&name), bytes).unwrap();
        symlink(Path::new("..data").join(&name), folder.join(name)).unwrap();
    }
}

fn read_only_files(container: &Value, root: &Path, path: &Path) -> Vec<PathBuf> {
    let is_here = |mount: &&Value| root.join(&text(&mount["mountPath"])[1..]) == path;
    if list(&container["volumeMounts"]).iter().find(is_here).is_some_and(|mount| mount["readOnly"] != true) {
        return Vec::new();
    }
    let entries = path.read_dir().into_iter().flatten();
    let mut files = Vec::from_iter(entries.flat_map(|entry| read_only_files(container, root, &entry.unwrap().path())));
    files.push(path.into());
    files.sort();
    files
}
