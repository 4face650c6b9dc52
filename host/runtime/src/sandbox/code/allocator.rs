//! The C allocator, which Rust and the C libraries share.
//!
//! glibc's allocator keeps up to 64 MiB of freed memory in each of its arenas. Large work that is done on one thread after
//! another would add up in them.

/// While this lives, the allocator keeps little of what is freed. There should be one at a time.
pub(super) struct PromptRelease(());

/// The allocator's threshold for giving a block its own mapping: as it starts, and as high as it raises it by itself.
const LOW_THRESHOLD: i32 = 128 << 10;
const HIGH_THRESHOLD: i32 = 32 << 20;

impl PromptRelease {
    pub(super) fn start() -> Self {
        trim_and_set_threshold(LOW_THRESHOLD);
        Self(())
    }
}

impl Drop for PromptRelease {
    fn drop(&mut self) {
        trim_and_set_threshold(HIGH_THRESHOLD);
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "only C functions can tune the allocator")]
fn trim_and_set_threshold(bytes: i32) {
    // SAFETY: these take no pointer, lock the arenas themselves, and leave every block that is in use as it is.
    unsafe {
        libc::malloc_trim(0);
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * bytes);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn trim_and_set_threshold(_bytes: i32) {}
