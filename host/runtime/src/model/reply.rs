//! A request to a pipeline's thread, and the wait for its answer.

use anyhow::anyhow;
use crossbeam_channel::Sender;

/// Where the answer to a request goes.
pub(crate) struct Reply<T>(Sender<anyhow::Result<T>>);

impl<T> Reply<T> {
    /// Hands `send_request` a reply, and waits for its answer. A pipeline that has ended drops the reply.
    pub(crate) fn wait(send_request: impl FnOnce(Self)) -> anyhow::Result<T> {
        let (sender, answer) = crossbeam_channel::bounded(1);
        send_request(Self(sender));
        answer.recv().map_err(|_| anyhow!("the pipeline has ended"))?
    }

    pub(crate) fn send(self, answer: anyhow::Result<T>) {
        // A caller that has gone needs no answer.
        let _ = self.0.send(answer);
    }
}
