//! Tenants' watched folders, in which each `.toml` file is a pipeline.
//!
//! Each folder has a thread of its own, so that a large or hanging one holds up nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, io, thread};

use spouthost::config::Bundle;
use spouthost::invalid;
use spouthost::sandbox::Turn;
use tokio::sync::oneshot::error::TryRecvError;

use crate::poller::{Poller, Stamps};
use crate::server::Server;
use crate::supervisor::{ChangeRequest, Command, Hosted, Outcome, WatchedFile};
use crate::tenants::{Account, Caller};
use crate::upload::Upload;

/// How often a folder is scanned, and for how long a changed file must be quiet.
const INTERVAL: Duration = Duration::from_millis(500);
/// A refused file is tried again after this long, as the cause may have been a lack of memory or disk.
const RETRY: Duration = Duration::from_secs(30);
/// More entries than this are a mistake, and would slow every scan.
const MAX_ENTRIES: usize = 20_000;

/// The watcher of each tenant that has a folder.
#[derive(Default)]
pub(crate) struct Folders(BTreeMap<String, Watcher>);

/// A folder's thread, which ends when this is dropped.
struct Watcher {
    account: Arc<Account>,
    path: PathBuf,
    new_rules: Sender<()>,
}

/// What a folder's thread knows.
struct Folder {
    account: Arc<Account>,
    path: PathBuf,
    /// The files that are read, by name. There are no more than the tenant may have pipelines.
    files: BTreeMap<String, WatchedPipeline>,
    /// How many other files there were at the last scan. They are not read.
    surplus: usize,
    /// The pipelines that had no file at the last scan.
    orphans: BTreeSet<String>,
    /// The pipelines that have had a file here. In a fleet, another's file may have yet to reach this folder.
    seen: BTreeSet<String>,
    is_unreadable: bool,
    has_scanned: bool,
}

/// A pipeline file, with the files that it names.
struct WatchedPipeline {
    pipeline: String,
    poller: Poller,
    deploying: Option<Outcome<()>>,
    /// Its files as they were when the server started, for as long as none has changed.
    at_start: Option<Stamps>,
}

impl Folders {
    /// Watches the folders that the tenants' present rules name, and no others.
    pub(crate) fn follow_rules(&mut self, server: &Arc<Server>) {
        let mut known = std::mem::take(&mut self.0);
        for account in server.accounts(&Caller::admin()) {
            let Some(path) = account.rules().pipelines.clone() else { continue };
            let name = account.name.clone();
            let watcher = match known.remove(&name) {
                Some(old) if old.path == path && Arc::ptr_eq(&old.account, &account) && old.note_new_rules() => Ok(old),
                _ => Watcher::start(account, path, server.clone()),
            };
            match watcher {
                Ok(watcher) => drop(self.0.insert(name, watcher)),
                Err(error) => tracing::error!("cannot watch tenant {name}'s folder until the next SIGHUP: {error}"),
            }
        }
    }
}

impl Watcher {
    fn start(account: Arc<Account>, path: PathBuf, server: Arc<Server>) -> io::Result<Self> {
        let (new_rules, news) = mpsc::channel();
        let folder = Folder {
            account: account.clone(),
            path: path.clone(),
            files: BTreeMap::new(),
            surplus: 0,
            orphans: BTreeSet::new(),
            seen: BTreeSet::new(),
            is_unreadable: false,
            has_scanned: false,
        };
        thread::Builder::new().name("spout-folder".into()).spawn(move || folder.watch(&server, &news))?;
        Ok(Self { account, path, new_rules })
    }

    /// Has refused files tried again. Returns whether the thread still runs.
    fn note_new_rules(&self) -> bool {
        self.new_rules.send(()).is_ok()
    }
}

