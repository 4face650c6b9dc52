//! A bolt's process, which never outlives Spout.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::model::printable;

/// A longer line on stderr is logged in pieces.
const MAX_LINE: u64 = 1000;

/// How long a bolt has to exit by itself once its input is closed.
pub(super) const GRACE: Duration = Duration::from_secs(2);

/// Waits for Spout's end of its input to close, as it does even on `kill -9`, then kills its own process group.
const GUARD: &str = r#"read _; sleep 2; rm -rf -- "$0"; kill -s KILL 0"#;

/// A running command. Dropping it kills the command and all that it started.
pub(super) struct Child {
    process: tokio::process::Child,
    group: Pid,
    pid_dir: TempDir,
    /// Gives the last line of stderr, once that closes.
    last_words: JoinHandle<Option<String>>,
    _guard: Option<tokio::process::Child>,
}

impl Child {
    /// Starts `command` in `dir`, in a process group of its own, which a terminal's Ctrl-C does not reach.
    pub(super) fn spawn(command: &[String], dir: &Path) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let (program, arguments) = command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let pid_dir = tempfile::Builder::new().prefix("spout-bolt-").tempdir()?;
        let mut process = Command::new(program)
            .args(arguments)
            .current_dir(Path::new(".").join(dir))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let group = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).expect("it was not waited for");
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let _guard = guard(group, pid_dir.path());
        Ok((Self { process, group, pid_dir, last_words: tokio::spawn(log_lines(stderr)), _guard }, stdin, stdout))
    }

    pub(super) fn pid_dir(&self) -> &Path {
        self.pid_dir.path()
    }

    /// Waits for the command to exit, then kills what it left behind, which may be holding its pipes open.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await;
        self.kill();
        status
    }

    /// Gives the command time to exit, and says how it did. Its output is read meanwhile, so that it cannot block.
    pub(super) async fn finish(mut self, mut stdout: ChildStdout) -> String {
        let mut nowhere = tokio::io::sink();
        let exit = async { tokio::join!(self.wait(), tokio::io::copy(&mut stdout, &mut nowhere)).0 };
        let how = match timeout(GRACE, exit).await {
            Ok(Ok(status)) => match (status.code(), status.signal()) {
                (Some(code), _) => format!("exited with status {code}"),
                (_, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
            },
            _ => "closed its output".to_owned(),
        };
        self.kill();
        match timeout(GRACE, &mut self.last_words).await {
            Ok(Ok(Some(words))) => format!("{how} (its last line on stderr: {words})"),
            _ => how,
        }
    }

    fn kill(&self) {
        // The only failure is a group with nobody left in it.
        let _ = kill_process_group(self.group, Signal::KILL);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

fn guard(group: Pid, pid_dir: &Path) -> Option<tokio::process::Child> {
    Command::new("/bin/sh")
        .args(["-c", GUARD])
        .arg(pid_dir)
        .process_group(group.as_raw_nonzero().get())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .inspect_err(|error| tracing::warn!("cannot run /bin/sh, so a hung bolt would survive kill -9: {error}"))
        .ok()
}

async fn log_lines(stderr: ChildStderr) -> Option<String> {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut last = None;
    while (&mut stderr).take(MAX_LINE).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        let text = printable(String::from_utf8_lossy(&line).trim_end());
        if !text.is_empty() {
            tracing::info!("bolt: {text}");
            last = Some(text);
        }
        line.clear();
    }
    last
}
