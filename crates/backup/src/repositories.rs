//! Registering, verifying and cleaning repositories.

use std::sync::Arc;

use futures::future::join_all;
use shardfold_cluster::{Member, Metadata};
use shardfold_model::{Error, ErrorKind, Result};

use crate::mover::Check;
use crate::repository::Repository;
use crate::{Backups, Freed, Registration};

impl Backups {
    pub fn repositories(&self) -> Result<Vec<Registration>> {
        self.coordinator.metadata.snapshot().definitions.all()
    }

    /// A repository that fails its verification is not registered.
    pub async fn put_repository(&self, registration: Registration, verify: bool) -> Result<()> {
        let repository = self.local.open(registration.clone()).await?;
        if verify {
            self.verify(&repository).await?;
        }
        self.coordinator.metadata.update(|metadata| metadata.definitions.put(&registration.name, &registration)).await
    }

    /// Leaves their files alone.
    pub async fn forget_repositories(&self, names: &[String]) -> Result<()> {
        let forget = |metadata: &mut Metadata| {
            names.iter().for_each(|name| _ = metadata.definitions.remove::<Registration>(name));
            Ok(())
        };
        self.coordinator.metadata.update(forget).await
    }

    /// Returns the nodes that can use it, which are all.
    pub async fn verify_repository(&self, name: &str) -> Result<Vec<Arc<Member>>> {
        self.verify(&self.repository(name).await?).await
    }

    pub async fn clean_repository(&self, name: &str) -> Result<Freed> {
        self.delete_and_collect(&self.repository(name).await?, &[]).await
    }

    pub(crate) async fn repository(&self, name: &str) -> Result<Repository> {
        let registration = self.coordinator.metadata.snapshot().definitions.get(name)?;
        self.local.open(registration.ok_or_else(|| Registration::missing(name))?).await
    }

    async fn verify(&self, repository: &Repository) -> Result<Vec<Arc<Member>>> {
        let refusal = |node: &str, error: Error| {
            let reason = format!("node [{node}] cannot use the repository [{}]: {error}", repository.name());
            Error::new(ErrorKind::RepositoryVerification, reason)
        };
        let probe = match repository.registration.readonly {
            true => None,
            false => Some(repository.plant_probe().await.map_err(|error| refusal(&self.node_name(), error))?),
        };
        let members: Vec<_> = self.coordinator.metadata.snapshot().live_members().cloned().collect();
        let check = async |member: &Arc<Member>| {
            let check = Check { repository: repository.registration.clone(), probe: probe.clone() };
            self.mover(&member.id)?.check(check).await.map_err(|error| refusal(&member.name, error))
        };
        let outcomes = join_all(members.iter().map(|member| check(member)).collect::<Vec<_>>()).await;
        if let Some(probe) = &probe {
            repository.remove_probe(probe).await?;
        }
        outcomes.into_iter().collect::<Result<()>>().map(|()| members)
    }

    fn node_name(&self) -> String {
        self.coordinator.metadata.snapshot().node_name(&self.runner.node).to_owned()
    }
}

impl Registration {
    pub fn missing(name: &str) -> Error {
        Error::new(ErrorKind::RepositoryMissing, format!("[{name}] missing"))
    }
}