impl Folder {
    fn watch(mut self, server: &Arc<Server>, new_rules: &Receiver<()>) {
        loop {
            self.scan(server);
            match new_rules.recv_timeout(INTERVAL) {
                Ok(()) => {
                    for file in self.files.values_mut() {
                        file.poller.retry_soon();
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn scan(&mut self, server: &Arc<Server>) {
        let listing = pipeline_files(&self.path);
        if let Err(error) = &listing
            && !self.is_unreadable
        {
            tracing::error!(
                "cannot read {:?}, so tenant {}'s pipelines stay as they are: {error}",
                self.path,
                self.account.name
            );
        }
        self.is_unreadable = listing.is_err();
        let Ok(names) = listing else { return };

        let pipelines = server.pipelines(&Caller::tenant(&self.account.name));
        self.choose_files(&names, &pipelines);
        let is_first_scan = !std::mem::replace(&mut self.has_scanned, true);
        for name in &names {
            let Some(mut file) = self.files.remove(name) else { continue };
            if is_first_scan {
                file.at_start = Some(Stamps::of([&self.path.join(name)]));
            }
            if file.is_due() {
                self.deploy(name, &mut file, server);
            }
            self.files.insert(name.clone(), file);
        }

        // Editors take a file away for a moment as they save it, so one scan without it is not enough.
        let had_no_file = std::mem::take(&mut self.orphans);
        self.seen.retain(|name| pipelines.iter().any(|hosted| hosted.name == *name));
        self.seen.extend(self.files.values().map(|file| file.pipeline.clone()));
        for hosted in pipelines.iter().filter(|hosted| hosted.view().file.is_some()) {
            let may_remove = server.fleet().is_none() || self.seen.contains(&hosted.name);
            if may_remove && self.files.values().all(|file| file.pipeline != hosted.name) {
                self.orphans.insert(hosted.name.clone());
                if had_no_file.contains(&hosted.name) {
                    drop(hosted.submit(|reply| Command::Remove(ChangeRequest::of_watched_folder(), reply)));
                }
            }
        }
    }

    /// Watches the files that have a pipeline, and then others for as long as the tenant may have more.
    fn choose_files(&mut self, names: &BTreeSet<String>, pipelines: &[Arc<Hosted>]) {
        self.files.retain(|name, _| names.contains(name));
        let deployed: BTreeMap<_, _> = (pipelines.iter())
            .map(|hosted| (hosted.view().file.unwrap_or_else(|| format!("{}.toml", hosted.name)), &hosted.name))
            .collect();
        for (name, pipeline) in deployed.into_iter().filter(|(name, _)| names.contains(name)) {
            self.files.entry(name).or_insert_with_key(|name| WatchedPipeline::new(pipeline, self.path.join(name)));
        }
        let most = self.account.rules().max_pipelines;
        let others: Vec<_> = names.iter().filter(|name| !self.files.contains_key(*name)).collect();
        let room = most.saturating_sub(self.files.len()).min(others.len());
        let (chosen, unread) = others.split_at(room);
        for &name in chosen {
            self.files
                .insert(name.clone(), WatchedPipeline::new(&name[..name.len() - ".toml".len()], self.path.join(name)));
        }
        let surplus = unread.len();
        if let Some(first) = unread.first()
            && surplus != self.surplus
        {
            tracing::error!(
                "tenant {} may have {most} pipelines at most, so {surplus} of its files are not read, such as \
                 {first:?}: remove some, or raise `max_pipelines`",
                self.account.name
            );
        }
        self.surplus = surplus;
    }

    /// Reads the file called `name` into its pipeline's name and upload. Each file that is tried is added to `stamps`.
    fn read(&self, name: &str, stamps: &mut Stamps, server: &Server) -> anyhow::Result<(String, Upload)> {
        let (mut turn, mut spool) = (None, server.spool());
        let opening = |path: PathBuf| {
            // The pipeline's text is the first file that is read, and the only one that is held in memory.
            turn.get_or_insert_with(|| Turn::wait(fs::metadata(&path).map_or(0, |file| file.len() as usize), 0));
            stamps.add(&path);
        };
        let keep =
            |file: &mut dyn io::Read| spool.append_all(file).map_err(|error| io::Error::other(format!("{error:#}")));
        let bundle = Bundle::copy_inside(&self.path, name.as_ref(), Bundle::MAX_UPLOADED_BYTES, opening, keep)?;
        Ok((bundle.name.clone(), Upload::from_bundle(bundle, spool)?))
    }

    fn deploy(&self, name: &str, file: &mut WatchedPipeline, server: &Arc<Server>) {
        let mut stamps = Stamps::default();
        let read = self.read(name, &mut stamps, server);
        // A file that is named for the first time must be quiet too.
        let is_quiet = file.poller.seen().include(&stamps.renewed());
        file.at_start = file.at_start.take().filter(|then| *then == then.renewed()).map(|_| stamps.clone());
        file.poller.watch(stamps);
        file.poller.retry_after(if is_quiet { RETRY } else { INTERVAL });
        if !is_quiet {
            return;
        }
        let upload = read.and_then(|(pipeline, upload)| {
            if let Some(other) = self.owner_of(&pipeline) {
                return Err(invalid!("{name:?} names its pipeline {pipeline:?}, as {other:?} does"));
            }
            file.pipeline = pipeline;
            Ok(upload)
        });
        let hosted = match server.find_or_add(&self.account, &file.pipeline) {
            Ok(hosted) => hosted,
            Err(error) => return tracing::error!("tenant {}'s file {name:?} is refused: {error}", self.account.name),
        };
        hosted.update(|view| _ = view.file.get_or_insert(name.into()));
        let watched = WatchedFile { name: name.into(), is_from_start: file.at_start.is_some() };
        file.deploying = Some(hosted.submit(|reply| Command::DeployFile { file: watched, upload, reply }));
    }

    /// The file that `pipeline` has been deployed from, unless it has changed since.
    fn owner_of(&self, pipeline: &str) -> Option<&String> {
        let is_deployed = |file: &WatchedPipeline| file.poller.is_handled() || file.deploying.is_some();
        self.files.iter().find(|(_, file)| file.pipeline == pipeline && is_deployed(file)).map(|(name, _)| name)
    }
}

impl WatchedPipeline {
    fn new(pipeline: &str, path: PathBuf) -> Self {
        Self {
            pipeline: pipeline.into(),
            poller: Poller::new(Stamps::of([&path]), INTERVAL),
            deploying: None,
            at_start: None,
        }
    }

    fn is_due(&mut self) -> bool {
        match self.deploying.as_mut().map(Outcome::try_recv) {
            Some(Err(TryRecvError::Empty)) => return false,
            Some(Ok(Ok(()))) => self.poller.mark_handled(),
            _ => {}
        }
        self.deploying = None;
        self.poller.poll()
    }
}

/// The names of a folder's `.toml` files. Hidden files are left out, as editors and volumes make them for themselves.
fn pipeline_files(folder: &Path) -> io::Result<BTreeSet<String>> {
    let entries = fs::read_dir(folder)?.take(MAX_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
    if entries.len() > MAX_ENTRIES {
        return Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries: move some into a folder below")));
    }
    let names = entries.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.') && name.to_ascii_lowercase().ends_with(".toml")).collect())
}
