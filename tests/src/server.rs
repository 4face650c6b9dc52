//! `spout serve`, and callers of its API.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Kafka, PATIENCE, Signal, Spout};

/// The admin's token on every [`Server`].
pub const ADMIN_TOKEN: &str = "the-token-of-the-admin";

/// A server on a free loopback port, with its host file and state in a folder of its own.
pub struct Server {
    process: Spout,
    url: String,
    folder: TempDir,
}

impl Server {
    /// Serves the shared broker. `more` is the rest of the host file, such as its `[tenant.NAME]` tables.
    #[track_caller]
    pub fn start(more: &str) -> Server {
        let folder = TempDir::with_prefix("spout-").expect("a temporary folder");
        write_host_file(folder.path(), more);
        let process = Spout::spawn(&mut serve(folder.path()));
        Server { url: listening_on(&process), process, folder }
    }

    /// Kills it, if it still runs, and starts it again on the same state and another port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.restart_with(&mut self.command());
    }

    /// Like [`restart`](Self::restart), by a command of the caller's.
    #[track_caller]
    pub fn restart_with(&mut self, command: &mut Command) {
        self.process.kill();
        self.process = Spout::spawn(command);
        self.url = listening_on(&self.process);
    }

    /// Like [`restart`](Self::restart), after these commands of `sh`, such as `ulimit -f 100`.
    #[track_caller]
    pub fn restart_after(&mut self, script: &str) {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!(r#"{script}; exec "$0" serve host.toml"#)).arg(Spout::binary());
        shell.envs(Spout::command().get_envs().filter_map(|(name, value)| Some((name, value?))));
        self.restart_with(shell.current_dir(self.folder()));
    }

    /// Like [`restart`](Self::restart), on the port that it had.
    #[track_caller]
    pub fn restart_in_place(&mut self) {
        let file = self.folder().join("host.toml");
        let address = self.url.trim_start_matches("http://");
        let text = fs::read_to_string(&file).expect("a host file").replacen("127.0.0.1:0", address, 1);
        fs::write(file, text).expect("a host file");
        self.restart();
    }

    /// Replaces the rest of the host file, and waits until the server has taken or refused it.
    #[track_caller]
    pub fn reload(&self, more: &str) {
        write_host_file(self.folder(), more);
        let before = self.process.log_lines("reloaded").len();
        self.process.signal(Signal::HUP).wait_until("a reload", || self.process.log_lines("reloaded").len() > before);
    }

    /// `spout serve` with its host file.
    pub fn command(&self) -> Command {
        serve(self.folder())
    }

    /// The `spout serve` process.
    pub fn process(&self) -> &Spout {
        &self.process
    }

    /// Its URL, with no slash at the end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The folder of `host.toml` and `state`, which is also where client commands run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file into its folder, whole or not at all.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.folder().join(name), self.folder().join(crate::unique("draft")));
        fs::create_dir_all(path.parent().expect("a folder")).expect("a new folder");
        fs::write(&draft, contents).and_then(|()| fs::rename(&draft, &path)).expect("a new file");
        path
    }

    /// A client command that calls it with `token`.
    pub fn client(&self, token: &str) -> Command {
        let mut command = Spout::command();
        command.current_dir(self.folder()).env("SPOUT_SERVER", &self.url).env("SPOUT_TOKEN", token);
        command
    }

    /// Runs a client command until it exits.
    #[track_caller]
    pub fn spout(&self, token: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Spout {
        let spout = Spout::spawn(self.client(token).args(arguments));
        spout.wait();
        spout
    }

    /// The status and body of the answer to one request.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, token: Option<&str>, body: impl AsRef<[u8]>) -> (u16, String) {
        request(&self.url, method, path, token, body)
    }

    /// The JSON of a GET that must succeed.
    #[track_caller]
    pub fn get(&self, token: &str, path: &str) -> Value {
        let (status, body) = self.request("GET", path, Some(token), "");
        assert_eq!(status, 200, "GET {path}: {body}");
        serde_json::from_str(&body).expect("JSON")
    }
}

/// Waits until `spout serve` or `spout run --listen` says where it listens.
#[track_caller]
pub fn listening_on(process: &Spout) -> String {
    let line = process.wait_for_log("listening on ");
    line[line.find("http").expect("a URL")..].split(['"', ' ']).next().unwrap_or_default().into()
}

/// Sends one request to a server without TLS, and returns the status and body of its answer.
#[track_caller]
pub fn request(url: &str, method: &str, path: &str, token: Option<&str>, body: impl AsRef<[u8]>) -> (u16, String) {
    let token = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    let head = format!("{method} {path} HTTP/1.0\r\n{token}Content-Length: {}\r\n\r\n", body.as_ref().len());
    raw_request(url, &[head.as_bytes(), body.as_ref()].concat())
}

/// Like [`request`], with the exact bytes to send.
#[track_caller]
pub fn raw_request(url: &str, bytes: &[u8]) -> (u16, String) {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).expect("a connection");
    let mut answer = String::new();
    stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.write_all(bytes)).expect("a sent request");
    stream.read_to_string(&mut answer).expect("an answer");
    let (head, body) = answer.split_once("\r\n\r\n").expect("an HTTP answer");
    (head[9..12].parse().expect("a status"), body.into())
}

fn serve(folder: &Path) -> Command {
    let mut command = Spout::command();
    command.arg("serve").arg(folder.join("host.toml"));
    command
}

fn write_host_file(folder: &Path, more: &str) {
    let brokers = format!("kafka.'bootstrap.servers' = '{}'", Kafka::shared().servers());
    let text = format!("listen = '127.0.0.1:0'\nadmin_token = '{ADMIN_TOKEN}'\n{brokers}\n{more}\n");
    fs::write(folder.join("host.toml"), text).expect("a host file");
}
