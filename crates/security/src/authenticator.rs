//! Turns credentials into rights.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use shardfold_cluster::{Grant, Identity, Metadata, MetadataStore, Right, Rights};
use shardfold_model::{Error, ErrorKind, Result};

use crate::passwords::Passwords;
use crate::{ApiKey, Credentials, Secret, User, UserChange};

const ADMIN: &str = "admin";

pub struct Authenticator {
    pub metadata: MetadataStore,
    passwords: Passwords,
    /// Stays set, so that a node does not fall open if the metadata is replaced by an older version.
    has_seen_users: AtomicBool,
}

impl Authenticator {
    pub fn new(metadata: MetadataStore) -> Self {
        let has_seen_users = User::any_in(&metadata.snapshot()).into();
        Self { metadata, passwords: Passwords::new(), has_seen_users }
    }

    /// Whether requests need credentials. The metadata decides, and no flag, so all nodes of a cluster agree.
    pub fn is_on(&self) -> bool {
        if !self.has_seen_users.load(Relaxed) && User::any_in(&self.metadata.snapshot()) {
            self.has_seen_users.store(true, Relaxed);
        }
        self.has_seen_users.load(Relaxed)
    }

    /// Makes the user `admin` if there are no users. With `reset`, gives it this password and every right in any case.
    pub async fn bootstrap(&self, password: Secret, reset: bool) -> Result<()> {
        let hash = self.passwords.hash(password).await?;
        let put = |metadata: &mut Metadata| {
            if User::any_in(metadata) && !reset {
                return Ok("the cluster has users, so the admin password is not applied without --reset-admin");
            }
            let everything = Grant { indices: vec!["*".to_owned()], rights: vec![Right::Admin] };
            User::put(metadata, ADMIN, Some(hash.clone()), Some(vec![everything]))?;
            Ok("set the password of the user admin")
        };
        self.metadata.update(put).await.map(|outcome| tracing::info!("{outcome}"))
    }

    /// `header` is the request's `Authorization`. A refusal does not say which part of the credentials is wrong.
    pub async fn authenticate(&self, header: Option<&[u8]>, client: IpAddr) -> Result<Rights> {
        if !self.is_on() {
            return Ok(Rights::default());
        }
        let refusal = |reason| Error::new(ErrorKind::Unauthenticated, reason);
        let credentials = header.and_then(Credentials::parse).ok_or_else(|| {
            refusal("credentials are missing; use basic authentication, or send [Authorization: ApiKey ENCODED]")
        })?;
        let rights = match credentials {
            Credentials::ApiKey { id, secret } => ApiKey::verify(&self.metadata.snapshot(), &id, &secret)?,
            Credentials::Password { user, password } => self.verify_user(&user, password, client).await?,
        };
        rights.ok_or_else(|| refusal("the credentials are wrong, expired or revoked"))
    }

    /// Whether the user is new.
    pub async fn put_user(&self, name: &str, change: UserChange) -> Result<bool> {
        let hash = match change.password {
            Some(password) => Some(self.passwords.hash(password).await?),
            None => None,
        };
        self.metadata.update(|metadata| User::put(metadata, name, hash.clone(), change.grants.clone())).await
    }

    async fn verify_user(&self, name: &str, password: Secret, client: IpAddr) -> Result<Option<Rights>> {
        let user = || self.metadata.snapshot().definitions.get::<User>(name);
        let stored = user()?.map(|user| user.password_hash);
        if !self.passwords.verify(password, stored.clone(), client).await? {
            return Ok(None);
        }
        // The user may have changed while the password waited for its turn.
        Ok(user()?.filter(|user| stored.as_ref() == Some(&user.password_hash)).map(User::into_rights))
    }
}

/// What somebody may do now, for work that goes on in their name. `None` if the user or the key is gone.
pub fn current_rights(metadata: &Metadata, identity: &Identity) -> Result<Option<Rights>> {
    match &identity.key {
        Some(id) => metadata.definitions.get::<ApiKey>(id)?.map_or(Ok(None), |key| key.into_rights(metadata)),
        None => Ok(metadata.definitions.get::<User>(&identity.user)?.map(User::into_rights)),
    }
}
