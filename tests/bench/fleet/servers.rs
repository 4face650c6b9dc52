//! The fleet's servers. Each compiles for itself, as it would on a machine of its own.

use std::fs;

use spouthost_tests::Server;

pub(super) const NAMES: [&str; 3] = ["server-a", "server-b", "server-c"];
pub(super) const TENANT: &str = "acme";

/// Kafka knows the server's clients by its name.
pub(super) fn start(fleet: &str, name: &str) -> Server {
    let mut server = Server::start(&format!(
        "kafka.'client.id' = '{name}'\n\
         [fleet]\ntopic = '{fleet}'\nsecret = 'the-secret-of-the-fleet'\nname = '{name}'\n\
         [tenant.{TENANT}]\nread = ['.*']\nwrite = ['.*']\nmemory = '4GiB'\nmax_pipelines = 10000"
    ));
    // Its first process has the cache that all tests share.
    server.process().stop();
    launch(&mut server);
    server
}

pub(super) fn launch(server: &mut Server) {
    server.restart_with(server.command().env("SPOUT_CACHE", server.folder().join("cache")));
}

pub(super) fn wipe(server: &Server) {
    for folder in ["state", "cache"] {
        fs::remove_dir_all(server.folder().join(folder)).expect("a folder that the server has made");
    }
}
