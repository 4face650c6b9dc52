//! A client's OAUTHBEARER token.

use std::ffi::{CString, c_char};
use std::ptr;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaRespErr;

use super::{Client, owned};

/// Sets the token for the client's next logins. `expiry` is in milliseconds since the epoch.
pub(in crate::kafka::librdkafka) fn set_token(client: &dyn Client, token: &str, expiry: i64) -> Result<(), String> {
    let token = c_text(token);
    let (principal, no_extensions) = (c"spout".as_ptr(), ptr::null_mut());
    let mut why: [c_char; 256] = [0; 256];
    // SAFETY: the client is live, it copies the strings, and it ends its reason with a NUL inside the buffer.
    unsafe {
        let set = sys::rd_kafka_oauthbearer_set_token;
        match set(client.ptr(), token.as_ptr(), expiry, principal, no_extensions, 0, why.as_mut_ptr(), why.len()) {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            _ => Err(owned(why.as_ptr())),
        }
    }
}

/// Has the client report, as one of its errors, why there is no token.
pub(in crate::kafka::librdkafka) fn set_token_failure(client: &dyn Client, why: &str) {
    // SAFETY: the client is live, and it copies the string.
    unsafe { sys::rd_kafka_oauthbearer_set_token_failure(client.ptr(), c_text(why).as_ptr()) };
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}
