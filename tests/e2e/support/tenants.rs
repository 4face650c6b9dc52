//! A server with two tenants.

use spouthost_tests::{Server, Topic, plugin, unique};

pub(crate) const ACME: &str = "the-token-of-acme";
pub(crate) const GLOBEX: &str = "the-token-of-globex";

pub(crate) fn two_tenants() -> Server {
    two_tenants_with("")
}

pub(crate) fn two_tenants_with(more_for_acme: &str) -> Server {
    let tenant = |name, token| format!("[tenant.{name}]\ntoken = '{token}'\nread = ['.*']\nwrite = ['.*']\n");
    Server::start(&format!("{}cpu = 0.75\n{more_for_acme}\n{}", tenant("acme", ACME), tenant("globex", GLOBEX)))
}

/// Deploys the scripted plugin on `input`, with these further keys, and returns the pipeline's name.
pub(crate) fn deploy(server: &Server, token: &str, input: &Topic, more: &str) -> String {
    let name = unique("orders");
    let sink = if more.contains("sink") { "" } else { "sink = [{ type = 'drop' }]" };
    server.write("scripted.wasm", std::fs::read(plugin("scripted")).unwrap());
    let text = format!("source.topics = ['{input}']\ntransform = [{{ plugin = 'scripted.wasm' }}]\n{sink}\n{more}");
    server.write(&format!("{name}.toml"), text);
    server.spout(token, ["deploy", &format!("{name}.toml")]).succeeds();
    name
}
