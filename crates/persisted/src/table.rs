//! A series as flat rows, in JSON or CSV.

use std::io::Write;

use serde::Serialize;
use shardfold_agg_core::search::Rows;
use shardfold_model::{Error, Result};

use crate::Series;

/// A spreadsheet runs a cell that starts with one of these.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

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

    pub fn write_csv(&self, out: impl Write) -> Result<()> {
        let (rows, mut writer) = (self.table()?, csv::Writer::from_writer(out));
        let mut write =
            |cells: Vec<String>| writer.write_record(cells).map_err(|error| Error::from(std::io::Error::from(error)));
        write(rows.columns().iter().cloned().map(inert).collect())?;
        for row in rows.iter() {
            write(row.into_iter().map(cell).collect::<Result<_>>()?)?;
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

fn cell(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    Ok(match json.as_bytes() {
        b"null" => String::new(),
        [b'"', ..] => inert(serde_json::from_str(&json)?),
        _ => json,
    })
}

fn inert(text: String) -> String {
    if text.starts_with(FORMULA_STARTS) { format!("'{text}") } else { text }
}
