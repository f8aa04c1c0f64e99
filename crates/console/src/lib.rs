//! The files of the web console, embedded as they are under `web/`.

use include_dir::{Dir, include_dir};

/// The page runs only its own files, talks only to the node that served it, and cannot be framed.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");

pub struct File {
    pub content_type: &'static str,
    pub bytes: &'static [u8],
}

pub fn file(path: &str) -> Option<File> {
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=UTF-8",
        Some("js") => "text/javascript; charset=UTF-8",
        Some("css") => "text/css; charset=UTF-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=UTF-8",
    };
    Some(File { content_type, bytes: WEB.get_file(path)?.contents() })
}
