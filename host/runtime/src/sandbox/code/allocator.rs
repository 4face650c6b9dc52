//! The C allocator, which Rust and the C libraries share.
//!
//! glibc's allocator has up to eight arenas for each core, and keeps up to 64 MiB of freed memory in each. Work that is
//! done on one thread after another would add up in them.

use crate::config::Transport;

/// While this lives, the allocator keeps little of what is freed. There should be one at a time.
pub(super) struct PromptRelease(());

/// The allocator's threshold for giving a block its own mapping: as it starts, and above any usual batch or fetch.
const LOW_THRESHOLD: i32 = 128 << 10;
const HIGH_THRESHOLD: i32 = 8 << 20;

const MAX_ARENAS: usize = 4;

/// Suits the allocator to a process that fetches on `transport`. Each thread that has started already keeps its arena.
///
/// A batch is made on one thread and freed on another, and few arenas let the next one use the same memory. librdkafka
/// allocates for each record instead, and its threads would queue for a shared arena's lock.
pub fn tune_allocator(transport: Transport) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let is_limited = transport != Transport::Librdkafka && std::env::var_os("MALLOC_ARENA_MAX").is_none();
    tune(HIGH_THRESHOLD, is_limited.then_some((cores / 2).clamp(1, MAX_ARENAS) as i32));
}

impl PromptRelease {
    pub(super) fn start() -> Self {
        tune(LOW_THRESHOLD, None);
        Self(())
    }
}

impl Drop for PromptRelease {
    fn drop(&mut self) {
        tune(HIGH_THRESHOLD, None);
    }
}

/// Gives back what is free, and sets the threshold and the number of arenas.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "only C functions can tune the allocator")]
fn tune(threshold: i32, arenas: Option<i32>) {
    // SAFETY: these take no pointer, lock the arenas themselves, and leave every block that is in use as it is.
    unsafe {
        libc::malloc_trim(0);
        libc::mallopt(libc::M_MMAP_THRESHOLD, threshold);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * threshold);
        if let Some(arenas) = arenas {
            libc::mallopt(libc::M_ARENA_MAX, arenas);
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn tune(_threshold: i32, _arenas: Option<i32>) {}
