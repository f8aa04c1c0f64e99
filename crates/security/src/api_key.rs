//! API keys. Each belongs to a user, and never allows more than that user may do at the time.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use shardfold_cluster::{Definition, Grant, Identity, Metadata, Right, Rights};
use shardfold_model::date::{now_millis, parse_duration};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use subtle::ConstantTimeEq;

use crate::secret::random_text;
use crate::{Secret, User, credentials, grants};

const MAX_KEYS_PER_USER: usize = 1000;
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Serialize, Deserialize)]
pub struct ApiKey {
    pub id: String,
    pub name: String,
    pub user: String,
    pub grants: Vec<Grant>,
    pub created_millis: i64,
    pub expires_millis: Option<i64>,
    /// A fast hash is enough, since a secret has 192 random bits.
    secret_hash: String,
}

/// What is absent stays as it is.
#[derive(Debug)]
pub struct KeyChange {
    name: Option<String>,
    grants: Option<Vec<Grant>>,
    expires_millis: Option<i64>,
}

impl Definition for ApiKey {
    const KIND: &str = "api_key";
}

impl ApiKey {
    /// Makes a key for the caller's user. The secret is stored nowhere.
    pub fn create(metadata: &mut Metadata, caller: &Rights, change: &KeyChange) -> Result<(Self, Secret)> {
        let user = keeper(caller)?.to_owned();
        let (Some(name), Some(grants)) = (change.name.clone(), change.grants.clone()) else {
            return Err(Error::new(ErrorKind::Validation, "a new API key needs [name] and [grants]"));
        };
        Self::remove_all(metadata, Self::has_expired)?;
        if metadata.definitions.all::<Self>()?.iter().filter(|key| key.user == user).count() >= MAX_KEYS_PER_USER {
            return Err(Error::illegal_argument(format!("a user may have {MAX_KEYS_PER_USER} API keys; revoke some")));
        }
        check_within(metadata, &user, &grants)?;
        let (id, secret) = (random_text::<15>(), Secret::new(random_text::<24>()));
        let (created_millis, expires_millis) = (now_millis(), change.expires_millis);
        let key = Self { id, name, user, grants, created_millis, expires_millis, secret_hash: hash(&secret) };
        metadata.definitions.put(&key.id, &key)?;
        Ok((key, secret))
    }

    /// The caller's keys, or all for an administrator of the cluster. An expired key is as good as revoked.
    pub fn list(metadata: &Metadata, caller: &Rights) -> Result<Vec<Self>> {
        let (user, sees_all) = (keeper(caller)?, caller.allows(Right::Admin, "*"));
        let mut keys = metadata.definitions.all::<Self>()?;
        keys.retain(|key| (sees_all || key.user == user) && !key.has_expired());
        keys.sort_by_key(|key| key.created_millis);
        Ok(keys)
    }

    pub fn get(metadata: &Metadata, caller: &Rights, id: &str) -> Result<Self> {
        // Not quoted, since it may be a whole key given by mistake.
        let missing = || Error::new(ErrorKind::NotFound, "there is no API key with this [id]");
        Self::list(metadata, caller)?.into_iter().find(|key| key.id == id).ok_or_else(missing)
    }

    pub fn change(metadata: &mut Metadata, caller: &Rights, id: &str, change: &KeyChange) -> Result<Self> {
        let mut key = Self::get(metadata, caller, id)?;
        if let Some(grants) = &change.grants {
            check_within(metadata, &key.user, grants)?;
            key.grants = grants.clone();
        }
        key.name = change.name.clone().unwrap_or(key.name);
        key.expires_millis = change.expires_millis.or(key.expires_millis);
        metadata.definitions.put(id, &key).map(|()| key)
    }

    pub fn revoke(metadata: &mut Metadata, caller: &Rights, id: &str) -> Result<()> {
        Self::get(metadata, caller, id).map(|_| _ = metadata.definitions.remove::<Self>(id))
    }

    /// What follows `ApiKey` in the `Authorization` header.
    pub fn encode(&self, secret: &Secret) -> String {
        credentials::encode(&self.id, secret)
    }

    /// The rights of a key that exists, has this secret and has not expired.
    pub(crate) fn verify(metadata: &Metadata, id: &str, secret: &Secret) -> Result<Option<Rights>> {
        let given = hash(secret);
        let is_valid = |key: &Self| key.secret_hash.as_bytes().ct_eq(given.as_bytes()).into();
        metadata.definitions.get::<Self>(id)?.filter(is_valid).map_or(Ok(None), |key| key.into_rights(metadata))
    }

    /// `None` once it has expired.
    pub(crate) fn into_rights(self, metadata: &Metadata) -> Result<Option<Rights>> {
        if self.has_expired() {
            return Ok(None);
        }
        let of_user = User::get(metadata, &self.user)?.grants;
        Ok(Some(Rights::new(Identity { user: self.user, key: Some(self.id) }, of_user, Some(self.grants))))
    }

    pub(crate) fn remove_all(metadata: &mut Metadata, is_doomed: impl Fn(&Self) -> bool) -> Result<()> {
        for key in metadata.definitions.all::<Self>()?.into_iter().filter(is_doomed) {
            metadata.definitions.remove::<Self>(&key.id);
        }
        Ok(())
    }

    fn has_expired(&self) -> bool {
        self.expires_millis.is_some_and(|expiry| expiry <= now_millis())
    }
}

impl KeyChange {
    pub fn parse(body: &Value) -> Result<Self> {
        let mut body = Object::new("api_key", body)?;
        let (name, grants) = (body.optional::<String>("name")?, grants::parse(&mut body)?);
        let lifetime = body.optional("expiration")?.map(parse_duration).transpose()?;
        body.finish()?;
        if name.as_ref().is_some_and(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
            return Err(Error::illegal_argument(format!("[name] must have 1 to {MAX_NAME_BYTES} bytes")));
        }
        if lifetime.is_some_and(|millis| millis <= 0) {
            return Err(Error::illegal_argument("[expiration] must be a positive duration, such as [30d]"));
        }
        Ok(Self { name, grants, expires_millis: lifetime.map(|millis| now_millis().saturating_add(millis)) })
    }
}

/// The user whose keys the caller manages. A lesser key could otherwise outlive itself, or widen its own rights.
fn keeper(caller: &Rights) -> Result<&str> {
    match caller.identity() {
        Some(Identity { user, key }) if key.is_none() || caller.allows(Right::Admin, "*") => Ok(user),
        _ => Err(Error::new(ErrorKind::Forbidden, "managing API keys needs a password, or a key with [admin] on [*]")),
    }
}

fn check_within(metadata: &Metadata, user: &str, grants: &[Grant]) -> Result<()> {
    let owner = User::get(metadata, user)?.into_rights();
    for Grant { indices, rights } in grants {
        indices.iter().try_for_each(|pattern| rights.iter().try_for_each(|right| owner.check(*right, pattern)))?;
    }
    Ok(())
}

fn hash(secret: &Secret) -> String {
    BASE64_STANDARD.encode(Sha256::digest(secret.expose()))
}
