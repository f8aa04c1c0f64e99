//! Who a caller is, and how a node's connections are protected. What a caller may do is `shardfold_cluster::Rights`.

mod api_key;
mod authenticator;
mod authority;
mod credentials;
mod exposure;
mod grants;
mod passwords;
mod secret;
mod tls;
mod user;

pub use api_key::{ApiKey, KeyChange};
pub use authenticator::{Authenticator, current_rights};
pub use authority::{AUTHORITY_FILE, Authority, CHAIN_FILE, KEY_FILE, NodeNames};
pub use credentials::Credentials;
pub use exposure::{Exposure, is_exposed_url, is_loopback_host};
pub use secret::Secret;
pub use tls::{Certificate, MutualTls, Trust, install_crypto_provider};
pub use user::{User, UserChange};
