//! How to reach a server: its address, whom to trust, and who we are.

use std::sync::Arc;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;

use crate::{Error, Result};

pub struct Endpoint {
    /// With its scheme, and no slash at the end.
    pub url: String,
    /// Follows no redirect and uses no proxy, so credentials go nowhere else.
    pub config: ConfigBuilder<AgentScope>,
    pub authorization: Option<HeaderValue>,
}

impl Endpoint {
    /// Trusts the certificates in the PEM text `authorities`, or else those that the system trusts.
    pub fn new(server: &str, authorities: Option<&str>) -> Result<Self> {
        let server = if server.contains("://") { server.to_owned() } else { format!("http://{server}") };
        let uri: Uri = server.parse().map_err(|_| Error::Url)?;
        // A password in the address would show in messages and in the list of processes.
        let has_password = uri.authority().is_none_or(|authority| authority.as_str().contains('@'));
        if !matches!(uri.scheme_str(), Some("http" | "https")) || uri.query().is_some() || has_password {
            return Err(Error::Url);
        }
        let certificate = |item| if let Ok(PemItem::Certificate(root)) = item { Some(root) } else { None };
        let roots = |pem: &str| RootCerts::from(parse_pem(pem.as_bytes()).filter_map(certificate));
        #[allow(deprecated, reason = "ring lacks post-quantum algorithms, but is the one provider that this build has")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .root_certs(authorities.map_or(RootCerts::PlatformVerifier, roots));
        let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let url = server.trim_end_matches('/').to_owned();
        Ok(Self { url, config: config.tls_config(tls.build()), authorization: None })
    }
}
