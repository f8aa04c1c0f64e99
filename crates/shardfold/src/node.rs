//! Wires the crates into one running node.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_backup::{Backups, LocalMover};
use shardfold_cluster::ControlPlane;
use shardfold_coordinator::{Coordinator, Placement};
use shardfold_http::Services;
use shardfold_ops::Ops;
use shardfold_persisted::Persisted;
use shardfold_rules::{Clock, Rules};
use shardfold_security::{Certificate, MutualTls};
use shardfold_shard::{LocalNode, NodeOptions, OwnCluster};
use shardfold_statsd::{Sockets, Statsd};
use shardfold_wire::{GrpcServer, Peers};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Config;

/// How long requests in progress may delay a stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);
const CONNECTION_BACKLOG: u32 = 1024;

pub struct Node {
    pub http_address: SocketAddr,
    pub grpc_address: SocketAddr,
    control: ControlPlane,
    shards: Arc<LocalNode>,
    statsd: Option<shardfold_statsd::Running>,
    servers: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Node {
    /// Returns once the shards are recovered and both addresses answer.
    pub async fn start(config: Config) -> Result<Self> {
        Self::start_on(config, Clock::System).await
    }

    /// Likewise, with the clock that rules follow.
    pub async fn start_on(config: Config, clock: Clock) -> Result<Self> {
        config.check_exposure(None)?;
        let (http, grpc) = (bind("--http", config.http)?, bind("--grpc", config.grpc)?);
        let (http_address, grpc_address) = (http.local_addr()?, grpc.local_addr()?);
        let statsd_sockets = config.statsd.as_ref().map(|statsd| Sockets::bind(&statsd.settings)).transpose()?;
        let mut clients = config.clients;
        match rlimit::increase_nofile_limit(u64::MAX) {
            // Clients must not take the descriptors that the shards need.
            Ok(files) => clients.connections = clients.connections.min((files / 2) as usize),
            Err(error) => tracing::warn!(%error, "cannot raise the limit on open files"),
        }

        let memory_bytes = config.memory_bytes - config.statsd.as_ref().map_or(0, |statsd| statsd.memory_bytes);
        let request_bytes = memory_bytes / 3;
        let request_memory = MemoryPool::new(request_bytes);
        let options =
            NodeOptions { memory_bytes: memory_bytes - request_bytes, request_memory: request_memory.clone() };
        let in_data = || format!("cannot use the data directory {}", config.data.display());
        // This locks the directory, so it comes before the metadata.
        let shards = LocalNode::open(&config.data, options).with_context(in_data)?;
        let profile = config.member.profile(http_address, grpc_address)?;
        config.check_advertised(&profile)?;
        let control = match &config.etcd {
            Some(etcd) => {
                ControlPlane::join(&config.data, profile, etcd, |cluster| config.check_exposure(Some(cluster)))
                    .await
                    .with_context(|| {
                        format!("cannot join a cluster with the data directory {}", config.data.display())
                    })?
            }
            None => ControlPlane::single(&config.data, profile).await.with_context(in_data)?,
        };
        let (authenticator, mutual_tls) = config.secure(control.metadata.clone()).await?;
        let (http, grpc) = (listen("--http", http)?, listen("--grpc", grpc)?);
        let https = config.security.http.as_ref().map(Certificate::https).transpose()?;
        let peers = Arc::new(Peers::new(mutual_tls.as_ref().map(MutualTls::client)).within(request_memory.clone()));
        shards.join(Arc::new(OwnCluster { membership: control.membership.clone(), peers: peers.clone() }));
        let ops =
            Ops::new(control.membership.clone(), peers.clone(), shards.clone(), request_memory.clone(), &config.data)?;
        let placement = Placement::new(control.membership.clone(), shards.clone(), peers.clone());
        let coordinator = Coordinator::start(placement, request_memory.clone()).await;

        let persisted = Persisted::start(coordinator.clone(), &control.scheduler);
        let rules = Rules::start(coordinator.clone(), &control.scheduler, clock);
        #[cfg(feature = "sql")]
        let sql = {
            let history = Arc::new(crate::history::PersistedHistory(persisted.clone()));
            shardfold_sql::Sql::start(coordinator.clone(), history, &control.scheduler)
        };
        coordinator.schedule_deletions(&control.scheduler);

        let statsd = match config.statsd.zip(statsd_sockets) {
            Some((own, sockets)) => {
                Some(Statsd::start(own.settings, own.memory_bytes, sockets, coordinator.clone()).await?)
            }
            None => None,
        };

        let mover = LocalMover::new(shards.clone(), config.backup);
        let backups = Backups::start(coordinator.clone(), control.membership.id().clone(), mover.clone(), peers);

        let (mut servers, stop) = (JoinSet::new(), CancellationToken::new());
        let grpc_services = GrpcServer::new(request_memory)
            .with_shards(shards.clone())
            .with_replication(shards.clone())
            .with_coordinator(coordinator.clone())
            .with(mover.service())
            .with(ops.service());
        let services = Services {
            coordinator,
            authenticator,
            dialect: config.dialect,
            ops,
            persisted,
            rules,
            backups,
            statsd: statsd.as_ref().map(|running| running.statsd.clone()),
            #[cfg(feature = "sql")]
            sql,
        };
        let http = shardfold_http::serve(services, http, https, clients, stop.clone().cancelled_owned());
        let grpc =
            grpc_services.serve(grpc, mutual_tls.as_ref().map(MutualTls::server), stop.clone().cancelled_owned());
        servers.spawn(async { Ok(http.await?) });
        servers.spawn(async { Ok(grpc.await?) });
        let (data, memory) = (config.data.display(), ByteSize(config.memory_bytes as u64));
        tracing::info!(http = %http_address, grpc = %grpc_address, %data, %memory, "serving");
        Ok(Self { http_address, grpc_address, control, shards, statsd, servers, stop })
    }

    /// Hands over its primaries, takes no more requests, gives those in progress some time, and flushes every shard.
    pub async fn shutdown(self) -> Result<()> {
        tracing::info!("stopping");
        if let Some(statsd) = self.statsd {
            statsd.shutdown().await;
        }
        self.control.hand_over().await;
        self.stop.cancel();
        let drained = tokio::time::timeout(DRAIN_TIME, self.servers.join_all()).await.unwrap_or_else(|_| {
            tracing::warn!("abandoning requests that are still running");
            Vec::new()
        });
        self.control.leave().await;
        self.shards.close().await.context("cannot flush the shards; their logs will be replayed at the next start")?;
        drained.into_iter().collect()
    }
}

/// Takes the address, but no connection before the node knows that it is safe to.
fn bind(flag: &str, address: SocketAddr) -> Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).with_context(|| cannot_listen(flag, address))?;
    Ok(socket)
}

fn listen(flag: &str, socket: TcpSocket) -> Result<TcpListener> {
    let address = socket.local_addr()?;
    socket.listen(CONNECTION_BACKLOG).with_context(|| cannot_listen(flag, address))
}

fn cannot_listen(flag: &str, address: SocketAddr) -> String {
    format!("cannot listen on {address}; choose another with {flag}")
}
