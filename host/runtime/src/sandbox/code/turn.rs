//! Large uploads take turns, so that together they need no more memory than the largest.

use parking_lot::{Mutex, MutexGuard};

use super::allocator::PromptRelease;

/// Less than this costs so little that it need not wait.
const SMALL_FILE_BYTES: u64 = 1 << 20;

static TURN: Mutex<()> = Mutex::new(());

/// The right to do large work that no tenant's budget counts, which one thread of the process has at a time.
///
/// A thread that has one must not ask for another, as compiling a large plugin does.
#[must_use]
pub struct Turn {
    _release: PromptRelease,
    _held: MutexGuard<'static, ()>,
}

impl Turn {
    /// Longer text needs a turn, as it can take hundreds of times its size once it is parsed.
    pub const SMALL_TEXT_BYTES: usize = 32 << 10;

    /// Waits for the turn to parse so much text and to hold so much of files in memory. Little of each needs none.
    pub fn wait(text_bytes: usize, file_bytes: u64) -> Option<Self> {
        if text_bytes <= Self::SMALL_TEXT_BYTES && file_bytes <= SMALL_FILE_BYTES {
            return None;
        }
        let held = TURN.try_lock().unwrap_or_else(|| {
            tracing::info!("waiting for another large upload to be loaded");
            TURN.lock()
        });
        Some(Self { _release: PromptRelease::start(), _held: held })
    }
}
