//! An image's manifest, which names the plugin's file by its digest.

use std::io::Read;

use anyhow::ensure;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::session::Session;
use crate::config::{OciReference, sha256_of};
use crate::invalid;

pub(super) const HOW_TO_PUSH: &str = "push the .wasm file alone, as with `oras push HOST/NAME:TAG X.wasm`";

const MAX_BYTES: usize = 1 << 20;

/// A registry hides what is not listed here, so indexes are, and then get an error of their own.
const MEDIA_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";

/// The layer that is the plugin's file.
pub(super) struct Layer {
    pub(super) sha256: String,
    pub(super) size: u64,
}

#[derive(Deserialize)]
struct Manifest {
    layers: Option<Vec<Descriptor>>,
    /// Only an index has these.
    manifests: Option<Vec<Descriptor>>,
}

/// Its `urls` are not read, as they would let an image's author choose where the host connects.
#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    size: u64,
}

/// The manifest's bytes, checked against the digest that the reference gives, or else the registry.
pub(super) async fn fetch(session: &mut Session<'_>, reference: &OciReference) -> anyhow::Result<Vec<u8>> {
    let (kind, name) = match reference.digest() {
        Some(digest) => ("digest", format!("sha256:{digest}")),
        None => ("tag", reference.tag().unwrap_or_default().to_owned()),
    };
    let Some(answer) = session.get(&format!("manifests/{name}"), MEDIA_TYPES).await? else {
        let repository = reference.repository();
        return Err(invalid!("the registry has no such {kind} in {repository}, or no such repository: check both"));
    };
    let stated = answer.header("docker-content-digest").and_then(sha256_of);
    let bytes = answer.read_up_to(MAX_BYTES).await?;
    let bytes = bytes.ok_or_else(|| invalid!("it is no plugin, as its manifest is over {} MiB", MAX_BYTES >> 20))?;
    let actual = format!("{:x}", Sha256::digest(&bytes));
    ensure!(
        reference.digest().or(stated.as_deref()).is_none_or(|digest| digest == actual),
        "its manifest does not match its digest, so it was damaged or changed on the way or in the registry"
    );
    Ok(bytes)
}

/// A cached file of any size can be asked for as a manifest.
pub(super) fn read(file: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn only_layer(bytes: &[u8]) -> anyhow::Result<Layer> {
    let manifest = serde_json::from_slice(bytes).ok().filter(|_| bytes.len() <= MAX_BYTES);
    let Some(Manifest { layers, manifests }) = manifest else {
        return Err(invalid!("it does not name an image's manifest: check the registry's address, and any digest"));
    };
    if let Some(images) = manifests {
        let first = images.iter().find_map(|image| sha256_of(&image.digest));
        let example = first.map(|sha256| format!(", such as @sha256:{sha256}")).unwrap_or_default();
        return Err(invalid!("it is an index of images, and a plugin is one image: name that by its digest{example}"));
    }
    match &layers.unwrap_or_default()[..] {
        [Descriptor { digest, size }] => {
            let sha256 = sha256_of(digest).ok_or_else(|| invalid!("its layer's digest is not a SHA-256"))?;
            Ok(Layer { sha256, size: *size })
        }
        layers => Err(invalid!("it is no plugin, as it has {} layers: {HOW_TO_PUSH}", layers.len())),
    }
}
