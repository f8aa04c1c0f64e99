//! Events and service checks, which are stored as they come.

use serde::ser::SerializeMap;
use serde_json::{Value, json};
use shardfold_cluster::IndexSpec;
use shardfold_series::{Record, Tags, field, tagged_index};

use crate::line::{Spelling, cut, seconds};
use crate::loss::Loss;

const EVENT: &str = "_e{";
const CHECK: &str = "_sc|";
const STATUSES: [&str; 4] = ["ok", "warning", "critical", "unknown"];
const PRIORITIES: [&str; 2] = ["normal", "low"];
const ALERT_TYPES: [&str; 4] = ["info", "error", "warning", "success"];
/// In characters, of which a keyword always has room for this many.
const LONGEST_KEYWORD: usize = 8_000;

#[derive(Debug)]
pub struct Notice {
    millis: i64,
    tags: Tags,
    fields: Vec<(&'static str, Value)>,
}

impl Notice {
    #[inline]
    pub fn is_one(line: &str) -> bool {
        line.starts_with(EVENT) || line.starts_with(CHECK)
    }

    /// For a line that [is one](Self::is_one), and arrived at `millis`.
    pub fn parse(line: &str, millis: i64) -> Result<Self, Loss> {
        let mut notice = Self { millis, tags: Tags::default(), fields: Vec::new() };
        let (is_event, mut rest) = match line.strip_prefix(EVENT) {
            Some(event) => (true, notice.read_event(event).ok_or(Loss::Event)?),
            None => (false, notice.read_check(line).ok_or(Loss::ServiceCheck)?),
        };
        let (mut host, mut tags) = (None, "");
        let one_of = |choices: &[&str], given: &str| choices.contains(&given).then(|| given.into()).ok_or(Loss::Event);
        while let Some(extensions) = rest {
            if let Some(message) = extensions.strip_prefix("m:").filter(|_| !is_event) {
                notice.set("message", unescaped(message).replace("m\\:", "m:").into());
                break;
            }
            let extension;
            (extension, rest) = cut(extensions, b'|');
            match extension.split_at_checked(2) {
                _ if extension.starts_with('#') => tags = &extension[1..],
                Some(("d:", time)) => notice.millis = seconds(time)? * 1_000,
                Some(("h:", name)) => host = Some(name).filter(|name| !name.is_empty()),
                Some(("k:", key)) if is_event => notice.set("aggregation_key", key.into()),
                Some(("s:", source)) if is_event => notice.set("source", source.into()),
                Some(("p:", priority)) if is_event => notice.set("priority", one_of(&PRIORITIES, priority)?),
                Some(("t:", alert_type)) if is_event => notice.set("alert_type", one_of(&ALERT_TYPES, alert_type)?),
                _ => {}
            }
        }
        let spelling = Spelling { name: "_", tags };
        spelling.check()?;
        let series = spelling.series();
        notice.set(field::ENTITY, host.unwrap_or(&series.entity).into());
        Ok(Self { tags: series.tags, ..notice })
    }

    pub fn index() -> shardfold_model::Result<IndexSpec> {
        let keyword = json!({"type": "keyword", "ignore_above": LONGEST_KEYWORD});
        tagged_index(json!({
            "type": keyword, field::ENTITY: keyword,
            "title": {"type": "text", "fields": {"keyword": keyword}}, "text": {"type": "text"},
            "priority": keyword, "alert_type": keyword, "aggregation_key": keyword, "source": keyword,
            "name": keyword, "status": {"type": "byte"}, "status_name": keyword, "message": {"type": "text"},
        }))
    }

    /// Returns the extensions, if there are any.
    fn read_event<'a>(&mut self, event: &'a str) -> Option<Option<&'a str>> {
        let (lengths, rest) = event.split_once("}:")?;
        let (title_bytes, text_bytes) = lengths.split_once(',')?;
        let (title, rest) = rest.split_at_checked(title_bytes.parse().ok()?)?;
        let (text, rest) = rest.strip_prefix('|')?.split_at_checked(text_bytes.parse().ok()?)?;
        self.fields = vec![
            ("type", "event".into()),
            ("title", unescaped(title).into()),
            ("text", unescaped(text).into()),
            ("priority", PRIORITIES[0].into()),
            ("alert_type", ALERT_TYPES[0].into()),
        ];
        let ("", extensions) = cut(rest, b'|') else { return None };
        (!title.is_empty()).then_some(extensions)
    }

    /// Likewise.
    fn read_check<'a>(&mut self, line: &'a str) -> Option<Option<&'a str>> {
        let (name, rest) = cut(line.strip_prefix(CHECK)?, b'|');
        let (status, extensions) = cut(rest?, b'|');
        let status: usize = status.parse().ok()?;
        self.fields = vec![
            ("type", "service_check".into()),
            ("name", name.into()),
            ("status", status.into()),
            ("status_name", (*STATUSES.get(status)?).into()),
        ];
        (!name.is_empty()).then_some(extensions)
    }

    fn set(&mut self, name: &'static str, value: Value) {
        self.fields.retain(|(own, _)| *own != name);
        self.fields.push((name, value));
    }
}

impl Record for Notice {
    fn millis(&self) -> i64 {
        self.millis
    }

    fn tags(&self) -> &Tags {
        &self.tags
    }

    fn field_bytes(&self) -> usize {
        self.fields.iter().map(|(name, value)| name.len() + value.as_str().map_or(0, str::len)).sum()
    }

    fn write_fields<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        self.fields.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))
    }
}

fn unescaped(text: &str) -> String {
    text.replace("\\n", "\n")
}
