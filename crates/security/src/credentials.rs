//! The `Authorization` header.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Secret;

#[derive(Debug, Clone)]
pub enum Credentials {
    Password { user: String, password: Secret },
    ApiKey { id: String, secret: Secret },
}

impl Credentials {
    /// Reads `Basic BASE64(user:password)` or `ApiKey BASE64(id:secret)`.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let (scheme, encoded) = str::from_utf8(header).ok()?.split_once(' ')?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        let (name, secret) = pair.split_once(':')?;
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Password { user: name.to_owned(), password: Secret::new(secret) }),
            "apikey" => Some(Self::ApiKey { id: name.to_owned(), secret: Secret::new(secret) }),
            _ => None,
        }
    }

    pub fn header(&self) -> Secret {
        let (scheme, name, secret) = match self {
            Self::Password { user, password } => ("Basic", user, password),
            Self::ApiKey { id, secret } => ("ApiKey", id, secret),
        };
        Secret::new(format!("{scheme} {}", encode(name, secret)))
    }
}

pub(crate) fn encode(name: &str, secret: &Secret) -> String {
    BASE64_STANDARD.encode(format!("{name}:{}", secret.expose()))
}
