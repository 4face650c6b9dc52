//! Docker's own registry, on loopback.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;
use spouthost_tests::{Spout, key_file};
use tempfile::TempDir;

use super::run;

pub(super) const USER: &str = "ada";
pub(super) const PASSWORD: &str = "open-sesame";
const PASSWORD_HASH: &str = "$2b$04$5H5V39WcyP2oLKlMHq/Yae.BAQTUWxjHsXSl/xUKeVrG.twKGfVl.";

pub(super) struct OciRegistry {
    pub(super) host: String,
    process: Spout,
    /// What `oras` needs to reach it.
    flags: Vec<String>,
    folder: TempDir,
}

impl OciRegistry {
    /// It speaks plain HTTP, to anyone.
    pub(super) fn open() -> Self {
        Self::start("", "", "--plain-http")
    }

    /// It speaks plain HTTP, and wants a password.
    pub(super) fn private() -> Self {
        Self::start("", Self::AUTH, &format!("--plain-http -u {USER} -p {PASSWORD}"))
    }

    /// It wants a password, and `key_file("ca.crt")` vouches for it.
    pub(super) fn private_with_tls() -> Self {
        let [certificate, key, ca] = ["broker.crt", "broker.key", "ca.crt"].map(key_file);
        let tls = format!("tls: {{certificate: {certificate:?}, key: {key:?}}}");
        Self::start(&tls, Self::AUTH, &format!("--plain-http=false --ca-file {} -u {USER} -p {PASSWORD}", ca.display()))
    }

    const AUTH: &str = "auth: {htpasswd: {realm: tests, path: htpasswd}}";

    fn start(tls: &str, auth: &str, flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let storage = format!("storage: {{filesystem: {{rootdirectory: {:?}}}}}", folder.path());
        let config = format!("version: 0.1\n{storage}\nhttp: {{addr: '127.0.0.1:0', {tls}}}\n{auth}\n");
        fs::write(folder.path().join("registry.yml"), config).unwrap();
        fs::write(folder.path().join("htpasswd"), format!("{USER}:{PASSWORD_HASH}\n")).unwrap();
        let process =
            Spout::spawn(Command::new("docker-registry").args(["serve", "registry.yml"]).current_dir(&folder));
        let line = process.wait_for_log("listening on");
        let host = Regex::new(r"127\.0\.0\.1:\d+").unwrap().find(&line).unwrap().as_str().into();
        Self { host, process, flags: flags.split(' ').map(String::from).collect(), folder }
    }

    pub(super) fn reference(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.host)
    }

    /// Pushes one file as a plain `oras push` does, and returns the reference with its digest.
    pub(super) fn push(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        self.write("plugin.wasm", contents);
        self.push_with(name, "plugin.wasm")
    }

    /// Like [`push`](Self::push), with these arguments for `oras push`.
    pub(super) fn push_with(&self, name: &str, arguments: &str) -> String {
        let printed = self.oras(&format!("push {}/{name} {arguments}", self.host));
        let digest = printed.lines().find_map(|line| line.strip_prefix("Digest: ")).expect(&printed);
        format!("{}@{digest}", self.reference(name))
    }

    pub(super) fn oras(&self, line: &str) -> String {
        let mut oras = Command::new("oras");
        oras.current_dir(&self.folder).env("DOCKER_CONFIG", self.folder.path()).args(line.split(' ')).args(&self.flags);
        run(&mut oras).succeeds().stdout()
    }

    /// Writes a file for `oras` to push.
    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), contents).unwrap();
    }

    /// Where it keeps a layer or a manifest.
    pub(super) fn stored(&self, sha256: &str) -> PathBuf {
        self.folder.path().join(format!("docker/registry/v2/blobs/sha256/{}/{sha256}/data", &sha256[..2]))
    }

    /// It answers nothing from now on, and keeps its port, which another test could otherwise be given.
    pub(super) fn freeze(&self) {
        self.process.signal(spouthost_tests::Signal::STOP);
    }
}

/// The hexadecimal digest at the end of a reference.
pub(super) fn digest_of(pinned: &str) -> &str {
    pinned.rsplit(':').next().unwrap()
}
