//! A certificate authority for one cluster, kept in a directory.

use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::ServerName;
use shardfold_model::{Error, Result};

use crate::tls::invalid;
use crate::{Certificate, MutualTls, Secret, Trust};

/// The files of a node, named as in a Kubernetes TLS secret.
pub const AUTHORITY_FILE: &str = "ca.crt";
pub const CHAIN_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";
const AUTHORITY_KEY_FILE: &str = "ca.key";

const DAY: Duration = Duration::from_hours(24);
const AUTHORITY_DAYS: u32 = 20 * 365;
const LOOPBACK_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const PUBLIC: u32 = 0o644;
const PRIVATE: u32 = 0o600;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    trust: Trust,
}

/// `NAME` or `NAME=HOST,HOST`: a node, and the further names and addresses by which it is reached.
#[derive(Debug, Clone)]
pub struct NodeNames {
    name: String,
    hosts: Vec<String>,
}

impl Authority {
    /// Gives each node a new folder in `directory`, and returns those. Makes the authority if there is none.
    pub fn write_nodes(directory: &Path, nodes: &[NodeNames], days: u32) -> Result<Vec<PathBuf>> {
        let folders: Vec<PathBuf> = nodes.iter().map(|node| directory.join(&node.name)).collect();
        for (place, folder) in folders.iter().enumerate() {
            if folder.exists() || folders[..place].contains(folder) {
                return Err(invalid(format!("{} is taken; to renew a certificate, move it away", folder.display())));
            }
        }
        let authority = Self::open(directory)?;
        for (node, folder) in nodes.iter().zip(&folders) {
            let Certificate { chain, key } = authority.issue(node, days)?;
            write_new(folder, KEY_FILE, key.expose(), PRIVATE)?;
            write_new(folder, CHAIN_FILE, &chain, PUBLIC)?;
            write_new(folder, AUTHORITY_FILE, authority.trust.pem(), PUBLIC)?;
        }
        Ok(folders)
    }

    /// TLS whose authority is forgotten at once, so that only this process can connect.
    pub fn exclusive(address: IpAddr) -> Result<MutualTls> {
        let authority = Self::generate()?;
        let node = NodeNames { name: "shardfold".to_owned(), hosts: vec![address.to_string()] };
        MutualTls::new(authority.issue(&node, AUTHORITY_DAYS)?, authority.trust)
    }

    fn open(directory: &Path) -> Result<Self> {
        let (certificate, key) = (directory.join(AUTHORITY_FILE), directory.join(AUTHORITY_KEY_FILE));
        if certificate.exists() || key.exists() {
            let key = KeyPair::from_pem(Secret::read(&key)?.expose())
                .map_err(|_| invalid(format!("{} is not a key in PEM format", key.display())))?;
            return Ok(Self { issuer: Issuer::new(authority_params()?, key), trust: Trust::read(&certificate)? });
        }
        let authority = Self::generate()?;
        write_new(directory, AUTHORITY_KEY_FILE, &authority.issuer.key().serialize_pem(), PRIVATE)?;
        write_new(directory, AUTHORITY_FILE, authority.trust.pem(), PUBLIC)?;
        Ok(authority)
    }

    fn generate() -> Result<Self> {
        let (params, key) = (authority_params()?, KeyPair::generate().map_err(invalid)?);
        let trust = Trust(params.self_signed(&key).map_err(invalid)?.pem());
        Ok(Self { issuer: Issuer::new(params, key), trust })
    }

    fn issue(&self, node: &NodeNames, days: u32) -> Result<Certificate> {
        let hosts = [&node.name].into_iter().chain(&node.hosts).cloned().chain(LOOPBACK_HOSTS.map(String::from));
        let mut params = params(&node.name, hosts.collect(), days)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(invalid)?;
        let chain = params.signed_by(&key, &self.issuer).map_err(invalid)?.pem();
        let certificate = Certificate { chain, key: Secret::new(key.serialize_pem()) };
        MutualTls::new(certificate.clone(), self.trust.clone()).map(|_| certificate).map_err(|_| {
            invalid(format!("{AUTHORITY_FILE} and {AUTHORITY_KEY_FILE} are not a pair made by `shardfold certs`"))
        })
    }
}

impl FromStr for NodeNames {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, hosts) = text.split_once('=').unwrap_or((text, ""));
        let hosts: Vec<String> = hosts.split_terminator(',').map(String::from).collect();
        let exact_parts = hosts.iter().map(|host| host.strip_prefix("*.").unwrap_or(host));
        if let Some(host) = exact_parts.chain([name]).find(|host| ServerName::try_from(*host).is_err()) {
            return Err(invalid(format!("[{host}] is neither a host name nor an IP address")));
        }
        Ok(Self { name: name.to_owned(), hosts })
    }
}

/// The same every time, so that the key alone can sign more certificates.
fn authority_params() -> Result<CertificateParams> {
    let mut params = params("shardfold CA", Vec::new(), AUTHORITY_DAYS)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

/// Valid since yesterday, for the sake of clocks that run late.
fn params(name: &str, hosts: Vec<String>, days: u32) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts).map_err(invalid)?;
    params.distinguished_name.push(DnType::CommonName, name);
    let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().map_err(invalid)?;
    (params.not_before, params.not_after) = (now - DAY, now + DAY * days.min(AUTHORITY_DAYS));
    Ok(params)
}

fn write_new(folder: &Path, name: &str, text: &str, mode: u32) -> Result<()> {
    let path = folder.join(name);
    let write = || {
        fs::create_dir_all(folder)?;
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    write().map_err(|error| invalid(format!("cannot write {}: {error}", path.display())))
}
