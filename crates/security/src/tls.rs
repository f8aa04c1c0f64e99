//! Certificates from PEM files, checked when they are read, and the TLS configurations made of them.

use std::path::Path;
use std::sync::Arc;

use rustls::client::verify_server_name;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use shardfold_model::{Error, Result};
use tonic::transport::{ClientTlsConfig, Identity, ServerTlsConfig};

use crate::Secret;
use crate::secret::read_text;

/// A certificate, any intermediate ones after it, and its private key.
#[derive(Debug, Clone)]
pub struct Certificate {
    pub(crate) chain: String,
    pub(crate) key: Secret,
}

/// The authorities whose certificates are accepted.
#[derive(Debug, Clone)]
pub struct Trust(pub(crate) String);

/// Both ends of a connection between nodes show a certificate from a trusted authority.
#[derive(Debug, Clone)]
pub struct MutualTls {
    certificate: Certificate,
    trust: Trust,
}

impl Certificate {
    pub fn read(chain: &Path, key: &Path) -> Result<Self> {
        let certificate = Self { chain: read_text(chain)?, key: Secret::read(key)? };
        let (chain, key) = (chain.display(), key.display());
        certificate.https().map_err(|error| invalid(format!("cannot use {chain} with the key {key}: {error}")))?;
        Ok(certificate)
    }

    pub fn https(&self) -> Result<Arc<ServerConfig>> {
        // The parser's own error may quote the file.
        let key = PrivateKeyDer::from_pem_slice(self.key.expose().as_bytes())
            .map_err(|_| invalid("the key must be in PEM format, without a passphrase"))?;
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = builder.map_err(invalid)?.with_no_client_auth().with_single_cert(certificates(&self.chain)?, key);
        Ok(Arc::new(config.map_err(invalid)?))
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.chain, self.key.expose())
    }
}

impl Trust {
    pub fn read(path: &Path) -> Result<Self> {
        let trust = Self(read_text(path)?);
        trust.roots().map_err(|error| invalid(format!("cannot use {}: {error}", path.display())))?;
        Ok(trust)
    }

    pub fn pem(&self) -> &str {
        &self.0
    }

    /// For a gRPC client, which shows `certificate` to a server that asks for one.
    pub fn client(&self, certificate: Option<&Certificate>) -> ClientTlsConfig {
        let config = ClientTlsConfig::new().ca_certificate(tonic::transport::Certificate::from_pem(&self.0));
        certificate.map(Certificate::identity).into_iter().fold(config, ClientTlsConfig::identity)
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        certificates(&self.0)?.into_iter().try_for_each(|root| roots.add(root)).map_err(invalid)?;
        Ok(roots)
    }
}

impl MutualTls {
    /// Refuses a certificate that other nodes would refuse.
    pub fn new(certificate: Certificate, trust: Trust) -> Result<Self> {
        let verifier = WebPkiClientVerifier::builder_with_provider(trust.roots()?.into(), provider());
        let verifier = verifier.build().map_err(invalid)?;
        let mut chain = certificates(&certificate.chain)?;
        verifier.verify_client_cert(&chain.remove(0), &chain, UnixTime::now()).map_err(|error| {
            invalid(format!("a node's certificate must come from its CA, be current, and serve clients too: {error}"))
        })?;
        Ok(Self { certificate, trust })
    }

    /// `address` is `HOST:PORT`.
    pub fn check_covers(&self, address: &str) -> Result<()> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let own = certificates(&self.certificate.chain)?.remove(0);
        let own = ParsedCertificate::try_from(&own).map_err(invalid)?;
        verify_server_name(&own, &ServerName::try_from(host).map_err(invalid)?).map_err(|error| {
            invalid(format!("{error}; give --advertise one of its names, or run `shardfold certs NAME={host}`"))
        })
    }

    pub fn server(&self) -> ServerTlsConfig {
        let authorities = tonic::transport::Certificate::from_pem(&self.trust.0);
        ServerTlsConfig::new().identity(self.certificate.identity()).client_ca_root(authorities)
    }

    pub fn client(&self) -> ClientTlsConfig {
        self.trust.client(Some(&self.certificate))
    }
}

/// Call before building a client that takes the cryptography of the process, as those of `reqwest` do.
pub fn install_crypto_provider() {
    // An error means that the process has a provider already.
    _ = Arc::unwrap_or_clone(provider()).install_default();
}

pub(crate) fn invalid(fault: impl ToString) -> Error {
    Error::illegal_argument(fault.to_string())
}

#[allow(deprecated, reason = "ring lacks post-quantum algorithms, but is the one provider that this build has")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// At least one.
fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let parsed: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    parsed.filter(|all| !all.is_empty()).ok_or_else(|| invalid("there is no certificate in PEM format"))
}
