//! The `spout` binary as a child process.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::io::ioctl_fionread;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::{root, wait_for, wait_until};

/// A running or finished `spout`. It is killed on drop, and its log is shown if the test is failing.
pub struct Spout {
    title: String,
    child: Mutex<Child>,
    stdout: Capture,
    /// A second handle on the pipe of stdout, to ask whether anything waits in it.
    stdout_pipe: Mutex<Option<OwnedFd>>,
    stderr: Capture,
    folder: Option<Arc<TempDir>>,
}

/// One line of the stdout sink.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[expect(missing_docs, reason = "the fields are those of the JSON")]
pub struct Tuple {
    pub stream: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub fields: Value,
    #[serde(default)]
    pub headers: Value,
}

impl Tuple {
    /// The field `value`, which must be text.
    #[track_caller]
    pub fn text(&self) -> &str {
        self.fields["value"].as_str().unwrap_or_else(|| panic!("no text value in {self:?}"))
    }
}

impl Spout {
    /// The binary under test: `SPOUT_BIN`, or else the release build.
    pub fn binary() -> PathBuf {
        std::env::var_os("SPOUT_BIN").map_or_else(|| root().join("target/release/spout"), PathBuf::from)
    }

    /// The binary with no arguments and no stdin. All tests share one cache of compiled plugins, apart from the user's.
    pub fn command() -> Command {
        Spout::command_of(&Spout::binary())
    }

    /// Like [`Spout::command`], for another binary of Spout.
    pub fn command_of(binary: &Path) -> Command {
        let cache = std::env::var_os("SPOUT_CACHE").map_or_else(|| root().join("target/spout-cache"), PathBuf::from);
        let mut command = Command::new(binary);
        command.env("SPOUT_CACHE", cache).stdin(Stdio::null());
        command
    }

