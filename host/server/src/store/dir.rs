//! One pipeline's part of the state folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use spouthost::config::{Bundle, OciReference, Pipeline, TenantRules, unmask_credentials};
use spouthost::sandbox::{PluginSpec, Turn};
use spouthost::{Invalid, invalid};

use super::deployment::{self, Deployment};
use super::disk::{Staged, digest, make_folder, names_in, sync};
use crate::release::{Release, new_stage, override_settings};
use crate::upload::Upload;

const DEPLOYMENT: &str = "deployment.json";
/// The most that is read of a deployment, which is several times what the largest upload makes.
const MAX_DEPLOYMENT_BYTES: u64 = 64 << 20;

/// One pipeline's folder, which only its supervisor touches.
pub(crate) struct DeploymentDir {
    pub(super) files: PathBuf,
    /// Where it keeps what it has copied from Kafka.
    pub(crate) copies: PathBuf,
}

impl DeploymentDir {
    /// A folder that cannot be read counts as having a deployment, so that it is not pruned.
    pub(super) fn has_deployment(&self) -> bool {
        self.files.join(DEPLOYMENT).try_exists().unwrap_or(true)
    }

    pub(crate) fn load(&self) -> anyhow::Result<Option<Deployment>> {
        let file = match File::open(self.files.join(DEPLOYMENT)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let deployment = serde_json::from_reader(BufReader::new(file.take(MAX_DEPLOYMENT_BYTES)));
        let deployment: Deployment = deployment.ok().context("it is damaged")?;
        ensure!(deployment.format == deployment::FORMAT, "a newer Spout wrote it");
        Ok(Some(deployment.migrated()))
    }

    pub(crate) fn deployment_bytes(&self) -> u64 {
        self.files.join(DEPLOYMENT).metadata().map_or(0, |file| file.len())
    }

    /// Checks an upload, and keeps the files that its text names, and no others. The plugins that it names in registries
    /// are returned, and have yet to be pulled.
    ///
    /// A credential that is masked in its text is taken from the text that is `deployed`.
    pub(crate) fn put_release(
        &self,
        mut upload: Upload,
        deployed: &str,
        name: &str,
        rules: &TenantRules,
    ) -> anyhow::Result<(Release, BTreeSet<OciReference>)> {
        let turn = Turn::wait(upload.text_bytes().max(deployed.len()), 0);
        let text: Arc<str> = unmask_credentials(&upload.text()?, deployed)?.into();
        let mut paths = BTreeSet::new();
        let pipeline = Pipeline::parse_upload(&text, name, rules, &mut |path| {
            paths.insert(path.to_owned());
            read_schema(upload.file(path).map_err(|_| not_uploaded())?)
        })?;
        paths.extend(uploaded_paths(&pipeline, &upload)?);
        let references = pipeline.plugins().filter_map(PluginSpec::oci).collect();
        drop(pipeline);
        drop(turn);
        let mut files = BTreeMap::new();
        for path in paths {
            let sha256 = digest(upload.file(&path)?)?;
            self.put(&sha256, upload.file(&path)?)?;
            files.insert(path, sha256);
        }
        Ok((Release { text, files, swaps: BTreeMap::new() }, references))
    }

    /// Keeps a plugin or a file under its SHA-256.
    pub(crate) fn put(&self, sha256: &str, mut contents: impl Read) -> anyhow::Result<()> {
        if File::open(self.path(sha256)).and_then(digest).is_ok_and(|kept| kept == sha256) {
            return Ok(());
        }
        self.write(sha256, |file| io::copy(&mut contents, file).map(drop))?.commit()
    }

    /// Keeps the deployment's releases as files, for when they are older revisions.
    pub(crate) fn put_releases(&self, deployment: &Deployment) -> anyhow::Result<()> {
        let mut releases = deployment.previous.iter().chain([&deployment.current]);
        releases.try_for_each(|release| self.put(&release.sha256(), &release.to_json()[..]))
    }

    pub(crate) fn path(&self, sha256: &str) -> PathBuf {
        self.files.join(sha256)
    }

    /// The pipeline of `release`, with its files in this folder. A path in the text is only looked up among the files
    /// that came with it, so a tenant cannot name a file of the server.
    pub(crate) fn pipeline(&self, release: &Release, name: &str, rules: &TenantRules) -> anyhow::Result<Pipeline> {
        let _turn = Turn::wait(release.text.len(), 0);
        let mut pipeline = Pipeline::parse_stored(&release.text, name, rules, &mut |path| {
            read_schema(File::open(self.path(release.files.get(path).ok_or_else(not_uploaded)?))?)
        })?;
        for spec in pipeline.plugins_mut() {
            let wasm = spec.builtin().is_none().then_some(&mut spec.path);
            for path in spec.files.iter_mut().map(|(_, path)| path).chain(wasm) {
                let sha256 = release.files.get(&*path.to_string_lossy());
                *path = self.path(sha256.ok_or_else(|| invalid!("{path:?} is not among the uploaded files"))?);
            }
        }
        if pipeline.transforms.is_empty() {
            let added = release.swaps.keys().find(|stage| pipeline.plugins().all(|provider| provider.name != **stage));
            pipeline.transforms.extend(added.map(|stage| new_stage(stage, Some(rules.limits))));
        }
        for spec in pipeline.plugins_mut() {
            if let Some(swap) = release.swaps.get(&spec.name) {
                spec.path = if swap.is_builtin() { swap.plugin.clone().into() } else { self.path(&swap.plugin) };
                override_settings(spec, &swap.settings)?;
            }
        }
        Ok(pipeline)
    }

    /// Puts the tenant's own names for files in place of the server's.
    pub(crate) fn reword(&self, release: &Release, error: anyhow::Error) -> anyhow::Error {
        let swapped = release.swaps.iter().map(|(stage, swap)| (stage, &swap.plugin));
        let message = swapped.chain(&release.files).fold(format!("{error:#}"), |message, (name, sha256)| {
            message.replace(&*self.path(sha256).to_string_lossy(), &name.escape_debug().to_string())
        });
        if Invalid::is_cause_of(&error) { Invalid(message).into() } else { anyhow::Error::msg(message) }
    }

    /// Writes `deployment`, which takes effect when the result is committed.
    pub(crate) fn stage(&self, deployment: &Deployment) -> anyhow::Result<Staged> {
        self.put_releases(deployment)?;
        self.write(DEPLOYMENT, |file| Ok(serde_json::to_writer(file, deployment)?))
    }

    /// Forgets the deployment, so that [`prune`](Self::prune) can remove its files.
    pub(crate) fn remove(&self) -> anyhow::Result<()> {
        match fs::remove_file(self.files.join(DEPLOYMENT)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| sync(&self.files)).context("cannot change the server's state folder"),
        }
    }

