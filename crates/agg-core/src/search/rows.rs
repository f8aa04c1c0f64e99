//! Nested buckets as a flat table: one row for each innermost bucket, which repeats the values of those around it.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::Serialize;
use serde::ser::Serializer;
use shardfold_model::Result;

use crate::limits::{Limits, Reservation};
use crate::output::{Body, Json, Members, OutputBucket, Outputs};

/// Serialises as a list of objects that all have every column.
pub struct Rows<'a> {
    columns: Vec<String>,
    /// Each column's place, by the aggregations that lead to its values and by its own name.
    places: HashMap<(String, String), usize>,
    rows: Vec<Vec<Cell<'a>>>,
    memory: Reservation,
}

type Cell<'a> = (usize, Cow<'a, Json>);

/// A multi-bucket aggregation, with the name of the column for its keys.
type Branch<'a> = (String, &'a [OutputBucket]);

const TIME: usize = 0;
const TIME_TEXT: usize = 1;
const DOC_COUNT: usize = 2;

impl<'a> Rows<'a> {
    pub(super) fn of_series(series: &'a [OutputBucket], limits: &Limits) -> Result<Self> {
        let columns = ["time", "datetime", "doc_count"].map(str::to_owned).into();
        let mut table = Self { columns, places: HashMap::default(), rows: Vec::new(), memory: limits.reservation() };
        for bucket in series {
            let times = [(TIME, "key"), (TIME_TEXT, "key_as_string")].into_iter();
            let row = times.filter_map(|(column, name)| Some((column, Cow::Borrowed(bucket.members.get(name)?))));
            table.add_bucket(bucket, "", row.collect())?;
        }
        Ok(table)
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Each row's values, in the order of the columns.
    pub fn iter(&self) -> impl Iterator<Item = Vec<&impl Serialize>> {
        self.rows.iter().map(|cells| {
            let mut row = vec![&Json::Null; self.columns.len()];
            cells.iter().for_each(|(column, value)| row[*column] = value);
            row
        })
    }

    fn add_bucket(&mut self, bucket: &'a OutputBucket, path: &str, mut row: Vec<Cell<'a>>) -> Result<()> {
        let mut branches = Vec::new();
        self.add_values(&bucket.subs, path, "", &mut row, &mut branches);
        let rows_before = self.rows.len();
        for (name, buckets) in branches {
            let (column, inner_path) = (self.column(path, name.clone()), format!("{path}{name}."));
            for inner in buckets {
                let key = inner.members.get("key_as_string").or(inner.members.get("key"));
                let key = key.map_or_else(|| Cow::Owned(inner.label.clone().into()), Cow::Borrowed);
                self.add_bucket(inner, &inner_path, row.iter().cloned().chain([(column, key)]).collect())?;
            }
        }
        if self.rows.len() == rows_before {
            row.push((DOC_COUNT, Cow::Owned(bucket.doc_count.into())));
            self.memory.add(size_of_val(&row[..]))?;
            self.rows.push(row);
        }
        Ok(())
    }

    /// `prefix` names the single buckets that lie between the innermost multi-bucket aggregation and `outputs`.
    fn add_values(
        &mut self,
        outputs: &'a Outputs,
        path: &str,
        prefix: &str,
        row: &mut Vec<Cell<'a>>,
        branches: &mut Vec<Branch<'a>>,
    ) {
        for output in &outputs.0 {
            let name = format!("{prefix}{}", output.name);
            match &output.body {
                Body::Metric(members) => self.add_members(members, path, &name, row),
                Body::Single(bucket) => {
                    row.push((self.column(path, format!("{name}.doc_count")), Cow::Owned(bucket.doc_count.into())));
                    self.add_values(&bucket.subs, path, &format!("{name}."), row, branches);
                }
                Body::Multi { buckets, .. } => branches.push((name, buckets)),
                Body::Unknown => {}
            }
        }
    }

    fn add_members(&mut self, members: &'a Members, path: &str, name: &str, row: &mut Vec<Cell<'a>>) {
        for (member, value) in members.0.iter().filter(|(member, _)| !member.ends_with("_as_string")) {
            let name =
                if matches!(member.as_str(), "value" | "values") { name.into() } else { format!("{name}.{member}") };
            match value {
                Json::Object(inner) => self.add_members(inner, path, &name, row),
                _ => row.push((self.column(path, name), Cow::Borrowed(value))),
            }
        }
    }

    /// A name that is taken gets its path before it.
    fn column(&mut self, path: &str, name: String) -> usize {
        *self.places.entry((path.to_owned(), name)).or_insert_with_key(|(path, name)| {
            let mut name = if self.columns.contains(name) { format!("{path}{name}") } else { name.clone() };
            while self.columns.contains(&name) {
                name.push('_');
            }
            self.columns.push(name);
            self.columns.len() - 1
        })
    }
}

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Named<'a, T>(&'a [String], Vec<T>);
        impl<T: Serialize> Serialize for Named<'_, T> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter().zip(&self.1))
            }
        }
        serializer.collect_seq(self.iter().map(|row| Named(&self.columns, row)))
    }
}
