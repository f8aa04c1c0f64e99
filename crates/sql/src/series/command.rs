//! The commands `series`, `entity` and `metric`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use shardfold_model::date::{DateFormat, Zone};
use shardfold_model::{Error, Result};
use shardfold_series::{Sample, Series, Tags};

use super::description::{Description, Subject, check_tag_count, tags_of};
use super::words::{CommandField, Line, Lines, Quoted};

#[derive(Debug, Default)]
pub struct Commands {
    pub descriptions: Vec<Description>,
    pub series: Vec<SeriesCommand>,
}

/// Samples of several metrics that share an entity, tags and a time. Names are in lower case.
#[derive(Debug, Default)]
pub struct SeriesCommand {
    pub entity: String,
    pub millis: i64,
    pub tags: BTreeMap<String, String>,
    pub numbers: Vec<(String, f64)>,
    pub texts: Vec<(String, String)>,
}

impl Commands {
    /// One on each line. `now` is the time of a sample that gives none.
    pub fn parse(text: &str, now: i64) -> Result<Self> {
        let (mut commands, mut lines) = (Self::default(), Lines::new(text));
        loop {
            match lines.read().and_then(|line| line.map(|line| commands.add(line, now)).transpose()) {
                Ok(Some(())) => {}
                Ok(None) => return Ok(commands),
                Err(error) => {
                    return Err(Error::parsing(format!("line {}: {error}; nothing was stored", lines.number)));
                }
            }
        }
    }

    fn add(&mut self, Line { verb, fields }: Line, now: i64) -> Result<()> {
        match verb.as_str() {
            "series" => self.series.push(SeriesCommand::parse(fields, now)?),
            "entity" => self.descriptions.push(Description::parse(Subject::Entity, fields)?),
            "metric" => self.descriptions.push(Description::parse(Subject::Metric, fields)?),
            _ => return Err(Error::parsing(format!("[{verb}] is not one of the commands [series, entity, metric]"))),
        }
        Ok(())
    }

    /// As text, with the descriptions first.
    pub fn lines(&self) -> Vec<String> {
        self.descriptions
            .iter()
            .map(Description::to_string)
            .chain(self.series.iter().map(SeriesCommand::to_string))
            .collect()
    }
}

impl SeriesCommand {
    fn parse(fields: Vec<CommandField>, now: i64) -> Result<Self> {
        let (mut command, mut times, mut entities) = (Self::default(), Vec::new(), Vec::new());
        for field in fields {
            match field.prefix.as_str() {
                "e" => entities.push(field.single()?.to_lowercase()),
                "t" => command.tags.extend([field.pair()?]),
                "x" => command.texts.push(field.pair()?),
                "m" => {
                    let (metric, text) = field.pair()?;
                    let number = text.parse().ok().filter(|number: &f64| !number.is_infinite());
                    command
                        .numbers
                        .push((metric, number.ok_or_else(|| Error::parsing(format!("[{text}] is not a number")))?));
                }
                "d" => times.push(DateFormat::parse("strict_date_optional_time")?.read(&field.single()?, &Zone::UTC)?),
                "s" => times.push(whole(&field.single()?)?.saturating_mul(1000)),
                "ms" => times.push(whole(&field.single()?)?),
                other => {
                    return Err(Error::parsing(format!(
                        "[series] does not take [{other}:]; its fields are [e, m, x, t, d, s, ms]"
                    )));
                }
            }
        }
        if entities.len() != 1 || times.len() > 1 || command.numbers.len() + command.texts.len() == 0 {
            return Err(Error::parsing("[series] needs one [e:], at least one [m:] or [x:], and at most one time"));
        }
        command.tags.retain(|_, value| !value.is_empty());
        let command = Self { entity: entities.remove(0), millis: times.pop().unwrap_or(now), ..command };
        command.check().map(|()| command)
    }

    pub fn check(&self) -> Result<()> {
        // Each sample holds all the tags, so a short command could otherwise stand for gigabytes.
        const MAX_TAG_BYTES: usize = 4 << 20;
        check_tag_count(&self.tags)?;
        if self.tag_bytes() > MAX_TAG_BYTES {
            return Err(Error::illegal_argument(format!(
                "the samples of a command may have {MAX_TAG_BYTES} bytes of tags together"
            )));
        }
        self.samples().try_for_each(|sample| sample.check())
    }

    /// What the entity and the tags take in all of its samples.
    pub fn tag_bytes(&self) -> usize {
        const BYTES_PER_TAG: usize = 48;
        let tags: usize = self.tags.iter().map(|(name, value)| BYTES_PER_TAG + name.len() + value.len()).sum();
        (self.entity.len() + tags) * (self.numbers.len() + self.texts.len())
    }

    pub fn tag_set(&self) -> Tags {
        tags_of(&self.tags)
    }

    /// The number and the text of one metric are one sample.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        let mut by_metric = BTreeMap::<&str, (Option<f64>, Option<&String>)>::new();
        self.numbers.iter().for_each(|(metric, number)| by_metric.entry(metric).or_default().0 = Some(*number));
        self.texts.iter().for_each(|(metric, text)| by_metric.entry(metric).or_default().1 = Some(text));
        by_metric.into_iter().map(|(metric, (value, text))| Sample {
            series: Arc::new(Series {
                metric: metric.into(),
                entity: self.entity.as_str().into(),
                tags: self.tag_set(),
            }),
            millis: self.millis,
            value,
            text: text.cloned(),
            window: None,
        })
    }
}

fn whole(text: &str) -> Result<i64> {
    text.parse().map_err(|_| Error::parsing(format!("[{text}] is not a whole number")))
}

impl fmt::Display for SeriesCommand {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "series e:{}", Quoted(&self.entity))?;
        match Timestamp::from_millisecond(self.millis) {
            Ok(time) if self.millis % 1000 == 0 => write!(out, " d:{time}"),
            Ok(time) => write!(out, " d:{time:.3}"),
            Err(_) => write!(out, " ms:{}", self.millis),
        }?;
        self.numbers.iter().try_for_each(|(metric, number)| write!(out, " m:{}={number}", Quoted(metric)))?;
        self.texts.iter().try_for_each(|(metric, text)| write!(out, " x:{}={}", Quoted(metric), Quoted(text)))?;
        self.tags.iter().try_for_each(|(name, value)| write!(out, " t:{}={}", Quoted(name), Quoted(value)))
    }
}
