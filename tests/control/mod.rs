//! The control plane on a real etcd. Its nodes run in this process, without shards, except in `allocation`.

mod allocation;
mod flags;
mod identity;
mod metadata;
mod scheduler;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_cluster::{ControlPlane, Definition, EtcdOptions, Metadata, Profile};
use shardfold_model::Result;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::support::{Etcd, Host, require};

struct Site {
    etcd: Etcd,
    options: EtcdOptions,
    folder: TempDir,
}

/// Dropping it is like `kill -9`.
struct Plane {
    runtime: Runtime,
    control: ControlPlane,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note(String);

impl Definition for Note {
    const KIND: &str = "note";
}

impl Site {
    fn start() -> Option<Self> {
        (require("etcd") && require("etcdctl")).then(|| {
            let folder = TempDir::new().unwrap();
            let etcd = Etcd::start(folder.path(), Host::LOOPBACK, &[]);
            let endpoints = vec![etcd.url.clone()];
            let options = EtcdOptions { endpoints, prefix: "/test".into(), tls: None, login: None, reseed: false };
            Self { etcd, options, folder }
        })
    }

    fn data(&self, name: &str) -> PathBuf {
        let data = self.folder.path().join(name);
        std::fs::create_dir_all(&data).unwrap();
        data
    }

    fn join(&self, name: &str) -> Plane {
        Plane::start(&self.data(name), name, Some(&self.options)).unwrap()
    }
}

impl Plane {
    fn start(data: &Path, name: &str, etcd: Option<&EtcdOptions>) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let profile = Profile { name: name.to_owned(), ..Profile::default() };
        let control = match etcd {
            Some(options) => runtime.block_on(ControlPlane::join(data, profile, options, |_| Ok(()))),
            None => runtime.block_on(ControlPlane::single(data, profile)),
        };
        Ok(Self { control: control?, runtime })
    }

    fn update<T>(&self, change: impl FnMut(&mut Metadata) -> Result<T>) -> Result<T> {
        self.runtime.block_on(self.control.metadata.update(change))
    }

    fn put_note(&self, name: &str, text: &str) -> Result<()> {
        self.update(|metadata| metadata.definitions.put(name, &Note(text.to_owned())))
    }

    fn note(&self, name: &str) -> Option<String> {
        self.known().definitions.get::<Note>(name).unwrap().map(|note| note.0)
    }

    fn known(&self) -> Arc<Metadata> {
        self.control.metadata.snapshot()
    }

    fn latest(&self) -> Arc<Metadata> {
        self.runtime.block_on(self.control.metadata.catch_up()).unwrap()
    }

    fn stop(self) {
        self.runtime.block_on(self.control.hand_over());
        self.runtime.block_on(self.control.leave());
    }
}