    /// Starts `spout` with these arguments.
    pub fn start(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Spout {
        Spout::spawn(Spout::command().args(arguments))
    }

    /// Runs `spout` with these arguments until it exits.
    #[track_caller]
    pub fn run(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Spout {
        let spout = Spout::start(arguments);
        spout.wait();
        spout
    }

    /// Starts a command, capturing all that it prints.
    pub fn spawn(command: &mut Command) -> Spout {
        let spout = Spout::spawn_blocked(command);
        spout.unblock();
        spout
    }

    /// Starts a command with nobody reading its stdout, so that the stdout sink blocks once the pipe (64 KiB) is full.
    pub fn spawn_blocked(command: &mut Command) -> Spout {
        let title = format!("{:?}", command.get_args().collect::<Vec<_>>());
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let pipe = child.stdout.take().expect("a pipe");
        let stdout_pipe = Mutex::new(Some(pipe.as_fd().try_clone_to_owned().expect("a second handle")));
        let stdout = Capture::start(pipe, 0);
        let stderr = Capture::start(child.stderr.take().expect("a pipe"), usize::MAX);
        Spout { title, child: Mutex::new(child), stdout, stdout_pipe, stderr, folder: None }
    }

    /// Keeps a pipeline's files for as long as the process may need them.
    pub(crate) fn keeping(mut self, folder: &Arc<TempDir>) -> Spout {
        self.folder = Some(Arc::clone(folder));
        self
    }

    /// Reads stdout freely from now on.
    pub fn unblock(&self) {
        self.read_lines(usize::MAX);
    }

    /// Reads this many more lines of stdout as they come, and then blocks it again.
    pub fn read_lines(&self, count: usize) {
        self.stdout.change(|state| state.allowance = count);
    }

    /// Closes the reading end of a blocked stdout, as `head` does when it has had enough.
    pub fn close_stdout(&self) {
        *self.stdout_pipe.lock().unwrap() = None;
        self.stdout.change(|state| state.closed = true);
    }

    /// Waits until it has written to a blocked stdout, and reads none of that.
    #[track_caller]
    pub fn wait_for_unread_output(&self) {
        self.wait_until("output in the pipe", || {
            let pipe = self.stdout_pipe.lock().unwrap();
            ioctl_fionread(pipe.as_ref().expect("an open stdout")).expect("the bytes in a pipe") > 0
        });
    }

    /// Its stdout so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Its stderr so far.
    pub fn log(&self) -> String {
        self.stderr.text()
    }

    /// The lines of the log that contain `text`.
    pub fn log_lines(&self, text: &str) -> Vec<String> {
        self.log().lines().filter(|line| line.contains(text)).map(String::from).collect()
    }

    /// The whole lines of stdout so far, as tuples.
    #[track_caller]
    pub fn tuples(&self) -> Vec<Tuple> {
        let stdout = self.stdout();
        let whole = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
    }

    /// The field `value` of each tuple so far.
    #[track_caller]
    pub fn values(&self) -> Vec<String> {
        self.tuples().iter().map(|tuple| tuple.text().to_owned()).collect()
    }

    /// Waits until `condition` holds, and fails at once if the process exits first.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            let exit = self.exit();
            if exit.is_some() {
                self.stderr.wait_for_end();
                self.stdout.wait_for_end();
            }
            let holds = condition();
            if !holds && let Some(status) = exit {
                panic!("spout ended with {status} while waiting for {what}");
            }
            holds
        });
    }

    /// Waits for at least `count` tuples, and returns all that there are.
    #[track_caller]
    pub fn wait_for_tuples(&self, count: usize) -> Vec<Tuple> {
        self.wait_until(&format!("{count} tuples"), || self.stdout.state().lines >= count);
        self.tuples()
    }

    /// Waits for a log line that contains `text`, and returns the first.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.wait_until(&format!("`{text}` in the log"), || !self.log_lines(text).is_empty());
        self.log_lines(text).remove(0)
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    /// The most memory that it has had at once, in bytes, as the kernel counts it.
    #[track_caller]
    pub fn peak_memory(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak.and_then(|peak| peak.trim().parse::<usize>().ok()).expect("a process that is running") << 10
    }

    /// The CPU time of all its threads so far.
    pub fn cpu_time(&self) -> Duration {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid())).expect("a process that is running");
        let user_and_system = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        // Linux counts in hundredths of a second.
        user_and_system.map(|ticks| Duration::from_millis(10 * ticks.parse::<u64>().expect("a number"))).sum()
    }

    /// Whether it has not exited.
    pub fn is_running(&self) -> bool {
        self.exit().is_none()
    }

    /// Sends it a signal, unless it has exited.
    pub fn signal(&self, signal: Signal) -> &Spout {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child()), signal).expect("a delivered signal");
        }
        self
    }

    /// Sends SIGTERM, and requires exit code 0.
    #[track_caller]
    pub fn stop(&self) -> &Spout {
        assert!(self.is_running(), "spout had already exited");
        self.signal(Signal::TERM).succeeds()
    }

    /// Kills it with SIGKILL, and waits for it to exit.
    #[track_caller]
    pub fn kill(&self) -> &Spout {
        self.signal(Signal::KILL).wait();
        self
    }

    /// Waits for it to exit, and then reads all that it printed, even to a blocked stdout.
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        let status = wait_for("spout to exit", || self.exit());
        self.unblock();
        self.stdout.wait_for_end();
        self.stderr.wait_for_end();
        status
    }

    /// Waits for it to exit, and requires this code.
    #[track_caller]
    pub fn exits_with(&self, code: i32) -> &Spout {
        assert_eq!(self.wait().code(), Some(code), "spout's exit code");
        self
    }

    /// Waits for it to exit, and requires code 0.
    #[track_caller]
    pub fn succeeds(&self) -> &Spout {
        self.exits_with(0)
    }

    /// Requires `text` in the log so far.
    #[track_caller]
    pub fn logged(&self, text: impl AsRef<str>) -> &Spout {
        assert!(self.log().contains(text.as_ref()), "`{}` is not in the log", text.as_ref());
        self
    }

    /// Requires that `text` is not in the log so far.
    #[track_caller]
    pub fn never_logged(&self, text: impl AsRef<str>) -> &Spout {
        assert!(!self.log().contains(text.as_ref()), "`{}` is in the log", text.as_ref());
        self
    }

    fn exit(&self) -> Option<ExitStatus> {
        self.child().try_wait().expect("the child's status")
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Spout {
    fn drop(&mut self) {
        let mut child = self.child();
        let _ = child.kill();
        let _ = child.wait();
        self.close_stdout();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- spout {} (pid {}) logged {} lines:\n{tail}", self.title, child.id(), lines.len());
        }
    }
}

/// A pipe, read by a thread for as many lines as it is allowed.
struct Capture {
    shared: Arc<(Mutex<Captured>, Condvar)>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Captured {
    bytes: Vec<u8>,
    lines: usize,
    allowance: usize,
    closed: bool,
}

impl Capture {
    fn start(pipe: impl Read + Send + 'static, allowance: usize) -> Capture {
        let shared = Arc::new((Mutex::new(Captured { allowance, ..Captured::default() }), Condvar::new()));
        let theirs = Arc::clone(&shared);
        let thread = thread::spawn(move || {
            let (state, changed) = &*theirs;
            let blocked = |state: &mut Captured| state.allowance == 0 && !state.closed;
            let mut pipe = BufReader::new(pipe);
            let mut line = Vec::new();
            while !changed.wait_while(state.lock().unwrap(), blocked).unwrap().closed {
                if !matches!(pipe.read_until(b'\n', &mut line), Ok(1..)) {
                    break;
                }
                let mut state = state.lock().unwrap();
                state.bytes.append(&mut line);
                state.lines += 1;
                state.allowance = state.allowance.saturating_sub(1);
            }
        });
        Capture { shared, thread }
    }

    fn state(&self) -> MutexGuard<'_, Captured> {
        self.shared.0.lock().unwrap()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.state().bytes).into_owned()
    }

    fn change(&self, change: impl FnOnce(&mut Captured)) {
        change(&mut self.state());
        self.shared.1.notify_all();
    }

    fn wait_for_end(&self) {
        wait_until("the end of spout's output", || self.thread.is_finished() || self.state().allowance == 0);
    }
}
