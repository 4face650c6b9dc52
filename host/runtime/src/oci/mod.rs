//! Pulls plugins from OCI registries, and checks them against their digests.

mod challenge;
mod login;
mod manifest;
mod route;
mod session;

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytesize::ByteSize;
use sha2::{Digest, Sha256};

use self::manifest::Layer;
use self::session::Session;
use crate::config::{OciReference, OciRules};
use crate::invalid;
use crate::model::io_runtime;

const MAX_TIME: Duration = Duration::from_secs(300);
const CANCEL_POLL: Duration = Duration::from_millis(100);
const WASM_MAGIC: &[u8] = b"\0asm";

/// Keeps manifests and plugins by their SHA-256. Whoever shares one can read all that is in it.
pub trait Cache: Sync {
    /// The file, if it is there and undamaged.
    fn find(&self, sha256: &str) -> Option<File>;

    /// Keeps `contents`, which have been checked.
    fn keep(&self, sha256: &str, contents: impl Read + Seek) -> anyhow::Result<()>;
}

/// The terms of a pull.
pub struct Pull<'a, C> {
    /// What is found here is not fetched, and what is fetched is kept here.
    pub cache: &'a C,
    /// The most that the plugin may hold.
    pub max_bytes: usize,
    /// A tenant's rules. With none, any registry is asked.
    pub rules: Option<&'a OciRules>,
    /// Is asked now and then whether to give up.
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

/// What a pull has found.
pub struct Pulled {
    /// The reference, with its digest.
    pub reference: OciReference,
    /// The SHA-256 of the plugin's file.
    pub sha256: String,
}

impl<C: Cache> Pull<'_, C> {
    /// Writes the plugin into `wasm`, which is empty. This blocks.
    pub fn run(
        &self,
        reference: &OciReference,
        wasm: &mut (impl Read + Write + Seek + Send),
    ) -> anyhow::Result<Pulled> {
        if self.rules.is_some_and(|rules| !rules.allow(reference)) {
            return Err(invalid!(
                "the server may not pull it: its host file needs \"{}/{}\", or a prefix of that, in the tenant's `oci`",
                reference.registry(),
                reference.repository()
            ));
        }
        let (runtime, span) = (io_runtime()?, tracing::Span::current());
        let work = async {
            tokio::select! {
                biased;
                () = self.cancelled() => bail!("the pull was stopped"),
                () = tokio::time::sleep(MAX_TIME) => bail!("the pull took over {MAX_TIME:?}"),
                pulled = self.pull(reference, wasm) => pulled,
            }
        };
        // The caller's thread may belong to another runtime, on which this one cannot be entered.
        let pulled = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("spout-pull".into());
            let thread = thread.spawn_scoped(scope, || span.in_scope(|| runtime.block_on(work)))?;
            thread.join().map_err(|_| anyhow!("the pull's thread has failed"))?
        })?;
        if pulled.reference != *reference {
            tracing::info!("pinned {}", pulled.reference);
        }
        Ok(pulled)
    }

    async fn cancelled(&self) {
        while !(self.is_cancelled)() {
            tokio::time::sleep(CANCEL_POLL).await;
        }
    }

    async fn pull(&self, reference: &OciReference, wasm: &mut (impl Read + Write + Seek)) -> anyhow::Result<Pulled> {
        let mut session = Session::new(reference, self.rules)?;
        let manifest = match reference.digest().and_then(|digest| self.cache.find(digest)) {
            Some(file) => manifest::read(file)?,
            None => manifest::fetch(&mut session, reference).await?,
        };
        let layer = manifest::only_layer(&manifest)?;
        if layer.size > self.max_bytes as u64 {
            let (size, most) = (ByteSize(layer.size), self.max_bytes >> 20);
            return Err(invalid!("it holds {size}, and a plugin may hold {most} MiB"));
        }
        let has_size = |file: &File| file.metadata().is_ok_and(|metadata| metadata.len() == layer.size);
        match self.cache.find(&layer.sha256).filter(has_size) {
            Some(mut file) => drop(io::copy(&mut file, wasm).context("cannot copy it from the cache")?),
            None => {
                download(&mut session, &layer, wasm).await?;
                wasm.rewind()?;
                self.cache.keep(&layer.sha256, &mut *wasm)?;
            }
        }
        let digest = format!("{:x}", Sha256::digest(&manifest));
        if self.cache.find(&digest).is_none() {
            self.cache.keep(&digest, Cursor::new(manifest))?;
        }
        wasm.rewind()?;
        Ok(Pulled { reference: reference.with_digest(digest), sha256: layer.sha256 })
    }
}

async fn download(session: &mut Session<'_>, layer: &Layer, wasm: &mut impl Write) -> anyhow::Result<()> {
    let path = format!("blobs/sha256:{}", layer.sha256);
    let answer = session.get(&path, "*/*").await?;
    let mut answer =
        answer.ok_or_else(|| invalid!("the registry has its manifest, but not its layer: push it again"))?;
    let (mut hash, mut start, mut size) = (Sha256::new(), Vec::<u8>::new(), 0);
    while let Some(chunk) = answer.chunk().await? {
        size += chunk.len() as u64;
        ensure!(size <= layer.size, "its layer is longer than the {} bytes that its manifest gives", layer.size);
        start.extend(chunk.iter().take(WASM_MAGIC.len() - start.len()));
        hash.update(&chunk);
        wasm.write_all(&chunk).context("cannot write it to the disk")?;
    }
    ensure!(size == layer.size, "its layer is shorter than the {} bytes that its manifest gives", layer.size);
    ensure!(
        format!("{:x}", hash.finalize()) == layer.sha256,
        "its layer does not match its digest, so it was damaged or changed on the way or in the registry"
    );
    if start != WASM_MAGIC {
        return Err(invalid!("it is no plugin, as its layer is not WebAssembly: {}", manifest::HOW_TO_PUSH));
    }
    Ok(())
}
