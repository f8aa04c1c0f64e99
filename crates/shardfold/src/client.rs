//! The flags of commands that talk to a server.

use std::path::PathBuf;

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

impl ClientArgs {
    pub fn resolve(&self) -> Result<Endpoint> {
        let trust = self.ca.as_deref().map(Trust::read).transpose()?;
        let mut endpoint = Endpoint::new(&self.url, trust.as_ref().map(Trust::pem))?;
        if let Some(credentials) = self.credentials()? {
            ensure!(
                self.plain_http || !is_exposed_url(&endpoint.url),
                "credentials would cross the network unencrypted; use https://, or pass --plain-http"
            );
            let mut header = HeaderValue::from_str(credentials.header().expose())?;
            header.set_sensitive(true);
            endpoint.authorization = Some(header);
        }
        Ok(endpoint)
    }

    fn credentials(&self) -> Result<Option<Credentials>> {
        if let Some(user) = self.user.clone() {
            ensure!(!user.contains(':'), "--user takes only a name; give the password with --password-file");
            let Some(password) = Secret::find(self.password_file.as_deref(), "SHARDFOLD_PASSWORD")? else {
                bail!("--user needs --password-file, or SHARDFOLD_PASSWORD")
            };
            return Ok(Some(Credentials::Password { user, password }));
        }
        let decode = |key: Secret| {
            Credentials::parse(format!("ApiKey {}", key.expose()).as_bytes())
                .context("the API key must be the [encoded] value that its creation gave")
        };
        Secret::find(self.api_key_file.as_deref(), "SHARDFOLD_API_KEY")?.map(decode).transpose()
    }
}
