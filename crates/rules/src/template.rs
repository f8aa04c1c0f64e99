//! The body of a webhook, with placeholders such as `{{group.host}}`. What they stand for comes from events, so it is
//! escaped for the body's syntax and never read as a template.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::date::{DateFormat, Zone};
use shardfold_model::{Error, Result};
use url::form_urlencoded::byte_serialize;

use crate::firing::{Firing, Kind};
use crate::spec::Spec;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Syntax {
    Json,
    Form,
    Text,
}

impl Syntax {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Form => "application/x-www-form-urlencoded",
            Self::Text => "text/plain; charset=utf-8",
        }
    }
}

/// Refuses unknown placeholders, a syntax that we cannot escape for, and JSON that would be malformed.
pub fn check(template: &str, content_type: Option<&str>, spec: &Spec) -> Result<Syntax> {
    let media_type = content_type.and_then(|given| given.split(';').next()).map(|given| given.trim().to_lowercase());
    let nothing = |name: &String| (name.clone(), Value::Null);
    let sample = Firing {
        rule: String::new(),
        group: spec.group_by.iter().map(nothing).collect(),
        window_start: 0,
        window_end: 0,
        metrics: spec.metrics.iter().map(|(name, _)| nothing(name)).collect(),
        kind: Kind::Firing,
        truncated: Vec::new(),
    };
    let parsed = serde_json::from_str::<Value>(&fill(template, Syntax::Json, |name| look_up(name, &sample))?);
    let start = template.trim_start();
    match media_type.as_deref() {
        Some("application/x-www-form-urlencoded") => Ok(Syntax::Form),
        Some("text/plain") => Ok(Syntax::Text),
        None if parsed.is_err() && (start.starts_with("{{") || !start.starts_with(['{', '['])) => Ok(Syntax::Text),
        Some(other) if !other.ends_with("json") => Err(Error::illegal_argument(
            "with a [body], the [content-type] must be JSON, [application/x-www-form-urlencoded] or [text/plain]",
        )),
        _ => parsed.map(|_| Syntax::Json).map_err(|error| {
            Error::illegal_argument(format!(
                "the [body] is not JSON: {error}; for text, set [content-type: text/plain]"
            ))
        }),
    }
}

/// A firing from before a change of its rule may lack a field or metric that the template names, which is then null.
pub fn render(template: &str, syntax: Syntax, firing: &Firing) -> Result<String> {
    fill(template, syntax, |name| Ok(look_up(name, firing).unwrap_or_default()))
}

/// In JSON, a placeholder is text inside a string, and a JSON value elsewhere.
fn fill(template: &str, syntax: Syntax, value_of: impl Fn(&str) -> Result<Value>) -> Result<String> {
    let (mut body, mut rest, mut is_quoted) = (String::new(), template, false);
    while let Some((before, after)) = rest.split_once("{{") {
        let unclosed = || Error::illegal_argument("the [body] has a [{{] without its [}}]");
        let (name, after) = after.split_once("}}").ok_or_else(unclosed)?;
        let mut symbols = before.chars();
        while let Some(symbol) = symbols.next() {
            if symbol == '\\' && symbols.next().is_none() && syntax == Syntax::Json {
                return Err(Error::illegal_argument("in the [body], a placeholder must not follow a backslash"));
            }
            is_quoted ^= symbol == '"';
        }
        let value = value_of(name.trim())?;
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        body.push_str(before);
        match syntax {
            Syntax::Json if is_quoted => {
                let quoted = Value::from(text).to_string();
                body.push_str(&quoted[1..quoted.len() - 1]);
            }
            Syntax::Json => body.push_str(&value.to_string()),
            Syntax::Form => body.extend(byte_serialize(text.as_bytes())),
            Syntax::Text => body.push_str(&text),
        }
        rest = after;
    }
    Ok(body + rest)
}

fn look_up(name: &str, firing: &Firing) -> Result<Value> {
    let date = |millis| DateFormat::default().print(millis, &Zone::UTC).into();
    let member = match name.split_once('.') {
        Some(("group", field)) => firing.group.get(field).cloned(),
        Some(("metrics", metric)) => firing.metrics.get(metric).cloned(),
        _ => None,
    };
    Ok(match (name, member) {
        (_, Some(member)) => member,
        ("id", _) => firing.id().into(),
        ("rule", _) => firing.rule.clone().into(),
        ("kind", _) => firing.kind.name().into(),
        ("group", _) => firing.group.clone().into(),
        ("metrics", _) => firing.metrics.clone().into(),
        ("truncated", _) => firing.truncated.clone().into(),
        ("window_start", _) => firing.window_start.into(),
        ("window_end", _) => firing.window_end.into(),
        ("window_start_iso", _) => date(firing.window_start),
        ("window_end_iso", _) => date(firing.window_end),
        _ => {
            return Err(Error::illegal_argument(format!(
                "the [body] names [{name}]; use [id, rule, kind, group, group.FIELD, metrics, metrics.NAME, \
                 truncated, window_start, window_end, window_start_iso, window_end_iso]"
            )));
        }
    })
}
