//! Tenants' watched folders, in which each `.toml` file is a pipeline.
//!
//! They are polled, which also works on network and container volumes, and sees through any switch of symlinks.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use spouthost::config::Bundle;
use spouthost::invalid;
use tokio::sync::oneshot::error::TryRecvError;

use super::account::Account;
use super::auth::Caller;
use super::hosted::Outcome;
use super::server::Server;

/// A change counts once it has lasted this long, so that a file is not read while it is being written.
pub(super) const INTERVAL: Duration = Duration::from_millis(500);
/// A file that was refused may have been refused for want of memory or disk.
const RETRY: Duration = Duration::from_secs(30);
/// More entries than this are a mistake, and would slow every scan.
const MAX_ENTRIES: usize = 20_000;

/// By tenant.
#[derive(Default)]
pub(super) struct Folders(BTreeMap<String, Folder>);

struct Folder {
    account: Arc<Account>,
    path: PathBuf,
    files: BTreeMap<String, Watched>,
    /// The pipelines that had no file at the last scan.
    orphans: BTreeSet<String>,
    is_unreadable: bool,
}

/// A pipeline file, with the files that it names.
struct Watched {
    pipeline: String,
    stamps: BTreeMap<PathBuf, Option<Stamp>>,
    due: Option<Instant>,
    deploying: Option<Outcome<()>>,
}

/// The device, inode, size and time of last change, which no program can set.
type Stamp = (u64, u64, u64, i64, i64);

impl Folders {
    pub(super) fn scan(&mut self, server: &Arc<Server>) {
        let mut known = std::mem::take(&mut self.0);
        for account in server.accounts(&Caller::admin()) {
            let Some(path) = account.rules().pipelines.clone() else { continue };
            let name = account.name.clone();
            let old = known.remove(&name).filter(|old| old.path == path && Arc::ptr_eq(&old.account, &account));
            let (files, orphans) = Default::default();
            let mut folder = old.unwrap_or(Folder { account, path, files, orphans, is_unreadable: false });
            folder.scan(server);
            self.0.insert(name, folder);
        }
    }

    /// For when the rules have changed.
    pub(super) fn retry_now(&mut self) {
        let files = self.0.values_mut().flat_map(|folder| folder.files.values_mut());
        files.for_each(|file| file.due = file.due.map(|due| due.min(Instant::now() + INTERVAL)));
    }
}

impl Folder {
    fn scan(&mut self, server: &Arc<Server>) {
        let listing = pipeline_files(&self.path);
        if let (Err(error), false) = (&listing, self.is_unreadable) {
            tracing::error!(
                "cannot read {:?}, so tenant {}'s pipelines stay as they are: {error}",
                self.path,
                self.account.name
            );
        }
        self.is_unreadable = listing.is_err();
        let Ok(names) = listing else { return };

        let pipelines = server.pipelines(&Caller::tenant(&self.account.name));
        self.files.retain(|name, _| names.contains(name));
        for name in &names {
            let mut file = self.files.remove(name).unwrap_or_else(|| {
                let deployed = pipelines.iter().find(|hosted| hosted.view().file.as_ref() == Some(name));
                Watched::new(
                    deployed.map_or(&name[..name.len() - ".toml".len()], |hosted| &hosted.name),
                    self.path.join(name),
                )
            });
            if file.is_due() {
                self.deploy(name, &mut file, server);
            }
            self.files.insert(name.clone(), file);
        }

        // Editors take a file away for a moment as they save it, so one scan without it is not enough.
        let had_no_file = std::mem::take(&mut self.orphans);
        for hosted in pipelines.iter().filter(|hosted| hosted.view().file.is_some()) {
            if self.files.values().all(|file| file.pipeline != hosted.name) {
                self.orphans.insert(hosted.name.clone());
                if had_no_file.contains(&hosted.name) {
                    drop(hosted.submit(|supervisor| supervisor.remove()));
                }
            }
        }
    }

    fn deploy(&self, name: &str, file: &mut Watched, server: &Arc<Server>) {
        let mut stamps = BTreeMap::new();
        let bundle = Bundle::read_inside(&self.path, name.as_ref(), |path| {
            stamps.insert(path.clone(), stamp(&path));
        });
        // A file that is named for the first time must stand still too.
        let is_settled = stamps.keys().all(|path| file.stamps.get(path) == Some(&stamp(path)));
        (file.stamps, file.due) = (stamps, Some(Instant::now() + if is_settled { RETRY } else { INTERVAL }));
        if !is_settled {
            return;
        }
        let bundle = bundle.and_then(|bundle| match self.owner_of(&bundle.name) {
            Some(other) => Err(invalid!("{name:?} names its pipeline {:?}, as {other:?} does", bundle.name)),
            None => Ok(bundle),
        });
        if let Ok(bundle) = &bundle {
            file.pipeline = bundle.name.clone();
        }
        let hosted = match server.find_or_add(&self.account, &file.pipeline) {
            Ok(hosted) => hosted,
            Err(error) => return tracing::error!("tenant {}'s file {name:?} is refused: {error}", self.account.name),
        };
        let name = name.to_owned();
        hosted.update(|view| _ = view.file.get_or_insert(name.clone()));
        file.deploying = Some(hosted.submit(move |supervisor| {
            let deployed =
                bundle.map_err(Into::into).and_then(|bundle| supervisor.deploy(bundle.text, &bundle.files, Some(name)));
            deployed.map(drop).inspect_err(|error| supervisor.report(format!("its file is refused: {error}")))
        }));
    }

    /// The file that `pipeline` has been deployed from, unless it has changed since.
    fn owner_of(&self, pipeline: &str) -> Option<&String> {
        let is_deployed = |file: &Watched| file.due.is_none() || file.deploying.is_some();
        self.files.iter().find(|(_, file)| file.pipeline == pipeline && is_deployed(file)).map(|(name, _)| name)
    }
}

impl Watched {
    fn new(pipeline: &str, path: PathBuf) -> Self {
        let (stamps, due) = ([(path.clone(), stamp(&path))].into(), Some(Instant::now() + INTERVAL));
        Self { pipeline: pipeline.into(), stamps, due, deploying: None }
    }

    fn is_due(&mut self) -> bool {
        match self.deploying.as_mut().map(Outcome::try_recv) {
            Some(Err(TryRecvError::Empty)) => return false,
            Some(Ok(Ok(()))) => self.due = None,
            _ => {}
        }
        self.deploying = None;
        for (path, old) in &mut self.stamps {
            if std::mem::replace(old, stamp(path)) != *old {
                self.due = Some(Instant::now() + INTERVAL);
            }
        }
        self.due.is_some_and(|due| due <= Instant::now())
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// Hidden files are editors' and volumes' own.
fn pipeline_files(folder: &Path) -> io::Result<BTreeSet<String>> {
    let entries = fs::read_dir(folder)?.take(MAX_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
    if entries.len() > MAX_ENTRIES {
        return Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries")));
    }
    let names = entries.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.') && name.to_ascii_lowercase().ends_with(".toml")).collect())
}
