//! Programs that print a credential.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Runs `command` on a short `input`, and kills it if it is given up on. Its stderr is dropped, as it may hold a secret.
pub(crate) async fn output_of(command: &mut Command, input: &str) -> io::Result<(ExitStatus, Vec<u8>)> {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn()?;
    // A program may end without reading, and is judged by what it prints.
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input.as_bytes()).await.ok();
    }
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
    }
    Ok((child.wait().await?, output))
}
