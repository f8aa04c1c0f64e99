//! `shardfold sql`: prints the answer to a query as a table, or opens a prompt.

use std::io::{self, IsTerminal, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use comfy_table::{Cell, CellAlignment, Table, presets};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderValue, header};

use crate::client::ClientArgs;

#[derive(Debug, Args)]
pub struct SqlArgs {
    /// The query [default: open a prompt, or read queries that end with ; from standard input]
    query: Option<String>,
    /// How to print answers; csv and json stream
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The zone of dates and calendar keywords [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// A date to use in place of the clock
    #[arg(long, value_name = "DATE")]
    now: Option<String>,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

struct Session {
    args: SqlArgs,
    agent: Agent,
    url: String,
    authorization: Option<HeaderValue>,
}

#[derive(Deserialize)]
struct Answer {
    columns: Vec<Column>,
    rows: Vec<Vec<Value>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

pub fn run(args: SqlArgs) -> Result<ExitCode> {
    let endpoint = args.client.resolve()?;
    let session = Session {
        args,
        agent: endpoint.config.build().new_agent(),
        url: endpoint.url,
        authorization: endpoint.authorization,
    };
    match session.args.query.as_deref().map_or_else(|| session.prompt(), |query| session.ask(query)) {
        // The reader, such as `head`, has seen enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) => {}
        outcome => outcome?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Session {
    /// At a terminal an error ends only its query. A script stops at its first.
    fn prompt(&self) -> Result<()> {
        let (mut editor, mut query, is_interactive) = (DefaultEditor::new()?, String::new(), io::stdin().is_terminal());
        if is_interactive {
            eprintln!("End a query with ; and leave with Ctrl-D.");
        }
        loop {
            match editor.readline(if query.trim().is_empty() { "sql> " } else { "  -> " }) {
                Ok(line)
                    if query.trim().is_empty()
                        && matches!(line.trim().trim_end_matches(';'), "exit" | "quit" | "\\q") =>
                {
                    return Ok(());
                }
                Ok(line) => query.extend([&line, "\n"]),
                Err(ReadlineError::Interrupted) => query.clear(),
                Err(ReadlineError::Eof) if is_interactive || query.trim().is_empty() => return Ok(()),
                Err(ReadlineError::Eof) => return self.ask(&query),
                Err(error) => return Err(error.into()),
            }
            if query.trim_end().ends_with(';') {
                editor.add_history_entry(query.trim())?;
                match self.ask(&std::mem::take(&mut query)) {
                    Err(error) if is_interactive => eprintln!("error: {error:#}"),
                    outcome => outcome?,
                }
            }
        }
    }

    fn ask(&self, query: &str) -> Result<()> {
        let SqlArgs { format, time_zone, now, .. } = &self.args;
        let url = format!("{}/_sql{}", self.url, if *format == Format::Csv { "?format=csv" } else { "" });
        let request = self
            .authorization
            .iter()
            .fold(self.agent.post(url), |request, value| request.header(header::AUTHORIZATION, value));
        let response = request.send_json(json!({"query": query, "time_zone": time_zone, "now": now}));
        let (head, body) =
            response.with_context(|| format!("cannot reach {}; start a server, or give --url", self.url))?.into_parts();
        let (mut body, mut out) = (io::BufReader::new(body.into_reader()), io::stdout().lock());
        if !head.status.is_success() {
            let failure: Value = serde_json::from_reader(body.take(1 << 20)).unwrap_or_default();
            bail!(
                failure["error"]["reason"]
                    .as_str()
                    .map_or_else(|| format!("the server answered {}", head.status), printable)
            );
        }
        let cut_short = "the answer was cut short; the server's log says why";
        match format {
            Format::Table => writeln!(out, "{}", table(serde_json::from_reader(body).context(cut_short)?))?,
            Format::Csv => _ = io::copy(&mut body, &mut out).context(cut_short)?,
            Format::Json => io::copy(&mut body.chain(&b"\n"[..]), &mut out).map(drop).context(cut_short)?,
        }
        Ok(())
    }
}

fn table(Answer { columns, rows }: Answer) -> String {
    let cell = |value: &Value| match value {
        Value::Null => Cell::new("NULL"),
        Value::String(text) => Cell::new(printable(text)),
        Value::Number(number) => Cell::new(number).set_alignment(CellAlignment::Right),
        other => Cell::new(printable(&other.to_string())),
    };
    let mut table = Table::new();
    table.load_style(presets::ASCII_FULL_CONDENSED).set_header(columns.iter().map(|column| printable(&column.name)));
    table.add_rows(rows.iter().map(|row| row.iter().map(cell)));
    format!("{table}\n{} row{}", rows.len(), if rows.len() == 1 { "" } else { "s" })
}

/// A document's text must not send commands to the terminal.
fn printable(text: &str) -> String {
    let show = |letter: char| {
        if letter.is_control() && letter != '\n' { letter.escape_default().to_string() } else { letter.into() }
    };
    text.chars().map(show).collect()
}
