//! Runs each `scenarios/*.http` against a server of its own. `SCENARIO=substring` picks files by name.
//! `SCENARIO_NODES=3` gives each file a cluster instead, whose nodes take the steps in turn. It does not apply to a
//! file that starts with `# All on one node.`, nor check an answer such as `=> 200 on one node`.
//!
//! ```text
//! # A comment says what the next step shows.
//! POST /shop/_search?size=0
//! {"aggs": {"n": {"sum": {"field": "price"}}}}
//! => 200
//! {"aggregations": {"n": {"value": 235.0}}}
//! ```
//!
//! Blank lines separate steps. Without `=>` a step must succeed. `support/matcher.rs` has the rules for the expected
//! JSON; a value stored by `"$keep:NAME"` replaces `${NAME}` in later steps.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

use crate::support::{Client, Cluster, Kept, Server, compare};

const PARALLEL_FILES: usize = 4;
const ONE_NODE: &str = "on one node";

#[test]
fn scenarios() {
    let queue = Mutex::new(chosen_files());
    let next = || queue.lock().unwrap().pop();
    let failures = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..PARALLEL_FILES {
            scope.spawn(|| {
                while let Some(file) = next() {
                    if let Err(failure) = run_file(&file) {
                        failures.lock().unwrap().push(failure);
                    }
                }
            });
        }
    });
    let mut failures = failures.into_inner().unwrap();
    failures.sort();
    assert!(failures.is_empty(), "{} scenario files failed:\n\n{}\n", failures.len(), failures.join("\n\n"));
}

fn chosen_files() -> Vec<PathBuf> {
    let wanted = env::var("SCENARIO").unwrap_or_default();
    let files: Vec<PathBuf> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/scenarios"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "http"))
        .filter(|path| path.file_name().unwrap().to_string_lossy().contains(&wanted))
        .collect();
    assert!(!files.is_empty(), "no scenario's name contains `{wanted}`");
    files
}

fn run_file(file: &Path) -> Result<(), String> {
    let name = format!("tests/scenarios/{}", file.file_name().unwrap().display());
    let text = fs::read_to_string(file).unwrap();
    let steps = parse(&text);
    if steps.is_empty() {
        return Err(format!("{name}: no steps"));
    }
    let backups = tempfile::tempdir().unwrap();
    let flag = format!("--repo-path={}", backups.path().display());
    if let Ok(nodes) = env::var("SCENARIO_NODES")
        && !text.starts_with("# All on one node.")
    {
        let cluster = Cluster::start_with(nodes.parse().unwrap(), &[&flag]).ok_or("etcd is missing")?;
        return run_steps(&name, &steps, &cluster.nodes.iter().map(|node| &node.client).collect::<Vec<_>>());
    }
    let server = Server::start_with(&[&flag]);
    run_steps(&name, &steps, &[&server])
        .map_err(|failures| format!("{failures}\n  server log: {:.2000}", server.log().trim_end()))
}

/// Reports every wrong answer, and stops at a step that others build on.
fn run_steps(name: &str, steps: &[Step], clients: &[&Client]) -> Result<(), String> {
    let mut kept = Kept::new();
    let mut failures = Vec::new();
    for (step, client) in steps.iter().zip(clients.iter().cycle()) {
        if let Err(problem) = step.run(client, &mut kept)
            && !(step.needs_one_node && clients.len() > 1)
        {
            failures.push(format!("{name}:{}: {}\n  {problem}", step.line, step.request));
            if step.status.is_none() {
                break;
            }
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

#[derive(Debug, Default, PartialEq)]
struct Step {
    line: usize,
    request: String,
    body: String,
    status: Option<String>,
    expected: String,
    needs_one_node: bool,
}

fn parse(text: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut open: Option<Step> = None;
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.starts_with('#')) {
        match &mut open {
            _ if text.trim().is_empty() => steps.extend(open.take()),
            None => open = Some(Step { line, request: text.trim().to_owned(), ..Step::default() }),
            Some(step) if step.status.is_some() => step.expected.extend([text, "\n"]),
            Some(step) => match text.strip_prefix("=>") {
                Some(status) => {
                    step.needs_one_node = status.ends_with(ONE_NODE);
                    step.status = Some(status.trim_end_matches(ONE_NODE).trim().to_owned());
                }
                None => step.body.extend([text, "\n"]),
            },
        }
    }
    steps.extend(open);
    steps
}

impl Step {
    fn run(&self, client: &Client, kept: &mut Kept) -> Result<(), String> {
        let request = substitute(&self.request, kept);
        let (method, path) = request.split_once(' ').ok_or("a step starts with `METHOD /path`")?;
        let response = client
            .try_request(method, path, &substitute(&self.body, kept))
            .map_err(|error| format!("no answer: {error}"))?;
        let explain = |problem: String| format!("{problem}\n  answer: {:.1500}", response.body.to_string());
        match &self.status {
            None if !response.is_success() => Err(explain(format!("failed, with status {}", response.status))),
            Some(status) if *status != response.status.to_string() => {
                Err(explain(format!("expected status {status}, got {}", response.status)))
            }
            _ if self.expected.is_empty() => Ok(()),
            _ => {
                let expected = serde_json::from_str(&substitute(&self.expected, kept))
                    .map_err(|error| format!("the expected answer is not JSON: {error}"))?;
                compare(&response.body, &expected, kept).map_err(|mismatch| explain(mismatch.to_string()))
            }
        }
    }
}

fn substitute(text: &str, kept: &Kept) -> String {
    kept.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
}

#[test]
fn steps_keep_their_lines_and_bodies() {
    let steps = parse("# Load.\nPOST /_bulk\n{}\n{}\n\n\nGET /a\n=> 404\n{\"status\":\n404}");
    let bulk = Step { line: 2, request: "POST /_bulk".into(), body: "{}\n{}\n".into(), ..Step::default() };
    let (status, expected) = (Some("404".into()), "{\"status\":\n404}\n".into());
    assert_eq!(steps, [bulk, Step { line: 7, request: "GET /a".into(), status, expected, ..Step::default() }]);
}
