//! `spout run --listen`: the API beside one pipeline, with no tenants and no state.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use spouthost::Control;
use spouthost::config::{Pipeline, Token};

use crate::api::Listener;
use crate::server::Server;
use crate::supervisor::{Hosted, Phase};

/// One pipeline's API, which is served until this is dropped.
pub struct Single {
    server: Arc<Server>,
    hosted: Arc<Hosted>,
    _listener: Listener,
}

impl Single {
    /// Serves health and metrics, and the whole API if `SPOUT_TOKEN` is set.
    pub fn listen(address: SocketAddr, pipeline: &Pipeline) -> anyhow::Result<Self> {
        let token = std::env::var_os("SPOUT_TOKEN").filter(|token| !token.is_empty());
        let token = token.map(|token| Token::new(&token.to_string_lossy())).transpose().context("SPOUT_TOKEN")?;
        if token.is_none() {
            tracing::info!("only health and metrics are served, as SPOUT_TOKEN is not set");
        } else if !address.ip().is_loopback() {
            tracing::warn!("SPOUT_TOKEN will cross the network in the clear");
        }
        let hosted = Arc::new(Hosted::unsupervised(&pipeline.name));
        hosted.update(|view| view.pipeline = Some(Arc::new(pipeline.clone())));
        let server = Arc::new(Server::for_one(hosted.clone(), token));
        let listener = Listener::bind(address, None)?;
        listener.serve(server.clone());
        Ok(Self { server, hosted, _listener: listener })
    }

    /// The span to start the pipeline in, for `spout logs` to have its lines.
    pub fn span(&self) -> &tracing::Span {
        &self.hosted.span
    }

    /// Shows the pipeline as running, and the server as ready.
    pub fn started(&self, control: &Control) {
        self.hosted.update(|view| (view.phase, view.control) = (Phase::Running, Some(control.clone())));
        self.server.set_ready();
    }

    /// A function that begins to stop the pipeline, and has the API show that. It does not block.
    pub fn stopper(&self) -> impl FnOnce() + Send + 'static {
        let server = self.server.clone();
        move || server.begin_stopping()
    }
}

impl Drop for Single {
    fn drop(&mut self) {
        self.hosted.update(|view| (view.phase, view.control) = (Phase::Stopped, None));
        self.hosted.log.wait_for_follower();
    }
}
