//! Tells when files have changed, for `spout run`'s plugins and for tenants' watched folders.
//!
//! Files are polled. That sees a write, a rename and a switched symlink alike, also on network and container volumes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Watches some files, and says when they should be read again.
pub struct Poller {
    /// The files at the last poll.
    seen: Stamps,
    /// The files as they were when they were last dealt with.
    handled: Option<Stamps>,
    /// A change counts once it has lasted this long, so that no file is read while it is being written.
    quiet_time: Duration,
    not_before: Instant,
}

/// How some files were at one moment. A file that was missing has no stamp.
#[derive(Clone, Default, PartialEq)]
pub struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

/// Any change to a file changes one of these.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    mtime: (i64, i64),
    /// No program can set this time back.
    ctime: (i64, i64),
}

impl Poller {
    /// The files count as changed until they are [marked](Self::mark_handled).
    pub fn new(files: Stamps, quiet_time: Duration) -> Self {
        Self { seen: files, handled: None, quiet_time, not_before: Instant::now() + quiet_time }
    }

    /// Looks at the files. Returns whether they have changed, and have been quiet since.
    pub fn poll(&mut self) -> bool {
        self.watch(self.seen.renewed());
        !self.is_handled() && self.not_before <= Instant::now()
    }

    /// Watches these files from now on.
    pub fn watch(&mut self, files: Stamps) {
        if files != self.seen {
            self.seen = files;
            self.not_before = Instant::now() + self.quiet_time;
        }
    }

    /// The files at the last poll.
    pub fn seen(&self) -> &Stamps {
        &self.seen
    }

    /// Notes that the files of the last poll were dealt with, so that only a further change counts.
    pub fn mark_handled(&mut self) {
        self.handled = Some(self.seen.clone());
    }

    /// Makes the files count as changed, though they are as they were.
    pub fn mark_changed(&mut self) {
        self.handled = None;
    }

    /// Makes the files count as changed after `wait`, or as usual if they do change.
    pub fn retry_after(&mut self, wait: Duration) {
        self.mark_changed();
        self.not_before = Instant::now() + wait;
    }

    /// Cuts a wait for a retry down to the quiet time.
    pub(crate) fn retry_soon(&mut self) {
        self.not_before = self.not_before.min(Instant::now() + self.quiet_time);
    }

    pub(crate) fn is_handled(&self) -> bool {
        self.handled.as_ref() == Some(&self.seen)
    }
}

impl Stamps {
    /// Looks at each of the files.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self(paths.into_iter().map(|path| (path.clone(), Stamp::of(path))).collect())
    }

    /// Whether every file is still as it was.
    pub fn are_current(&self) -> bool {
        self.renewed() == *self
    }

    pub(crate) fn add(&mut self, path: &Path) {
        self.0.insert(path.into(), Stamp::of(path));
    }

    /// The same files, as they are at this moment.
    pub(crate) fn renewed(&self) -> Self {
        Self::of(self.0.keys())
    }

    /// Whether each file of `other` is among these, with the same stamp.
    pub(crate) fn include(&self, other: &Self) -> bool {
        other.0.iter().all(|(path, stamp)| self.0.get(path) == Some(stamp))
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            mtime: (file.mtime(), file.mtime_nsec()),
            ctime: (file.ctime(), file.ctime_nsec()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEVER: Duration = Duration::from_secs(3600);

    #[test]
    fn a_write_a_switched_symlink_and_a_removal_each_count_until_they_are_handled() {
        let folder = tempfile::tempdir().unwrap();
        let [link, old, new] = ["link", "old", "new"].map(|name| folder.path().join(name));
        let point_at = |target| {
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(target, &link).unwrap();
        };
        fs::write(&old, "a").unwrap();
        fs::write(&new, "bb").unwrap();
        point_at(&old);
        let mut poller = Poller::new(Stamps::of([&link]), Duration::ZERO);
        let mut expect_a_change = || {
            assert!(poller.poll() && poller.poll());
            poller.mark_handled();
            assert!(!poller.poll());
        };
        expect_a_change();
        fs::write(&old, "aa").unwrap();
        expect_a_change();
        point_at(&new);
        expect_a_change();
        fs::remove_file(&new).unwrap();
        expect_a_change();
    }

    #[test]
    fn a_change_waits_for_quiet_and_a_retry_for_its_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let mut slow = Poller::new(Stamps::of([&path]), NEVER);
        slow.retry_after(Duration::ZERO);
        let mut quick = Poller::new(Stamps::of([&path]), Duration::ZERO);
        quick.retry_after(NEVER);
        assert_eq!((slow.poll(), quick.poll()), (true, false));

        fs::write(&path, "a").unwrap();
        assert_eq!((slow.poll(), quick.poll()), (false, true));
    }
}
