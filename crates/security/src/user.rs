//! Users. A cluster asks for credentials from the moment that it has one, and can never lose its last administrator.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_cluster::{Definition, Grant, Identity, Metadata, Right, Rights};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};

use crate::{ApiKey, Secret, grants};

const MAX_USERS: usize = 1000;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub grants: Vec<Grant>,
    /// An Argon2 PHC string.
    pub(crate) password_hash: String,
}

/// What is absent stays as it is.
#[derive(Debug)]
pub struct UserChange {
    pub password: Option<Secret>,
    pub grants: Option<Vec<Grant>>,
}

impl Definition for User {
    const KIND: &str = "user";
}

impl User {
    pub fn any_in(metadata: &Metadata) -> bool {
        metadata.definitions.names::<Self>().next().is_some()
    }

    pub fn get(metadata: &Metadata, name: &str) -> Result<Self> {
        metadata.definitions.get(name)?.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no such user [{name}]")))
    }

    /// Also revokes the user's keys.
    pub fn delete(metadata: &mut Metadata, name: &str) -> Result<()> {
        Self::get(metadata, name)?;
        metadata.definitions.remove::<Self>(name);
        ApiKey::remove_all(metadata, |key| key.user == name)?;
        check_administered(metadata)
    }

    /// Whether the user is new.
    pub(crate) fn put(
        metadata: &mut Metadata,
        name: &str,
        password_hash: Option<String>,
        grants: Option<Vec<Grant>>,
    ) -> Result<bool> {
        let old = metadata.definitions.get::<Self>(name)?;
        let is_new = old.is_none();
        if is_new {
            check_room(metadata, name)?;
        }
        let (old_hash, old_grants) = old.map(|old| (old.password_hash, old.grants)).unzip();
        let (Some(password_hash), Some(grants)) = (password_hash.or(old_hash), grants.or(old_grants)) else {
            return Err(Error::new(ErrorKind::Validation, "a new user needs [password] and [grants]"));
        };
        metadata.definitions.put(name, &Self { name: name.to_owned(), grants, password_hash })?;
        check_administered(metadata).map(|()| is_new)
    }

    pub(crate) fn into_rights(self) -> Rights {
        Rights::new(Identity { user: self.name, key: None }, self.grants, None)
    }
}

impl UserChange {
    /// No error quotes the password.
    pub fn parse(body: &Value) -> Result<Self> {
        let mut body = Object::new("user", body).map_err(|_| Error::parsing("the body must be an object"))?;
        let text = |value: &Value| value.as_str().map(Secret::new).ok_or(Error::parsing("[password] must be a string"));
        let password = body.optional("password")?.map(text).transpose()?;
        let grants = grants::parse(&mut body)?;
        body.finish()?;
        if password.is_none() && grants.is_none() {
            return Err(Error::new(ErrorKind::Validation, "nothing to change; give [password] or [grants]"));
        }
        Ok(Self { password, grants })
    }
}

fn check_room(metadata: &Metadata, name: &str) -> Result<()> {
    let is_plain = name.chars().all(|symbol| symbol.is_ascii_alphanumeric() || "._-@".contains(symbol));
    if !is_plain || name.len() > MAX_NAME_BYTES || !name.starts_with(char::is_alphanumeric) {
        return Err(Error::illegal_argument(format!(
            "a user's name is a letter or digit, then more of those or of [._-@], and at most {MAX_NAME_BYTES} in all"
        )));
    }
    if metadata.definitions.names::<User>().count() >= MAX_USERS {
        return Err(Error::illegal_argument(format!("there may be {MAX_USERS} users; delete some, or use API keys")));
    }
    Ok(())
}

fn check_administered(metadata: &Metadata) -> Result<()> {
    if metadata.definitions.all::<User>()?.into_iter().any(|user| user.into_rights().allows(Right::Admin, "*")) {
        return Ok(());
    }
    Err(Error::illegal_argument("this would leave no user with [admin] on [*]; give that to another user first"))
}
