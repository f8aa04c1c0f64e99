//! Whether it is safe for a node to start as it is configured.

use std::net::{IpAddr, SocketAddr};

use shardfold_model::{Error, Result};
use tonic::transport::Uri;

/// Where a node listens and connects, and what protects it there.
#[derive(Debug, Clone)]
pub struct Exposure {
    pub http: SocketAddr,
    /// By the node itself, or by a proxy that the operator vouches for.
    pub is_http_encrypted: bool,
    pub grpc: SocketAddr,
    pub has_mutual_tls: bool,
    pub is_clustered: bool,
    /// Whether etcd is reached on another machine without TLS.
    pub is_etcd_exposed: bool,
    pub has_etcd_password: bool,
}

impl Exposure {
    /// `has_users` is `None` while the metadata is unread. Only what is unsafe either way is refused then.
    pub fn check(&self, has_users: Option<bool>) -> Result<()> {
        let Self { http, grpc, .. } = self;
        let is_reachable = |address: &SocketAddr| !address.ip().to_canonical().is_loopback();
        let fault = if is_reachable(grpc) && !self.has_mutual_tls {
            format!("--grpc {grpc} is reachable from other machines, and has no mutual TLS; give --certs")
        } else if is_reachable(http) && has_users == Some(false) {
            format!(
                "--http {http} is reachable from other machines, and there is no authentication; \
                 give --admin-password-file and --certs"
            )
        } else if has_users == Some(true) && is_reachable(http) && !self.is_http_encrypted {
            format!(
                "--http {http} is reachable from other machines, so credentials would cross the network unencrypted; \
                 give --certs, or --plain-http behind a proxy that has TLS"
            )
        } else if has_users == Some(true) && self.is_clustered && !self.has_mutual_tls {
            format!("the cluster has users, but any program on this machine could use --grpc {grpc}; give --certs")
        } else if self.is_etcd_exposed && (has_users == Some(true) || self.has_etcd_password) {
            "--etcd is on another machine, so secrets would cross the network unencrypted; use https://".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::illegal_argument(format!("{fault}, or pass --insecure if all who can connect are trusted")))
    }
}

/// Whether what is sent to `url` may leave this machine unencrypted.
pub fn is_exposed_url(url: &str) -> bool {
    let is_safe = |uri: Uri| uri.scheme_str() == Some("https") || uri.host().is_some_and(is_loopback_host);
    !url.parse().is_ok_and(is_safe)
}

/// Whether the host of a URL can only mean this machine.
pub fn is_loopback_host(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unprotected_way_in_is_refused_by_name() {
        let (near, far) = ("127.0.0.1:1".parse().unwrap(), "[::]:1".parse().unwrap());
        let local = Exposure {
            http: near,
            is_http_encrypted: false,
            grpc: near,
            has_mutual_tls: false,
            is_clustered: false,
            is_etcd_exposed: false,
            has_etcd_password: false,
        };
        let secured = Exposure {
            http: far,
            is_http_encrypted: true,
            grpc: far,
            has_mutual_tls: true,
            is_clustered: true,
            ..local
        };
        for (exposure, has_users, fault) in [
            (local.clone(), Some(false), None),
            (local.clone(), Some(true), None),
            (secured.clone(), None, None),
            (secured.clone(), Some(true), None),
            (secured.clone(), Some(false), Some("no authentication")),
            (Exposure { has_mutual_tls: false, ..secured }, None, Some("no mutual TLS")),
            (Exposure { is_http_encrypted: false, ..secured }, Some(true), Some("--plain-http")),
            (Exposure { is_etcd_exposed: true, ..secured }, Some(true), Some("https://")),
            (Exposure { is_etcd_exposed: true, has_etcd_password: true, ..local }, None, Some("https://")),
            (Exposure { is_etcd_exposed: true, is_clustered: true, ..local }, Some(false), None),
            (Exposure { is_clustered: true, ..local }, Some(true), Some("any program")),
        ] {
            match (exposure.check(has_users), fault) {
                (Ok(()), None) => {}
                (Err(error), Some(fault)) if error.reason.contains(fault) => {}
                (outcome, _) => panic!("{exposure:?} with users {has_users:?} gave {outcome:?}"),
            }
        }
    }
}
