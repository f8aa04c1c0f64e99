//! A node's flags for credentials and TLS, and the files that they name.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use serde::Deserialize;
use shardfold_cluster::{EtcdOptions, Metadata, MetadataStore, Profile};
use shardfold_security::{
    AUTHORITY_FILE, Authenticator, Authority, CHAIN_FILE, Certificate, Exposure, KEY_FILE, MutualTls, Secret, Trust,
    User, is_exposed_url,
};

use crate::Config;

#[derive(Debug, Clone, Default)]
pub struct Security {
    pub admin_password: Option<Secret>,
    pub reset_admin: bool,
    pub plain_http: bool,
    pub http: Option<Certificate>,
    pub grpc: Option<MutualTls>,
}

// Both the flags and the keys of the file.
#[derive(Debug, Clone, Default, Args, Deserialize)]
#[command(next_help_heading = "Security")]
#[serde(rename_all = "kebab-case")]
pub struct SecurityArgs {
    /// A file with the password of `admin`, who is made if there are no users; or set SHARDFOLD_ADMIN_PASSWORD
    #[arg(long, env = "SHARDFOLD_ADMIN_PASSWORD_FILE", value_name = "FILE")]
    admin_password_file: Option<PathBuf>,
    /// Give `admin` that password and every right, even though there are users
    #[arg(long)]
    #[serde(skip)]
    reset_admin: bool,
    /// This node's folder from `shardfold certs`: TLS for HTTP and etcd, and mutual TLS for gRPC
    #[arg(long, env = "SHARDFOLD_CERTS", value_name = "DIR")]
    certs: Option<PathBuf>,
    /// The certificate chain for HTTP [default: that of --certs]
    #[arg(long, env = "SHARDFOLD_HTTP_CERT", value_name = "FILE")]
    http_cert: Option<PathBuf>,
    /// The key of --http-cert
    #[arg(long, env = "SHARDFOLD_HTTP_KEY", value_name = "FILE")]
    http_key: Option<PathBuf>,
    /// Serve HTTP without TLS, because a proxy in front has it
    #[arg(long, env = "SHARDFOLD_PLAIN_HTTP", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    plain_http: Option<bool>,
    /// The certificate authority of etcd [default: that of --certs]
    #[arg(long, env = "SHARDFOLD_ETCD_CA", value_name = "FILE")]
    etcd_ca: Option<PathBuf>,
    /// The certificate to show to etcd [default: that of --certs]
    #[arg(long, env = "SHARDFOLD_ETCD_CERT", value_name = "FILE")]
    etcd_cert: Option<PathBuf>,
    /// The key of --etcd-cert
    #[arg(long, env = "SHARDFOLD_ETCD_KEY", value_name = "FILE")]
    etcd_key: Option<PathBuf>,
    /// The user to sign in to etcd as
    #[arg(long, env = "SHARDFOLD_ETCD_USER", value_name = "NAME")]
    etcd_user: Option<String>,
    /// A file with the password of --etcd-user; or set SHARDFOLD_ETCD_PASSWORD
    #[arg(long, env = "SHARDFOLD_ETCD_PASSWORD_FILE", value_name = "FILE")]
    etcd_password_file: Option<PathBuf>,
}

