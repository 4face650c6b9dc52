//! How the process's file descriptors are divided between the API, the server itself and the tenants.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const MAX_API_CONNECTIONS: usize = 512;

/// The state folder, uploads, the compiler's pipes and the runtimes need these.
const FOR_SERVER: usize = 128;

/// Each pipeline holds dozens of sockets and pipes, and the usual soft limit is 1024.
pub(crate) fn raise_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

pub(crate) fn for_api() -> usize {
    (limit() / 8).clamp(1, MAX_API_CONNECTIONS)
}

/// What each of this many `tenants` gets, once the others have the descriptors that are `named` for them.
pub(crate) fn equal_share(tenants: usize, named: usize) -> usize {
    limit().saturating_sub(for_api() + FOR_SERVER + named) / tenants.max(1)
}

fn limit() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}
