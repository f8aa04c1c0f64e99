//! What each column of a stored query means, by its name and its type.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use shardfold_model::date::DateFormat;
use shardfold_model::{Error, Result};
use shardfold_series::Tags;

use crate::cells::{Cell, Cells, type_name};
use crate::clock::Clock;
use crate::dialect::{DATETIME, TIME};
use crate::series::{Description, FieldSpec, SeriesCommand, Subject, TAGS};

const READ_ONLY: [&str; 3] = ["metric.name", "metric.lastinserttime", "entity.groups"];

/// The name and the role of each column.
pub struct Layout(Vec<(String, Role)>);

enum Role {
    Time,
    Entity,
    Metric(String),
    /// Of the series, unless it has a subject. Without a name, the column has all the tags.
    Tags(Option<Subject>, Option<String>),
    Field(Subject, FieldSpec),
}

/// What a row says, while its columns are read.
struct Row {
    command: SeriesCommand,
    has_time: bool,
    entity: Description,
    /// For each metric of the row.
    metric: Description,
}

impl Layout {
    pub fn new(schema: &Schema) -> Result<Self> {
        let column =
            |field: &Field| Ok((field.name().clone(), Role::of(field).map_err(|error| naming(field.name(), error))?));
        let layout = Self(schema.fields().iter().map(|field| column(field)).collect::<Result<_>>()?);
        let names = |is_wanted: fn(&Role) -> bool| {
            layout.0.iter().filter(|(_, role)| is_wanted(role)).map(|(name, _)| name).collect_vec()
        };
        let times = ("[datetime] or [time]", names(|role| matches!(role, Role::Time)));
        for (wanted, found) in [times, ("[entity]", names(|role| matches!(role, Role::Entity)))] {
            if found.len() != 1 {
                let found = if found.is_empty() { "none".to_owned() } else { format!("[{}]", found.iter().join(", ")) };
                return Err(Error::illegal_argument(format!(
                    "a stored query needs exactly one column {wanted}, but has {found}"
                )));
            }
        }
        let metrics = names(|role| matches!(role, Role::Metric(_)));
        if let Some(twice) = metrics.iter().duplicates_by(|name| name.to_lowercase()).next() {
            return Err(naming(twice, Error::illegal_argument("another column names the same metric")));
        }
        if metrics.is_empty() {
            return Err(Error::illegal_argument(
                "a stored query needs at least one numeric column, which names a metric",
            ));
        }
        Ok(layout)
    }

    /// `None` for a row without a time, an entity or any value.
    pub fn read(
        &self,
        columns: &[Cells],
        row: usize,
        clock: &Clock,
    ) -> Result<Option<(SeriesCommand, Vec<Description>)>> {
        let [entity, metric] =
            [Subject::Entity, Subject::Metric].map(|subject| Description::new(subject, String::new()));
        let mut read = Row { command: SeriesCommand::default(), has_time: false, entity, metric };
        for ((name, role), cells) in self.0.iter().zip(columns) {
            read.add(role, cells.get(row), clock).map_err(|error| naming(name, error))?;
        }
        let Row { mut command, has_time, entity, metric } = read;
        if !has_time || command.entity.is_empty() || command.numbers.is_empty() {
            return Ok(None);
        }
        command.tags.retain(|_, value| !value.is_empty());
        command.check()?;
        let metrics = command.numbers.iter().map(|(name, _)| (&metric, name));
        let said = [(&entity, &command.entity)]
            .into_iter()
            .chain(metrics)
            .filter(|(said, _)| !said.fields.is_empty() || !said.tags.is_empty());
        let descriptions = said.map(|(said, name)| Description { name: name.clone(), ..said.clone() }).collect_vec();
        descriptions.iter().try_for_each(Description::check)?;
        Ok(Some((command, descriptions)))
    }
}

fn naming(column: &str, error: Error) -> Error {
    Error::illegal_argument(format!("the column [{column}] cannot be stored: {error}"))
}

