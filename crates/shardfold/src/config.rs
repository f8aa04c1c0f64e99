//! A node's configuration. Flags override `SHARDFOLD_*` variables, which override the file.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use clap::builder::BoolishValueParser;
use serde::Deserialize;
use shardfold_backup::Permits;
use shardfold_cluster::{EtcdOptions, Roles};
use shardfold_http::{ClientLimits, Dialect};
use sysinfo::{Process, ProcessesToUpdate, System};

use crate::security::{Security, SecurityArgs};
use crate::statsd::{StatsdArgs, StatsdConfig};

use crate::MemberConfig;

const DEFAULT_NAME: &str = "node-1";
const DEFAULT_ETCD_PREFIX: &str = "/shardfold";
const DEFAULT_DATA: &str = "shardfold-data";
const DEFAULT_HTTP_PORT: u16 = 9200;
const DEFAULT_GRPC_PORT: u16 = 9300;
const MIN_MEMORY: ByteSize = ByteSize::mb(16);
const MIN_DEFAULT_CONNECTIONS: u64 = 1024;
/// Longer than proxies and HTTP libraries keep an idle connection, so that they are the ones to close it.
const DEFAULT_CLIENT_SECONDS: u32 = 120;

#[derive(Debug, Clone)]
pub struct Config {
    pub data: PathBuf,
    pub http: SocketAddr,
    pub grpc: SocketAddr,
    pub dialect: Dialect,
    pub memory_bytes: usize,
    pub clients: ClientLimits,
    pub member: MemberConfig,
    /// `None` for a single node.
    pub etcd: Option<EtcdOptions>,
    pub insecure: bool,
    pub security: Security,
    pub backup: Permits,
    pub statsd: Option<StatsdConfig>,
}

// Both the flags and the keys of the file.
#[derive(Debug, Clone, Default, Args, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServeArgs {
    /// The directory for indices and metadata [default: shardfold-data]
    #[arg(long, env = "SHARDFOLD_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The address of the API; port 0 picks a free one [default: 127.0.0.1:9200]
    #[arg(long, env = "SHARDFOLD_HTTP", value_name = "IP:PORT")]
    pub http: Option<SocketAddr>,
    /// The address at which other nodes reach the shards [default: 127.0.0.1:9300]
    #[arg(long, env = "SHARDFOLD_GRPC", value_name = "IP:PORT")]
    pub grpc: Option<SocketAddr>,
    /// Whose clients must recognise the server: opensearch or elasticsearch [default: opensearch]
    #[arg(long, env = "SHARDFOLD_DIALECT", value_name = "NAME")]
    pub dialect: Option<String>,
    /// What caches, requests and indexing share, such as 4GiB [default: half of the machine's or container's]
    #[arg(long, env = "SHARDFOLD_MEMORY", value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// How many HTTP connections may be open [default: one for each MiB of --memory, and at least 1024]
    #[arg(long, env = "SHARDFOLD_MAX_CONNECTIONS", value_name = "COUNT")]
    pub max_connections: Option<NonZeroU32>,
    /// How long an HTTP client may be idle, or pause in a request or an answer [default: 120]
    #[arg(long, env = "SHARDFOLD_CLIENT_TIMEOUT", value_name = "SECONDS")]
    pub client_timeout: Option<NonZeroU32>,
    /// Start even if others could connect without credentials, or overhear them
    #[arg(long, env = "SHARDFOLD_INSECURE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure: Option<bool>,
    /// Join the cluster that is kept in this etcd, or found it
    #[arg(long, env = "SHARDFOLD_ETCD", value_name = "URL[,URL]")]
    pub etcd: Option<String>,
    /// Where in etcd the cluster is kept [default: /shardfold]
    #[arg(long, env = "SHARDFOLD_ETCD_PREFIX", value_name = "KEY")]
    pub etcd_prefix: Option<String>,
    /// Fill an etcd that has lost its data from this node's copy of the metadata
    #[arg(long)]
    #[serde(skip)]
    pub reseed_etcd: bool,
    /// This node's name, unique in its cluster [default without --etcd: node-1]
    #[arg(long, env = "SHARDFOLD_NODE", value_name = "NAME")]
    pub node: Option<String>,
    /// Whether this node holds shards, runs scheduled jobs or both [default: coordinator,shard]
    #[arg(long, env = "SHARDFOLD_ROLES", value_name = "ROLE[,ROLE]")]
    pub roles: Option<String>,
    /// Where other nodes reach this one [default: the address of --grpc]
    #[arg(long, env = "SHARDFOLD_ADVERTISE", value_name = "HOST[:PORT]")]
    pub advertise: Option<String>,
    /// The copies of a shard are spread over zones
    #[arg(long, env = "SHARDFOLD_ZONE", value_name = "NAME")]
    pub zone: Option<String>,
    /// A folder that may hold backup repositories; give it again, or separate with commas, for more
    #[arg(long, env = "SHARDFOLD_REPO_PATH", value_name = "DIR", value_delimiter = ',')]
    pub repo_path: Option<Vec<PathBuf>>,
    /// Without AWS_ACCESS_KEY_ID, ask the cloud for the S3 credentials of this machine's or container's role
    #[arg(long, env = "SHARDFOLD_S3_INSTANCE_CREDENTIALS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub s3_instance_credentials: Option<bool>,
    /// A TOML file whose keys are these flags
    #[arg(long, env = "SHARDFOLD_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    pub security: SecurityArgs,
    #[command(flatten)]
    #[serde(skip)]
    pub statsd_flags: StatsdArgs,
    #[arg(skip)]
    pub statsd: Option<shardfold_statsd::Settings>,
}

