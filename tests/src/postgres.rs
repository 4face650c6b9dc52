//! Real PostgreSQL servers. Tests read and write them with `psql`, which shares no code with Spout.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::ports::free_ports;
use crate::{PASSWORD, Signal, root, unique, wait_until, wait_until_eq};

/// A server of a test's own, to kill and to start again. It stops on drop.
pub struct Postgres {
    port: u16,
    primary: Option<u16>,
    process: Mutex<Option<Child>>,
    folder: TempDir,
}

/// A new database, as its superuser.
pub struct Database {
    port: u16,
    name: String,
}

/// A connection with an open transaction, which holds its locks until it is dropped.
pub struct Session(Child);

impl Postgres {
    /// Returns when it takes connections.
    pub fn start() -> Postgres {
        Postgres::start_after(None)
    }

    /// Starts a server that follows this one, and takes no writes until it is promoted.
    pub fn start_standby(&self) -> Postgres {
        Postgres::start_after(Some(self.port))
    }

    /// Makes a database in it.
    pub fn database(&self) -> Database {
        Database::create(self.port)
    }

    /// Ends all its processes with `kill -9`.
    pub fn kill(&self) {
        let mut process = self.process.lock().unwrap().take().expect("a running server");
        // While it is stopped it starts no process, and reaps none, so each id is still its child's.
        kill_process(Pid::from_child(&process), Signal::STOP).expect("a server");
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", process.id())).expect("its children");
        for child in children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
            let _ = kill_process(child, Signal::KILL);
        }
        process.kill().and_then(|()| process.wait()).expect("a dead server");
    }

    /// Starts it on its data, and returns when it has recovered.
    pub fn launch(&self) {
        let spawn = || {
            let log = File::options().create(true).append(true).open(self.folder.path().join("log")).expect("a log");
            let mut command = Command::new(root().join("tests/postgres/server"));
            command.arg(self.folder.path()).args([Some(self.port), self.primary].iter().flatten().map(u16::to_string));
            command.stdout(log.try_clone().expect("a log")).stderr(log).spawn().expect("tests/postgres/server runs")
        };
        let mut process = spawn();
        wait_until("PostgreSQL to start", || {
            // It refuses to start while a killed process still has the shared memory.
            if process.try_wait().expect("a process").is_some() {
                process = spawn();
            }
            psql(self.port, "postgres").args(["-c", "SELECT 1"]).output().expect("psql runs").status.success()
        });
        *self.process.lock().unwrap() = Some(process);
    }

    /// Its host and port.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn start_after(primary: Option<u16>) -> Postgres {
        let port = free_ports(1)[0];
        let folder = TempDir::with_prefix("spout-").expect("a temporary folder");
        let server = Postgres { port, primary, process: Mutex::default(), folder };
        server.launch();
        server
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.get_mut().ok().and_then(Option::take) {
            let _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            let _ = process.wait();
        }
    }
}

impl Database {
    /// Makes one in the server that `tests/run` has started, and runs `sql` in it.
    #[track_caller]
    pub fn with(sql: &str) -> Database {
        let port = std::env::var("SPOUT_TEST_POSTGRES").expect("SPOUT_TEST_POSTGRES: run the tests with tests/run");
        let database = Database::create(port.parse().expect("a port"));
        database.sql(sql);
        database
    }

    /// One of the shared server's key files, such as `ca.crt` or `client.key`.
    pub fn key_file(name: &str) -> PathBuf {
        PathBuf::from(std::env::var_os("SPOUT_TEST_POSTGRES_KEYS").expect("SPOUT_TEST_POSTGRES_KEYS")).join(name)
    }

    /// The same database on a standby.
    pub fn on(&self, server: &Postgres) -> Database {
        Database { port: server.port, name: self.name.clone() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its server's host and port.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Its URL, with the superuser's login.
    pub fn url(&self) -> String {
        format!("postgres://postgres:{PASSWORD}@{}/{}", self.address(), self.name)
    }

    /// A `[[sink]]` table that writes to it. `keys` is the rest of that table.
    pub fn sink(&self, keys: &str) -> String {
        format!("[[sink]]\ntype = 'postgres'\nurl = '{}'\n{keys}", self.url())
    }

    /// Runs a script of `psql`, and returns the rows of its queries, with `|` between columns and `-` for null.
    #[track_caller]
    pub fn sql(&self, script: &str) -> Vec<String> {
        let mut process = self.spawn_psql();
        process.stdin.take().expect("a pipe").write_all(script.as_bytes()).expect("psql reads");
        let output = process.wait_with_output().expect("psql runs");
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).expect("text").lines().map(String::from).collect()
    }

    /// Waits until a query gives these rows.
    #[track_caller]
    pub fn wait_for_rows(&self, query: &str, rows: &[&str]) {
        wait_until_eq(query, || self.sql(query), rows);
    }

    /// Begins a transaction, and returns when `sql` has run in it.
    pub fn begin(&self, sql: &str) -> Session {
        let mut session = Session(self.spawn_psql());
        session.run(&format!("BEGIN; {sql}"));
        session
    }

    fn spawn_psql(&self) -> Child {
        let mut command = psql(self.port, &self.name);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("psql runs")
    }

    fn create(port: u16) -> Database {
        let name = unique("shop");
        Database { port, name: "postgres".into() }.sql(&format!(r#"CREATE DATABASE "{name}""#));
        Database { port, name }
    }
}

impl Session {
    /// Returns when `sql` has run.
    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        writeln!(self.0.stdin.as_mut().expect("a pipe"), "{sql};\n\\echo done").expect("psql reads");
        let mut lines = BufReader::new(self.0.stdout.as_mut().expect("a pipe")).lines();
        assert!(lines.any(|line| line.is_ok_and(|line| line == "done")), "{sql} failed");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn psql(port: u16, database: &str) -> Command {
    let mut command = Command::new("psql");
    command.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-P", "null=-", "-h", "127.0.0.1", "-U", "postgres"]);
    command.args(["-p", &port.to_string(), "-d", database]).env("PGPASSWORD", PASSWORD).env("PGCLIENTENCODING", "UTF8");
    command
}