impl Role {
    fn of(column: &Field) -> Result<Self> {
        let (name, data_type) = (column.name().to_lowercase(), column.data_type());
        let needs = |is_fit: bool, wanted: &str, role: Self| match is_fit || data_type.is_null() {
            true => Ok(role),
            false => Err(Error::illegal_argument(format!("it must be {wanted}, but is [{}]", type_name(data_type)))),
        };
        let is_time = matches!(data_type, DataType::Timestamp(..));
        let (subject, rest) = match name.split_once('.') {
            Some(("entity", rest)) => (Some(Subject::Entity), rest),
            Some(("metric", rest)) => (Some(Subject::Metric), rest),
            _ => (None, name.as_str()),
        };
        match (subject, rest, rest.strip_prefix("tags.")) {
            _ if READ_ONLY.contains(&name.as_str()) => Err(Error::illegal_argument("it is read-only")),
            (_, TAGS, _) => needs(data_type.is_string(), "text such as [k=v;k=v]", Self::Tags(subject, None)),
            (_, _, Some(tag)) if !tag.is_empty() => Ok(Self::Tags(subject, Some(tag.to_owned()))),
            (Some(subject), ..) => subject.field(rest).map(|spec| Self::Field(subject, spec)).ok_or_else(|| {
                let known = subject.fields().iter().map(|spec| spec.name).join(", ");
                Error::illegal_argument(format!("the fields of [{}] are [{known}, tags]", subject.name()))
            }),
            (_, DATETIME, _) => needs(
                is_time || data_type.is_string() || *data_type == DataType::Date32,
                "a time or an ISO date",
                Self::Time,
            ),
            (_, TIME, _) => needs(is_time || data_type.is_integer(), "epoch milliseconds", Self::Time),
            (_, "entity", _) => needs(data_type.is_string(), "text", Self::Entity),
            _ => needs(
                data_type.is_numeric(),
                "a number, or be named as a tag is, such as [tags.name]",
                Self::Metric(name.clone()),
            ),
        }
    }
}

impl Row {
    fn add(&mut self, role: &Role, cell: Cell, clock: &Clock) -> Result<()> {
        match (role, cell) {
            (_, Cell::Null) => {}
            (Role::Time, cell) => {
                self.has_time = true;
                self.command.millis = match cell {
                    Cell::Time(millis) => millis,
                    Cell::Int(millis) => millis.try_into().unwrap_or(i64::MAX),
                    cell => DateFormat::default().read(&text(cell, clock)?, &clock.zone)?,
                };
            }
            (Role::Entity, cell) => self.command.entity = text(cell, clock)?.to_lowercase(),
            (Role::Metric(name), cell) => {
                let number = match cell {
                    Cell::Double(number) => number,
                    // A `float` of 0.1 is stored as 0.1, as it is shown.
                    cell => text(cell, clock)?.parse().unwrap_or(f64::NAN),
                };
                if number.is_infinite() {
                    return Err(Error::illegal_argument("a value is infinite"));
                }
                self.command.numbers.extend((!number.is_nan()).then(|| (name.clone(), number)));
            }
            (Role::Tags(subject, Some(name)), cell) => _ = self.tags(*subject).insert(name.clone(), text(cell, clock)?),
            (Role::Tags(subject, None), cell) => {
                // A column of one tag overrides this, wherever it stands.
                for (name, value) in Tags::parse(&text(cell, clock)?)?.iter() {
                    self.tags(*subject).entry(name.to_lowercase()).or_insert_with(|| value.to_owned());
                }
            }
            (Role::Field(subject, spec), cell) => self.description(*subject).set(*spec, &text(cell, clock)?)?,
        }
        Ok(())
    }

    fn description(&mut self, subject: Subject) -> &mut Description {
        if subject == Subject::Entity { &mut self.entity } else { &mut self.metric }
    }

    fn tags(&mut self, subject: Option<Subject>) -> &mut BTreeMap<String, String> {
        match subject {
            Some(subject) => &mut self.description(subject).tags,
            None => &mut self.command.tags,
        }
    }
}

fn text(cell: Cell, clock: &Clock) -> Result<String> {
    Ok(match cell {
        Cell::Null => String::new(),
        Cell::Bool(flag) => flag.to_string(),
        Cell::Int(number) => number.to_string(),
        Cell::Single(number) => number.to_string(),
        Cell::Double(number) => number.to_string(),
        Cell::Text(text) => text.to_owned(),
        Cell::Time(millis) => DateFormat::default().print(millis, &clock.zone),
        Cell::List(..) => return Err(Error::illegal_argument("it is an array")),
    })
}
