//! Rows as JSON or CSV, a batch at a time.

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use serde::{Serialize, Serializer};
use serde_json::json;
use shardfold_model::Result;
use shardfold_model::date::DateFormat;
use shardfold_model::value::{csv_cell, java_double};

use crate::cells::{Cell, Cells, type_name};
use crate::clock::Clock;
use crate::error::unwrap;

/// An answer up to this size is sent whole, so that any error can still be its status.
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
}

/// The part of an answer that is still to be written.
pub struct Writer {
    batches: SendableRecordBatchStream,
    format: Format,
    clock: Clock,
    dates: DateFormat,
    has_rows: bool,
    written: Vec<u8>,
}

struct Shown<'a>(Cell<'a>, &'a Clock, &'a DateFormat);

impl Writer {
    pub fn start(batches: SendableRecordBatchStream, format: Format, clock: Clock) -> Result<Self> {
        let (schema, mut written) = (batches.schema(), Vec::new());
        let fields = schema.fields().iter();
        match format {
            Format::Json => {
                let columns = fields.map(|field| json!({"name": field.name(), "type": type_name(field.data_type())}));
                written.extend(format!(r#"{{"columns":{},"rows":["#, columns.collect::<serde_json::Value>()).bytes());
            }
            Format::Csv => write_csv(&mut written, [fields.map(|field| field.name())])?,
        }
        Ok(Self { batches, format, clock, dates: DateFormat::default(), has_rows: false, written })
    }

    /// The next bytes, and the writer again unless they are the last.
    pub async fn next_chunk(mut self) -> Result<(Bytes, Option<Self>)> {
        while self.written.len() < CHUNK_BYTES {
            let Some(batch) = self.batches.try_next().await.map_err(unwrap)? else {
                self.written.extend(if self.format == Format::Json { "]}" } else { "" }.bytes());
                return Ok((self.written.into(), None));
            };
            self.write(&batch)?;
        }
        Ok((std::mem::take(&mut self.written).into(), Some(self)))
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let Self { clock, dates, written, has_rows, .. } = self;
        let (clock, dates) = (&*clock, &*dates);
        let columns = Cells::of_batch(batch, clock).map_err(unwrap)?;
        let rows =
            (0..batch.num_rows()).map(|row| columns.iter().map(move |cells| Shown(cells.get(row), clock, dates)));
        if self.format == Format::Csv {
            return write_csv(written, rows);
        }
        for row in rows {
            written.extend(std::mem::replace(has_rows, true).then_some(b','));
            serde_json::Serializer::new(&mut *written).collect_seq(row)?;
        }
        Ok(())
    }
}

fn write_csv(out: &mut Vec<u8>, rows: impl IntoIterator<Item = impl Iterator<Item = impl Serialize>>) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for row in rows {
        let cells = row.map(|value| csv_cell(&value)).collect::<Result<Vec<_>>>()?;
        writer.write_record(cells).map_err(std::io::Error::from)?;
    }
    Ok(writer.flush()?)
}

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(cell, clock, dates) = self;
        match cell {
            Cell::Null => serializer.serialize_unit(),
            Cell::Bool(flag) => flag.serialize(serializer),
            Cell::Int(number) => number.serialize(serializer),
            Cell::Single(number) if number.is_finite() => number.serialize(serializer),
            Cell::Double(number) if number.is_finite() => number.serialize(serializer),
            Cell::Single(number) => java_double((*number).into()).serialize(serializer),
            Cell::Double(number) => java_double(*number).serialize(serializer),
            Cell::Text(text) => text.serialize(serializer),
            Cell::Time(millis) => dates.print(*millis, &clock.zone).serialize(serializer),
            Cell::List(items, rows) => {
                serializer.collect_seq(rows.clone().map(|row| Self(items.get(row), clock, dates)))
            }
        }
    }
}
