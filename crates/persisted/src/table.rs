//! A series as flat rows, in JSON or CSV.

use std::io::Write;

use serde::Serialize;
use serde_json::Value;
use shardfold_agg_core::search::Rows;
use shardfold_model::value::csv_cell;
use shardfold_model::{Error, Result};

use crate::Series;

impl Series {
    /// Serialises as `{"start": …, "end": …, "columns": […], "rows": [{…}]}`.
    pub fn rows(&self) -> Result<impl Serialize> {
        #[derive(Serialize)]
        struct Table<'a> {
            columns: Vec<String>,
            rows: Rows<'a>,
        }
        let rows = self.table()?;
        Ok(self.covering(Table { columns: rows.columns().to_vec(), rows }))
    }

    /// Each column's name and values.
    pub fn columns(&self) -> Result<Vec<(String, Vec<Value>)>> {
        let rows = self.table()?;
        let mut columns: Vec<_> = rows.columns().iter().map(|name| (name.clone(), Vec::new())).collect();
        for row in rows.iter() {
            for ((_, values), value) in columns.iter_mut().zip(row) {
                values.push(shardfold_model::json::to_value(value)?);
            }
        }
        Ok(columns)
    }

    pub fn write_csv(&self, out: impl Write) -> Result<()> {
        let (rows, mut writer) = (self.table()?, csv::Writer::from_writer(out));
        let mut write =
            |cells: Vec<String>| writer.write_record(cells).map_err(|error| Error::from(std::io::Error::from(error)));
        write(rows.columns().iter().map(csv_cell).collect::<Result<_>>()?)?;
        for row in rows.iter() {
            write(row.into_iter().map(csv_cell).collect::<Result<_>>()?)?;
        }
        Ok(writer.flush()?)
    }

    fn table(&self) -> Result<Rows<'_>> {
        match &self.across {
            Some(name) => {
                Err(Error::illegal_argument(format!("[{name}] belongs to no row; read it without a [format]")))
            }
            None => self.rendered.rows(),
        }
    }
}
