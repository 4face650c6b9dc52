//! Compiles in a child process, as a small file can take the compiler any amount of time and memory.
//!
//! The child reads the plugin from stdin. It writes the code to stdout and exits 0, or the reason and exits [`REFUSED`],
//! or exits [`TOO_LARGE`].

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::NamedTempFile;

use super::clock::lower_priority;
use super::code::Code;
use super::engine::Engine;
use super::plugin::damaged;
use crate::invalid;
use crate::model::printable;

const MEMORY_VARIABLE: &str = "SPOUT_COMPILE_BYTES";
const TIME_VARIABLE: &str = "SPOUT_COMPILE_SECONDS";
const REFUSED: i32 = 3;
const TOO_LARGE: i32 = 4;
const MAX_CODE_BYTES: usize = 512 << 20;
const THREADS: u64 = 2;

/// How to start a child process that compiles, and what it may use.
#[derive(Clone, Debug)]
pub struct Compiler {
    program: PathBuf,
    args: Vec<String>,
    /// How long the child may take, by the wall clock.
    pub time: Duration,
    /// The bytes of memory that the child may use.
    pub memory: usize,
    /// The most that [`Plugin::description_bytes`](super::Plugin::description_bytes) may be. By default there is no limit.
    pub description: u64,
}

impl Compiler {
    /// With these `args`, `program` must call [`Compiler::serve`] and nothing else.
    ///
    /// What it writes is run as native code, so it must be as trusted as this program is, and is best this program.
    pub fn new(program: PathBuf, args: &[&str]) -> Self {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        Self { program, args, time: Duration::from_secs(300), memory: 2 << 30, description: u64::MAX }
    }

    /// Does the work of the child, and exits the process. It returns only with an error.
    pub fn serve() -> anyhow::Result<()> {
        let number = |name| std::env::var(name).ok().and_then(|text| text.parse().ok());
        // The parent enforces the time limit. This limit ends a child whose parent was killed.
        limit(Resource::Cpu, number(TIME_VARIABLE).map(|seconds: u64| seconds.saturating_mul(THREADS)))?;
        limit(Resource::Data, number(MEMORY_VARIABLE))?;
        limit(Resource::Core, Some(0))?;
        lower_priority(5);
        let mut wasm = Vec::new();
        io::stdin().read_to_end(&mut wasm)?;
        let compiled = Engine::shared()?.wasmtime.precompile_component(&wasm);
        let (answer, status) = match compiled {
            Ok(code) if code.len() > MAX_CODE_BYTES => (Vec::new(), TOO_LARGE),
            Ok(code) => (code, 0),
            Err(error) => (printable(&error.root_cause().to_string()).into_bytes(), REFUSED),
        };
        io::stdout().write_all(&answer).and_then(|()| io::stdout().flush())?;
        std::process::exit(status)
    }

    /// The native code of `wasm`. `file` is for [`Code::read`].
    pub(super) fn run(
        &self,
        mut wasm: impl Read + Send,
        file: impl FnOnce() -> Option<NamedTempFile> + Send,
    ) -> anyhow::Result<Code> {
        let mut child = self.command().spawn().with_context(|| format!("cannot start {:?}", self.program))?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("the child has no pipes")?;
        let (sender, answers) = crossbeam_channel::bounded(1);
        let answer = thread::scope(|scope| {
            scope.spawn(move || {
                // If the child dies early, its status says why.
                io::copy(&mut wasm, &mut input).ok();
                drop(input);
                sender.send(Code::read(output, file)).ok();
            });
            let answer = answers.recv_timeout(self.time);
            if answer.is_err() {
                let _ = child.kill();
            }
            answer
        });
        let status = child.wait()?;
        let answer = answer.map_err(|_| invalid!("compiling it took longer than the limit of {:?}", self.time))??;
        match (status.code(), answer) {
            (Some(0), code) => Ok(code),
            (Some(REFUSED), Code::Memory(reason)) => Err(damaged(&String::from_utf8_lossy(&reason))),
            (Some(TOO_LARGE), _) => {
                Err(invalid!("compiled, it is over the limit of {} MiB: leave out libraries", MAX_CODE_BYTES >> 20))
            }
            _ => {
                let limit = ByteSize(self.memory as u64);
                Err(invalid!("the compiler died ({status}), most likely at its limit of {limit} of memory"))
            }
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.env_clear().env("RAYON_NUM_THREADS", THREADS.to_string());
        command.env(MEMORY_VARIABLE, self.memory.to_string());
        command.env(TIME_VARIABLE, self.time.as_secs().saturating_add(1).to_string());
        command
    }
}

/// Lowers a limit of this process.
fn limit(resource: Resource, most: Option<u64>) -> io::Result<()> {
    let most = most.into_iter().chain(getrlimit(resource).current).min();
    Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
}
