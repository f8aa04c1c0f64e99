//! Hashes and verifies passwords with Argon2id, on a small share of the machine.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use sha2::{Digest, Sha256};
use shardfold_model::{Error, ErrorKind, Result};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

use crate::Secret;

const LENGTH: RangeInclusive<usize> = 12..=256;
/// A hash takes one core and 19 MB.
const CORES_PER_HASH: usize = 4;
const MAX_HASHES: usize = 4;
const MAX_WAIT: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 10_000;
const LANES: usize = 256;

pub(crate) struct Passwords {
    hashers: Arc<Semaphore>,
    /// Clients queue by address before they queue for a hasher, so that a flood from one delays only that one.
    lanes: [Mutex<()>; LANES],
    lane_choice: RandomState,
    /// Fingerprints of what was verified. The pepper makes them, and the time of a look-up, useless to others.
    remembered: parking_lot::Mutex<HashSet<[u8; 32]>>,
    pepper: [u8; 32],
}

impl Passwords {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            hashers: Arc::new(Semaphore::new((cores / CORES_PER_HASH).clamp(1, MAX_HASHES))),
            lanes: std::array::from_fn(|_| Mutex::new(())),
            lane_choice: RandomState::new(),
            remembered: parking_lot::Mutex::default(),
            pepper: rand::random(),
        }
    }

    pub(crate) async fn hash(&self, password: Secret) -> Result<String> {
        if !LENGTH.contains(&password.expose().chars().count()) {
            let (least, most) = LENGTH.into_inner();
            return Err(Error::illegal_argument(format!("a password must have {least} to {most} characters")));
        }
        self.run(move || hash(&password)).await
    }

    /// Takes as long without a stored hash as with a wrong password, so that names cannot be probed.
    pub(crate) async fn verify(&self, password: Secret, stored: Option<String>, client: IpAddr) -> Result<bool> {
        let fingerprint = self.fingerprint(&password, stored.as_deref().unwrap_or_default(), client);
        if self.remembered.lock().contains(&fingerprint) {
            return Ok(true);
        }
        let in_turn = async {
            let _lane = self.lanes[self.lane_choice.hash_one(client) as usize % LANES].lock().await;
            // A client's first requests often come together.
            if self.remembered.lock().contains(&fingerprint) {
                return Ok(true);
            }
            let is_right = self.run(move || matches(&password, stored)).await?;
            if is_right {
                self.remember(fingerprint);
            }
            Ok(is_right)
        };
        let busy = "too many passwords are waiting to be checked; retry, or use an API key";
        timeout(MAX_WAIT, in_turn).await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Rejected, busy)))
    }

    /// With the address in it, other machines cannot try guesses at the speed of the cache.
    fn fingerprint(&self, password: &Secret, stored: &str, client: IpAddr) -> [u8; 32] {
        let context = format!("{client} {stored} ");
        Sha256::new().chain_update(self.pepper).chain_update(context).chain_update(password.expose()).finalize().into()
    }

    fn remember(&self, fingerprint: [u8; 32]) {
        let mut remembered = self.remembered.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(fingerprint);
    }

    /// The work keeps its permit even if the client goes away.
    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let permit = self.hashers.clone().acquire_owned().await.map_err(internal)?;
        let run = move || {
            let _permit = permit;
            work()
        };
        tokio::task::spawn_blocking(run).await.map_err(internal)?
    }
}

fn hash(password: &Secret) -> Result<String> {
    Ok(Argon2::default().hash_password(password.expose().as_bytes()).map_err(internal)?.to_string())
}

fn matches(password: &Secret, stored: Option<String>) -> Result<bool> {
    let Some(stored) = stored else { return hash(password).map(|_| false) };
    let stored = PasswordHash::new(&stored).map_err(internal)?;
    Ok(Argon2::default().verify_password(password.expose().as_bytes(), &stored).is_ok())
}

fn internal(error: impl std::fmt::Display) -> Error {
    Error::internal(format!("cannot hash a password: {error}"))
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    #[tokio::test]
    async fn with_every_hasher_busy_only_a_remembered_password_from_the_same_address_is_answered() {
        let (passwords, right) = (Passwords::new(), "correct horse");
        let (here, elsewhere) = (Ipv4Addr::new(192, 0, 2, 1).into(), Ipv4Addr::new(192, 0, 2, 2).into());
        let stored = passwords.hash(Secret::new(right)).await.unwrap();
        let rehashed = passwords.hash(Secret::new(right)).await.unwrap();
        assert_eq!(passwords.verify(Secret::new(right), Some(stored.clone()), here).await, Ok(true));

        passwords.hashers.forget_permits(MAX_HASHES);
        let at_once = |password: &str, stored: &String, client| {
            let verdict = pin!(passwords.verify(Secret::new(password), Some(stored.clone()), client));
            verdict.poll(&mut Context::from_waker(Waker::noop()))
        };
        assert_eq!(at_once(right, &stored, here), Poll::Ready(Ok(true)));
        assert_eq!(at_once("wrong", &stored, here), Poll::Pending);
        assert_eq!(at_once(right, &stored, elsewhere), Poll::Pending);
        assert_eq!(at_once(right, &rehashed, here), Poll::Pending);
    }
}
