use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Server, shardfold};

/// Whether it succeeded, and what it printed to both streams.
fn sql(server: &Server, arguments: &[&str], input: &str) -> (bool, String) {
    let mut command = shardfold();
    command
        .args(["sql", "--url", server.url()])
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_command_prints_tables() {
    let server = Server::start();
    server.bulk("pets", [json!({"name": "Rex\u{1b}[2J", "age": 12}), json!({"age": 3})]);
    let query = "SELECT name, age FROM pets ORDER BY age";
    let table = "\
+--------------+-----+
| name         | age |
+====================+
| NULL         |   3 |
| Rex\\u{1b}[2J |  12 |
+--------------+-----+
2 rows
";
    assert_eq!(sql(&server, &[query], ""), (true, table.to_owned()));
    assert_eq!(
        sql(&server, &["--format", "csv"], "SELECT max(age) AS a\nFROM pets;\nSELECT 2 AS b"),
        (true, "a\n12\nb\n2\n".to_owned())
    );
    assert_eq!(
        sql(&server, &[], "SELECT * FROM cats;\nSELECT 1;"),
        (false, "error: no index, alias or metric is named [cats]\n".to_owned())
    );
}
