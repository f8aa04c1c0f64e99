//! How a node presents itself to its cluster.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use shardfold_cluster::{Addresses, Profile, Roles};
use tonic::codegen::http::uri::Authority;

const MAX_LABEL_BYTES: usize = 255;

#[derive(Debug, Clone)]
pub struct MemberConfig {
    pub name: String,
    pub roles: Roles,
    pub zone: Option<String>,
    /// `HOST` or `HOST:PORT`.
    pub advertise: Option<String>,
}

impl MemberConfig {
    /// The addresses are those that the node listens on.
    pub(crate) fn profile(&self, http: SocketAddr, grpc: SocketAddr) -> Result<Profile> {
        check_label("--node", &self.name)?;
        self.zone.iter().try_for_each(|zone| check_label("--zone", zone))?;
        let mut addresses = Addresses { grpc: grpc.to_string(), http: http.to_string() };
        if let Some(given) = &self.advertise {
            let unfit = || format!("--advertise {given} is not HOST or HOST:PORT; put an IPv6 address in brackets");
            let authority: Authority = given.parse().with_context(unfit)?;
            let host = authority.host();
            addresses.grpc = format!("{host}:{}", authority.port_u16().unwrap_or(grpc.port()));
            ensure!(!host.is_empty() && [host, &addresses.grpc].contains(&given.as_str()), unfit());
            if http.ip().is_unspecified() {
                addresses.http = format!("{host}:{}", http.port());
            }
        }
        Ok(Profile { name: self.name.clone(), roles: self.roles, zone: self.zone.clone(), addresses })
    }
}

fn check_label(flag: &str, label: &str) -> Result<()> {
    let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    ensure!(
        is_plain && (1..=MAX_LABEL_BYTES).contains(&label.len()),
        "{flag} takes 1 to {MAX_LABEL_BYTES} letters, digits, '-', '_' and '.', not {label:?}"
    );
    Ok(())
}
