//! What callers of the API show, and what that lets them do.

use std::fmt;
use std::hash::{Hash, Hasher};

use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::Invalid;

/// A secret that callers of the API show. Only its SHA-256 is kept, and tokens are compared in constant time.
#[derive(Clone, Eq)]
pub struct Token([u8; 32]);

/// One of a tenant's tokens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedToken {
    /// What logs and the history call whoever shows it.
    pub name: String,
    /// What the caller shows.
    pub token: Token,
    /// What the caller may then do.
    pub role: Role,
}

/// What a token may do. Each role may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It sees status, metrics, logs and history, but no records, and changes nothing.
    Viewer,
    /// It also sees records, state and dead letters, and may pause, resume, seek, unstick and redrive.
    Operator,
    /// It also sees and changes what is deployed.
    Deployer,
}

impl Token {
    /// A token that the server will ask for. Spaces round it are left out.
    pub fn new(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if !(1..=1024).contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid(
                "a token is 1 to 1024 ASCII characters with no space; `openssl rand -hex 32` makes a good one".into(),
            ));
        }
        Ok(Self(Sha256::digest(text).into()))
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(0, |difference, (a, b)| std::hint::black_box(difference | (a ^ b))) == 0
    }
}

impl Hash for Token {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl NamedToken {
    /// The name of the host file's `admin_token`, which no tenant's token may have.
    pub const ADMIN: &str = "admin";
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Deployer => "deployer",
        })
    }
}