impl ServeArgs {
    /// Fills in what was not given from the file, and then from the defaults.
    pub fn resolve(self) -> Result<Config> {
        let file = self.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        let memory = match self.memory.or(file.memory) {
            Some(given) => given,
            None => ByteSize(machine_memory().context("cannot tell how much memory there is; give --memory")? / 2),
        };
        ensure!(memory >= MIN_MEMORY, "{memory} of memory is too little; give --memory a size such as 512MiB");
        let grpc = self.grpc.or(file.grpc).unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_GRPC_PORT).into());
        let (name, prefix) = (self.node.or(file.node), self.etcd_prefix.or(file.etcd_prefix));
        let roles = self.roles.or(file.roles).map(|roles| roles.parse()).transpose()?.unwrap_or_default();
        let (endpoints, advertise) = (self.etcd.or(file.etcd), self.advertise.or(file.advertise));
        if endpoints.is_some() {
            ensure!(name.is_some(), "--etcd needs --node, a name that no other node of the cluster has");
            ensure!(
                advertise.is_some() || !grpc.ip().is_unspecified(),
                "other nodes cannot connect to {grpc}; give this node's address with --advertise"
            );
        } else {
            ensure!(roles == Roles::default(), "a single node has every role; --roles needs --etcd");
            ensure!(prefix.is_none() && !self.reseed_etcd, "--etcd-prefix and --reseed-etcd need --etcd");
        }
        let mut etcd = endpoints.map(|urls| EtcdOptions {
            endpoints: urls.split(',').map(|url| url.trim().to_owned()).collect(),
            prefix: prefix.unwrap_or_else(|| DEFAULT_ETCD_PREFIX.to_owned()),
            tls: None,
            login: None,
            reseed: self.reseed_etcd,
        });
        let security = self.security.resolve(file.security, etcd.as_mut())?;
        let name = name.unwrap_or_else(|| DEFAULT_NAME.to_owned());
        let dialect = self.dialect.or(file.dialect).map(|name| name.parse()).transpose().context("bad --dialect")?;
        let insecure = self.insecure.or(file.insecure).unwrap_or(false);
        let connections = self.max_connections.or(file.max_connections).map(|count| count.get().into());
        let seconds = self.client_timeout.or(file.client_timeout).map_or(DEFAULT_CLIENT_SECONDS, NonZeroU32::get);
        let clients = ClientLimits {
            connections: connections.unwrap_or((memory.as_u64() >> 20).max(MIN_DEFAULT_CONNECTIONS)) as usize,
            timeout: Duration::from_secs(seconds.into()),
        };
        Ok(Config {
            clients,
            statsd: self.statsd_flags.resolve(self.statsd.or(file.statsd), memory, insecure)?,
            member: MemberConfig { name, roles, zone: self.zone.or(file.zone), advertise },
            etcd,
            data: self.data.or(file.data).unwrap_or_else(|| DEFAULT_DATA.into()),
            http: self.http.or(file.http).unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_HTTP_PORT).into()),
            grpc,
            dialect: dialect.unwrap_or_default(),
            memory_bytes: memory.as_u64().try_into().context("--memory exceeds the address space")?,
            insecure,
            security,
            backup: Permits {
                folders: self.repo_path.or(file.repo_path).unwrap_or_default(),
                instance_credentials: self.s3_instance_credentials.or(file.s3_instance_credentials).unwrap_or(false),
            },
        })
    }
}

fn read_file(path: &Path) -> Result<ServeArgs> {
    let context = || format!("cannot read the configuration in {}", path.display());
    let parsed = toml::from_str(&std::fs::read_to_string(path).with_context(context)?);
    // Without the quoted line, in which a password may have been put by mistake.
    let unquoted = |mut error: toml::de::Error| {
        error.set_input(None);
        error
    };
    parsed.map_err(unquoted).with_context(context)
}

fn machine_memory() -> Result<u64> {
    let (mut system, pid) = (System::new()?, sysinfo::get_current_pid()?);
    system.refresh_memory();
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    let limits = system.process(pid).and_then(Process::cgroup_limits);
    Ok(limits.map_or(system.total_memory(), |limits| limits.total_memory))
}
