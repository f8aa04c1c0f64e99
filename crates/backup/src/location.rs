//! Where a repository is, and how this node reaches it.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shardfold_cluster::Definition;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_shard::create_root_folder;
use url::{Host, Url};

use crate::repository::FOLDERS;

const SECRET_SETTINGS: [&str; 3] = ["access_key", "secret_key", "session_token"];
const DEFAULT_REGION: &str = "us-east-1";

/// Long enough for one part of a file on a slow line.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_RETRIES: usize = 5;

/// What the operator of a node lets repositories use.
#[derive(Debug, Clone, Default)]
pub struct Permits {
    /// `fs` repositories lie in these.
    pub folders: Vec<PathBuf>,
    /// Without keys in the environment, ask the cloud for those of the machine's or container's role.
    pub instance_credentials: bool,
}

/// A repository as it was registered. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub readonly: bool,
    location: Location,
    /// As given, for showing.
    settings: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Location {
    Folder(PathBuf),
    S3(Bucket),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Bucket {
    name: String,
    base_path: String,
    region: String,
    /// With the bucket's name in its host, unless `path_style`.
    endpoint: String,
    path_style: bool,
}

impl Definition for Registration {
    const KIND: &str = "repository";
}

impl Registration {
    /// Consumes `type` and `settings`.
    pub fn parse(name: &str, body: &mut Object) -> Result<Self> {
        crate::check_name(name).map_err(|fault| unusable(format!("the repository name [{name}] {fault}")))?;
        let (kind, given) = (body.required::<&str>("type")?, body.required::<&Value>("settings")?);
        if let Some(secret) = SECRET_SETTINGS.iter().find(|key| given.get(key).is_some()) {
            return Err(Error::illegal_argument(format!(
                "[{secret}] would be stored in the metadata; give each node AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY in its environment instead"
            )));
        }
        let mut settings = Object::new("settings", given)?;
        let location = match kind {
            "fs" => Location::Folder(settings.required::<&str>("location")?.into()),
            "s3" => Location::S3(Bucket::parse(&mut settings)?),
            _ => return Err(unusable(format!("the repository type [{kind}] is not supported; use [fs] or [s3]"))),
        };
        let readonly = settings.or("readonly", false)?;
        // Segments are compressed already, and are never split.
        settings.ignore(&["compress", "chunk_size", "buffer_size"]);
        settings.finish()?;
        Ok(Self { name: name.to_owned(), readonly, location, settings: given.clone() })
    }

    /// For reading a folder that nobody has registered.
    pub(crate) fn of_folder(folder: &Path) -> Self {
        let name = folder.display().to_string();
        Self { name, readonly: true, location: Location::Folder(folder.into()), settings: Value::Null }
    }

    pub fn type_name(&self) -> &'static str {
        if matches!(self.location, Location::Folder(_)) { "fs" } else { "s3" }
    }

    /// The JSON of `GET _snapshot`, in which every setting is text.
    pub fn describe(&self) -> Value {
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let settings = self.settings.as_object().into_iter().flatten();
        json!({
            "type": self.type_name(),
            "settings": settings.map(|(key, value)| (key, as_text(value))).collect::<Value>(),
        })
    }

    /// Blocks.
    pub(crate) fn connect(&self, permits: &Permits) -> Result<Arc<dyn ObjectStore>> {
        match &self.location {
            Location::Folder(location) => {
                let folder = permitted_folder(location, permits)?;
                if !self.readonly {
                    FOLDERS.iter().try_for_each(|name| create_root_folder(&folder.join(name)))?;
                }
                Ok(Arc::new(LocalFileSystem::new_with_prefix(folder).map_err(storage_error)?.with_fsync(true)))
            }
            Location::S3(bucket) => bucket.connect(permits),
        }
    }
}

impl Bucket {
    fn parse(settings: &mut Object) -> Result<Self> {
        let (name, region) = (settings.required::<&str>("bucket")?, settings.or("region", DEFAULT_REGION)?);
        // Both become parts of an address.
        let is_plain = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        if !is_plain(name) || !is_plain(region) {
            return Err(Error::illegal_argument("[bucket] and [region] may hold only letters, digits, '-', '.', '_'"));
        }
        let base_path = object_store::path::Path::parse(settings.or("base_path", "")?)
            .map_err(|error| Error::illegal_argument(format!("[base_path] is not valid: {error}")))?;
        let scheme = settings.choice("protocol", &[("http", "http"), ("https", "https")])?.unwrap_or("https");
        let url = parse_endpoint(&settings.or("endpoint", format!("s3.{region}.amazonaws.com"))?, scheme)?;
        let path_style = settings.or("path_style_access", false)? || !matches!(url.host(), Some(Host::Domain(_)));
        let address = url.as_str().trim_end_matches('/');
        let endpoint = if path_style { address.to_owned() } else { address.replacen("://", &format!("://{name}."), 1) };
        settings.choice("client", &[("default", ())])?;
        Ok(Self { name: name.into(), base_path: base_path.into(), region: region.into(), endpoint, path_style })
    }

