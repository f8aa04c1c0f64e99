//! The flags of commands that talk to a server.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use shardfold_import::Endpoint;
use shardfold_security::{Credentials, Secret, Trust, is_exposed_url};
use ureq::http::HeaderValue;

#[derive(Debug, Args)]
#[command(next_help_heading = "Reaching the server")]
pub struct ClientArgs {
    /// The server's address
    #[arg(long, env = "SHARDFOLD_URL", hide_env_values = true, default_value = "http://127.0.0.1:9200")]
    url: String,
    /// The certificate authority of an https server [default: those of the system]
    #[arg(long, env = "SHARDFOLD_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A file with an encoded API key; or set SHARDFOLD_API_KEY to the key
    #[arg(long, env = "SHARDFOLD_API_KEY_FILE", value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// The user to sign in as, instead of using a key
    #[arg(long, env = "SHARDFOLD_USER", value_name = "NAME")]
    user: Option<String>,
    /// A file with the user's password; or set SHARDFOLD_PASSWORD to the password
    #[arg(long, env = "SHARDFOLD_PASSWORD_FILE", value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
    /// Send credentials to another machine without TLS
    #[arg(long)]
    plain_http: bool,
}

/// The flags for the server that `import` copies from. They share nothing with those for the target.
#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Reaching the source of a copy")]
pub struct SourceArgs {
    /// The certificate authority of an https source [default: those of the system]
    #[arg(long, value_name = "FILE")]
    source_ca: Option<PathBuf>,
    /// A file with an encoded API key; or set SHARDFOLD_SOURCE_API_KEY to the key
    #[arg(long, value_name = "FILE")]
    source_api_key_file: Option<PathBuf>,
    /// The user to sign in as, instead of using a key
    #[arg(long, value_name = "NAME")]
    source_user: Option<String>,
    /// A file with the user's password; or set SHARDFOLD_SOURCE_PASSWORD to the password
    #[arg(long, value_name = "FILE", requires = "source_user")]
    source_password_file: Option<PathBuf>,
    /// Send the source's credentials to another machine without TLS
    #[arg(long)]
    source_plain_http: bool,
}

struct Access<'a> {
    /// What the names of the flags start with.
    flags: &'static str,
    /// What the names of the variables start with.
    variables: &'static str,
    ca: Option<&'a Path>,
    api_key_file: Option<&'a Path>,
    user: Option<&'a str>,
    password_file: Option<&'a Path>,
    plain_http: bool,
}

impl ClientArgs {
    pub fn resolve(&self) -> Result<Endpoint> {
        let access = Access {
            flags: "--",
            variables: "SHARDFOLD_",
            ca: self.ca.as_deref(),
            api_key_file: self.api_key_file.as_deref(),
            user: self.user.as_deref(),
            password_file: self.password_file.as_deref(),
            plain_http: self.plain_http,
        };
        access.endpoint(&self.url)
    }
}

impl SourceArgs {
    pub fn resolve(&self, url: &str) -> Result<Endpoint> {
        let access = Access {
            flags: "--source-",
            variables: "SHARDFOLD_SOURCE_",
            ca: self.source_ca.as_deref(),
            api_key_file: self.source_api_key_file.as_deref(),
            user: self.source_user.as_deref(),
            password_file: self.source_password_file.as_deref(),
            plain_http: self.source_plain_http,
        };
        access.endpoint(url)
    }
}

impl Access<'_> {
    fn endpoint(&self, url: &str) -> Result<Endpoint> {
        let trust = self.ca.map(Trust::read).transpose()?;
        let mut endpoint = Endpoint::new(url, trust.as_ref().map(Trust::pem))?;
        if let Some(credentials) = self.credentials()? {
            ensure!(
                self.plain_http || !is_exposed_url(&endpoint.url),
                "credentials would cross the network unencrypted; use https://, or pass {}plain-http",
                self.flags
            );
            let mut header = HeaderValue::from_str(credentials.header().expose())?;
            header.set_sensitive(true);
            endpoint.authorization = Some(header);
        }
        Ok(endpoint)
    }

    fn credentials(&self) -> Result<Option<Credentials>> {
        let Self { flags, variables, .. } = self;
        if let Some(user) = self.user {
            ensure!(!user.contains(':'), "{flags}user takes only a name; give the password with {flags}password-file");
            let Some(password) = Secret::find(self.password_file, &format!("{variables}PASSWORD"))? else {
                bail!("{flags}user needs {flags}password-file, or {variables}PASSWORD")
            };
            return Ok(Some(Credentials::Password { user: user.to_owned(), password }));
        }
        let decode = |key: Secret| {
            Credentials::parse(format!("ApiKey {}", key.expose()).as_bytes())
                .context("the API key must be the [encoded] value that its creation gave")
        };
        Secret::find(self.api_key_file, &format!("{variables}API_KEY"))?.map(decode).transpose()
    }
}
