//! How the console is served. `crates/console/tests` drives its pages in a browser.

use ureq::Body;
use ureq::http::Response;

use crate::support::Server;

const BROWSER: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";

fn get(server: &Server, path: &str, accept: &str) -> Response<Body> {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    config.build().new_agent().get(format!("{}{path}", server.url())).header("accept", accept).call().unwrap()
}

#[test]
fn only_browsers_are_sent_to_the_console() {
    let server = Server::start();
    let answer = get(&server, "/", BROWSER);
    assert_eq!(answer.status(), 307);
    assert_eq!(answer.headers()["location"], "/_console");

    let java = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2";
    for (path, accept) in [("/", "*/*"), ("/", "application/json"), ("/", java), ("/?pretty", BROWSER)] {
        assert_eq!(get(&server, path, accept).status(), 200, "{path} for {accept}");
    }
}

#[test]
fn files_have_their_type_and_the_policy() {
    let server = Server::start();
    for (path, kind) in [("", "text/html"), ("/", "text/html"), ("/main.js", "text/javascript"), ("/icon.svg", "image")]
    {
        let answer = get(&server, &format!("/_console{path}"), BROWSER);
        let header = |name| answer.headers()[name].to_str().unwrap();
        assert!(header("content-type").starts_with(kind), "{path}");
        assert!(header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"), "{path}");
    }
    for path in ["/nothing.js", "/vendor", "/..%2FCargo.toml"] {
        assert_eq!(get(&server, &format!("/_console{path}"), "*/*").status(), 404, "{path}");
    }
}