    /// Removes all that neither `deployment` nor `also` names. What cannot be removed now is tried again next time.
    pub(crate) fn prune(&self, deployment: Option<&Deployment>, also: Option<&Release>) {
        let kept = deployment.iter().flat_map(|deployment| deployment.revisions.digests());
        let wanted: BTreeSet<_> = kept.chain(also.into_iter().flat_map(Release::digests)).chain([DEPLOYMENT]).collect();
        for name in names_in(&self.files).unwrap_or_default().iter().filter(|name| !wanted.contains(name.as_str())) {
            let _ = fs::remove_file(self.files.join(name));
        }
        if deployment.is_none() {
            self.remove_copies();
        }
        // This succeeds only if the folder is empty.
        let _ = fs::remove_dir(&self.files);
    }

    /// The pipeline must not be running. Only a file that is open counts against its tenant's `disk`.
    pub(crate) fn remove_copies(&self) {
        let _ = fs::remove_dir_all(&self.copies);
    }

    fn write(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<Staged> {
        let staged = make_folder(&self.files).and_then(|()| Staged::write(self.files.join(name), fill));
        staged.context("cannot write to the server's state folder")
    }
}

/// The paths of `pipeline` that came with it, each once.
fn uploaded_paths(pipeline: &Pipeline, upload: &Upload) -> anyhow::Result<BTreeSet<String>> {
    let data = || pipeline.plugins().flat_map(|spec| &spec.files).filter_map(|(_, path)| path.to_str());
    if data().filter_map(|path| upload.file_bytes(path)).sum::<u64>() > Bundle::MAX_BYTES as u64 {
        return Err(invalid!(
            "a pipeline's `files` may hold {} MiB together, and a file counts each time that it is named: name it once",
            Bundle::MAX_BYTES >> 20
        ));
    }
    let paths = data().chain(pipeline.plugins().filter(|spec| spec.is_file()).filter_map(|spec| spec.path.to_str()));
    Ok(paths.filter(|path| upload.file_bytes(path).is_some()).map(String::from).collect())
}

/// Reads one byte more than a schema may have, if there is one, so that the parser refuses it.
fn read_schema(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(Bundle::MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn not_uploaded() -> io::Error {
    io::Error::other("it is not among the uploaded files")
}