    fn connect(&self, permits: &Permits) -> Result<Arc<dyn ObjectStore>> {
        let builder = AmazonS3Builder::from_env();
        if builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_none() && !permits.instance_credentials {
            return Err(unusable(
                "this node has no credentials for S3; start it with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 with --s3-instance-credentials to use the role of its machine",
            ));
        }
        let is_plain_http = self.endpoint.starts_with("http:");
        let client = ClientOptions::new().with_allow_http(is_plain_http).with_no_system_certificates(is_plain_http);
        shardfold_security::install_crypto_provider();
        let store = builder
            .with_config(AmazonS3ConfigKey::S3Endpoint, &self.endpoint)
            .with_bucket_name(&self.name)
            .with_region(&self.region)
            .with_virtual_hosted_style_request(!self.path_style)
            .with_client_options(client.with_timeout(REQUEST_TIMEOUT))
            .with_retry(RetryConfig { max_retries: MAX_RETRIES, ..RetryConfig::default() })
            .build()
            .map_err(storage_error)?;
        let base_path = object_store::path::Path::parse(&self.base_path).map_err(storage_error)?;
        Ok(Arc::new(PrefixStore::new(store, base_path)))
    }
}

/// For `map_err` on the store's errors. The body of an S3 error can quote the request's key and token, so only its
/// code is kept.
pub(crate) fn storage_error(error: impl ToString) -> Error {
    let text = error.to_string();
    let code = text.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
    let before_body = text.split('<').next().unwrap_or_default();
    Error::new(ErrorKind::Repository, [before_body, code.unwrap_or_default()].concat())
}

fn unusable(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRepository, reason)
}

/// Its errors do not quote `text`, which may hold a password.
fn parse_endpoint(text: &str, scheme: &str) -> Result<Url> {
    let address = if text.contains("://") { text.to_owned() } else { format!("{scheme}://{text}") };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().or(url.query()).or(url.fragment()).is_none()
    };
    Url::parse(&address).ok().filter(is_plain).ok_or_else(|| {
        Error::illegal_argument("[endpoint] must be an address such as https://s3.example.com:9000, with no user in it")
    })
}

/// A relative `location` starts at the first permitted folder. Links are followed before it is judged.
fn permitted_folder(location: &Path, permits: &Permits) -> Result<PathBuf> {
    let refusal = || {
        unusable(format!(
            "the location [{}] is outside the folders that repositories may use; name one with --repo-path on \
             every node",
            location.display()
        ))
    };
    let folder = resolve_links(&permits.folders.first().ok_or_else(refusal)?.join(location))?;
    let is_inside = |root: &PathBuf| resolve_links(root).is_ok_and(|root| folder.starts_with(root));
    let climbs = location.components().any(|part| part == Component::ParentDir);
    if climbs || !permits.folders.iter().any(is_inside) { Err(refusal()) } else { Ok(folder) }
}

/// The canonical form of a path whose end need not exist yet.
fn resolve_links(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolved = |existing: &Path| Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?));
    Ok(path.ancestors().find_map(resolved).unwrap_or_else(|| path.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket(settings: Value) -> Bucket {
        Bucket::parse(&mut Object::new("settings", &settings).unwrap()).unwrap()
    }

    #[test]
    fn the_bucket_is_in_the_host_unless_that_cannot_or_should_not_be() {
        let endpoint = |settings| bucket(settings).endpoint;
        assert_eq!(endpoint(json!({"bucket": "b", "region": "eu-west-1"})), "https://b.s3.eu-west-1.amazonaws.com");
        assert_eq!(endpoint(json!({"bucket": "b", "endpoint": "s3.test"})), "https://b.s3.test");
        assert_eq!(
            endpoint(json!({"bucket": "b", "endpoint": "s3.test", "path_style_access": true})),
            "https://s3.test"
        );
        assert_eq!(
            endpoint(json!({"bucket": "b", "endpoint": "127.0.0.1:1", "protocol": "http"})),
            "http://127.0.0.1:1"
        );
    }

    #[test]
    fn an_error_keeps_only_the_code_of_its_body() {
        let text = "403: <?xml?><Error><Code>InvalidToken</Code><Token-0>secret</Token-0></Error>";
        assert_eq!(storage_error(text).reason, "403: InvalidToken");
    }

    #[cfg(unix)]
    #[test]
    fn a_link_does_not_lead_out_of_the_permitted_folders() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(outside.path(), root.path().join("link")).unwrap();
        let permits = Permits { folders: vec![root.path().into()], ..Permits::default() };
        assert!(permitted_folder(Path::new("new/folder"), &permits).is_ok());
        for location in [Path::new("link/new"), Path::new("new/../../x"), outside.path()] {
            assert!(permitted_folder(location, &permits).is_err(), "{location:?}");
        }
        assert!(permitted_folder(root.path(), &Permits::default()).is_err());
    }
}