impl SecurityArgs {
    /// Fills in what was not given from `file`, and reads the secrets and certificates. Those for etcd go into `etcd`.
    pub(crate) fn resolve(self, file: Self, etcd: Option<&mut EtcdOptions>) -> Result<Security> {
        let admin_file = self.admin_password_file.or(file.admin_password_file);
        let admin_password = Secret::find(admin_file.as_deref(), "SHARDFOLD_ADMIN_PASSWORD")?;
        ensure!(admin_password.is_some() || !self.reset_admin, "--reset-admin needs --admin-password-file");

        let folder = self.certs.or(file.certs);
        let own =
            folder.as_ref().map(|dir| Certificate::read(&dir.join(CHAIN_FILE), &dir.join(KEY_FILE))).transpose()?;
        let trust = folder.map(|dir| Trust::read(&dir.join(AUTHORITY_FILE))).transpose()?;
        let http = certificate("http", self.http_cert.or(file.http_cert), self.http_key.or(file.http_key))?;
        let plain_http = self.plain_http.or(file.plain_http).unwrap_or(false);
        ensure!(!(plain_http && http.is_some()), "give either --plain-http or --http-cert");

        let etcd_own = certificate("etcd", self.etcd_cert.or(file.etcd_cert), self.etcd_key.or(file.etcd_key))?;
        let etcd_trust = self.etcd_ca.or(file.etcd_ca).as_deref().map(Trust::read).transpose()?;
        let etcd_file = self.etcd_password_file.or(file.etcd_password_file);
        let etcd_password = Secret::find(etcd_file.as_deref(), "SHARDFOLD_ETCD_PASSWORD")?;
        let etcd_user = self.etcd_user.or(file.etcd_user);
        ensure!(etcd_user.is_some() == etcd_password.is_some(), "--etcd-user and --etcd-password-file go together");
        let asks_for_tls = etcd_trust.is_some() || etcd_own.is_some();
        if let Some(etcd) = etcd {
            let has_tls = etcd.endpoints.iter().any(|url| url.starts_with("https://"));
            ensure!(has_tls || !asks_for_tls, "--etcd-ca and --etcd-cert need an https:// URL in --etcd");
            let etcd_trust = etcd_trust.or(trust.clone()).filter(|_| has_tls);
            ensure!(etcd_trust.is_some() == has_tls, "an https:// URL in --etcd needs --etcd-ca or --certs");
            etcd.tls = etcd_trust.map(|trust| trust.client(etcd_own.as_ref().or(own.as_ref())));
            etcd.login = etcd_user.zip(etcd_password.map(|password| password.expose().to_owned()));
        } else {
            ensure!(!asks_for_tls && etcd_user.is_none(), "--etcd-ca, --etcd-cert and --etcd-user need --etcd");
        }
        Ok(Security {
            admin_password,
            reset_admin: self.reset_admin,
            plain_http,
            http: http.or(own.clone()).filter(|_| !plain_http),
            grpc: own.zip(trust).map(|(own, trust)| MutualTls::new(own, trust)).transpose()?,
        })
    }
}

impl Config {
    /// Without the metadata, refuses what is unsafe whatever that holds.
    pub(crate) fn check_exposure(&self, metadata: Option<&Metadata>) -> shardfold_model::Result<()> {
        let Security { admin_password, plain_http, http, grpc, .. } = &self.security;
        let exposure = Exposure {
            http: self.http,
            is_http_encrypted: http.is_some() || *plain_http,
            grpc: self.grpc,
            has_mutual_tls: grpc.is_some(),
            is_clustered: self.etcd.is_some(),
            is_etcd_exposed: self.etcd.iter().flat_map(|etcd| &etcd.endpoints).any(|url| is_exposed_url(url)),
            has_etcd_password: self.etcd.as_ref().is_some_and(|etcd| etcd.login.is_some()),
        };
        if self.insecure {
            return Ok(());
        }
        exposure.check(if admin_password.is_some() { Some(true) } else { metadata.map(User::any_in) })
    }

    /// Other nodes would refuse a certificate that does not name the address by which they reach this one.
    pub(crate) fn check_advertised(&self, profile: &Profile) -> Result<()> {
        let in_cluster = self.security.grpc.as_ref().filter(|_| self.etcd.is_some());
        Ok(in_cluster.map_or(Ok(()), |tls| tls.check_covers(&profile.addresses.grpc))?)
    }

    /// Makes the first user if asked to, and gives what guards HTTP and gRPC.
    pub(crate) async fn secure(&self, metadata: MetadataStore) -> Result<(Arc<Authenticator>, Option<MutualTls>)> {
        self.check_exposure(Some(&metadata.snapshot()))?;
        let authenticator = Arc::new(Authenticator::new(metadata));
        if let Some(password) = self.security.admin_password.clone() {
            authenticator.bootstrap(password, self.security.reset_admin).await?;
        }
        let grpc = match self.security.grpc.clone() {
            // A single node has no peers, and its gRPC port would be a way around its users' rights.
            None if authenticator.is_on() && self.etcd.is_none() => Some(Authority::exclusive(self.grpc.ip())?),
            given => given,
        };
        Ok((authenticator, grpc))
    }
}

fn certificate(purpose: &str, chain: Option<PathBuf>, key: Option<PathBuf>) -> Result<Option<Certificate>> {
    match (chain, key) {
        (Some(chain), Some(key)) => Ok(Some(Certificate::read(&chain, &key)?)),
        (None, None) => Ok(None),
        _ => bail!("--{purpose}-cert and --{purpose}-key go together"),
    }
}
