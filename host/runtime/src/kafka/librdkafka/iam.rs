//! Keeps a librdkafka client in IAM tokens.
//!
//! librdkafka asks for a token only while it is polled, and some clients never are. So each is given them unasked.

use std::sync::Arc;

use super::ffi::{self, Client};
use crate::kafka::iam::Tokens;
use crate::model::{drop_in_background, io_runtime};

/// Gives `client` each new token for as long as it lives.
pub(super) fn supply(client: &Arc<impl Client + 'static>, tokens: Arc<Tokens>) -> anyhow::Result<()> {
    let client = Arc::downgrade(client);
    io_runtime()?.spawn(async move {
        while client.strong_count() > 0 {
            let (token, lasts) = tokens.get().await;
            let Some(client) = client.upgrade() else { break };
            let set = token.and_then(|token| ffi::set_token(&*client, &token.text, token.expiry.as_millisecond()));
            if let Err(why) = set {
                ffi::set_token_failure(&*client, &why);
            }
            // Its owner may have let go meanwhile, and closing a client blocks.
            if let Some(last) = Arc::into_inner(client) {
                drop_in_background(last);
            }
            tokio::time::sleep(lasts).await;
        }
    });
    Ok(())
}
