//! A script's `doc`, backed by a shard's columns.

use std::ops::Range;

use shardfold_model::Result;
use shardfold_model::mapping::FieldType;
use shardfold_model::value::{format_ip, load_unsigned};
use shardfold_script::{BlockDocs, Doc, DocValue, Lane, Script, Type};

use crate::data::{Column, ColumnValues, Docs, FieldColumns, Scores, ShardData, Terms};
use crate::hits::score_of;
use crate::source::find_field;
use crate::with_packed;

/// The columns of each of a script's fields.
pub(crate) struct ScriptColumns(Vec<ScriptField>);

struct ScriptField {
    /// `None` if it is not mapped.
    field_type: Option<FieldType>,
    /// Or why it cannot be read, which is an error only for a script that gets as far as reading it.
    columns: Result<FieldColumns, String>,
}

/// The columns of one segment, and a document of it.
pub(crate) struct SegmentDoc<'a> {
    fields: Vec<SegmentField<'a>>,
    pub doc: u32,
}

struct SegmentField<'a> {
    of_shard: &'a ScriptField,
    column: Option<(&'a Column, FieldType, &'a Terms)>,
}

pub(crate) struct SegmentBlock<'a> {
    pub columns: &'a ScriptColumns,
    pub segment: usize,
    pub docs: Docs<'a>,
    /// Fills the lanes of the script's variable at a place.
    pub variable: &'a dyn Fn(usize, &mut [Lane]),
}

impl ScriptColumns {
    /// Loads the segments whose span is not empty.
    pub fn load(script: &Script, data: &dyn ShardData, spans: &[Range<u32>]) -> Result<Self> {
        let wanted: Vec<usize> = (0..spans.len()).filter(|&segment| !spans[segment].is_empty()).collect();
        let load = |name: &String| {
            let field = find_field(data.mapping(), name);
            let columns = match &field {
                Some(field) if field.has_plain_column() => Ok(data.columns(field, &wanted)?),
                Some(_) => Err(format!("the field [{name}] has no doc values; for text, use a keyword field")),
                None => Err(format!("No field found for [{name}] in mapping; check doc.containsKey first")),
            };
            Ok(ScriptField { field_type: field.map(|field| field.field_type), columns })
        };
        script.fields().iter().map(load).collect::<Result<_>>().map(Self)
    }

    /// What [`Script::block_program`] needs to know of the fields.
    pub fn types(&self) -> Vec<Type> {
        let readable = |field: &ScriptField| field.field_type.filter(|_| field.columns.is_ok());
        self.0.iter().map(|field| readable(field).map_or(Type::Def, lane_type)).collect()
    }

    pub fn segment(&self, segment: usize) -> SegmentDoc<'_> {
        let fields = self.0.iter().map(|field| SegmentField { of_shard: field, column: field.column(segment) });
        SegmentDoc { fields: fields.collect(), doc: 0 }
    }
}

impl ScriptField {
    fn column(&self, segment: usize) -> Option<(&Column, FieldType, &Terms)> {
        let columns = self.columns.as_ref().ok()?;
        Some((columns.segments.get(segment)?.as_deref()?, self.field_type?, &columns.terms))
    }
}

fn lane_type(field_type: FieldType) -> Type {
    use FieldType::*;
    match field_type {
        Byte | Short | Integer | Long => Type::Long,
        HalfFloat | Float | Double | ScaledFloat => Type::Double,
        Boolean => Type::Bool,
        Date => Type::Date,
        Keyword | Text | Ip | Join | UnsignedLong | GeoPoint | Sketch => Type::String,
    }
}

/// `_score`.
pub(crate) fn score(scores: Option<&Scores>, segment: usize, doc: u32) -> f64 {
    scores.map_or(0.0, |scores| score_of(scores, segment, doc).into())
}

impl Doc for SegmentDoc<'_> {
    fn is_mapped(&self, field: usize) -> bool {
        self.fields[field].of_shard.field_type.is_some()
    }

    fn count(&self, field: usize) -> Result<usize, &str> {
        let SegmentField { of_shard, column } = &self.fields[field];
        match column {
            Some((column, ..)) => Ok(column.rows_of(self.doc).len()),
            None => of_shard.columns.as_ref().map(|_| 0).map_err(String::as_str),
        }
    }

    fn get(&self, field: usize, index: usize) -> Option<DocValue<'_>> {
        let (column, field_type, terms) = self.fields[field].column?;
        let row = column.rows_of(self.doc).nth(index)?;
        if let ColumnValues::Floats { values, .. } = &column.values {
            return Some(DocValue::Double(values[row]));
        }
        let stored = column.values.int(row);
        Some(match field_type {
            FieldType::Boolean => DocValue::Bool(stored != 0),
            FieldType::Date => DocValue::Date(stored),
            FieldType::GeoPoint => DocValue::Point(stored),
            FieldType::Ip => DocValue::Text(format_ip(terms.term(stored as u32)).into()),
            FieldType::Keyword | FieldType::Text | FieldType::Join => DocValue::Text(terms.term(stored as u32).into()),
            FieldType::UnsignedLong => {
                let value = load_unsigned(stored);
                i64::try_from(value).map_or(DocValue::Double(value as f64), DocValue::Long)
            }
            _ => DocValue::Long(stored),
        })
    }
}

impl SegmentBlock<'_> {
    fn column(&self, field: usize) -> Option<&Column> {
        self.columns.0[field].column(self.segment).map(|(column, ..)| column)
    }

    #[inline]
    fn gather<T: Copy>(&self, column: &Column, rows: &[T], out: &mut [Lane], lane: impl Fn(T) -> Lane) {
        match (&column.sparse, self.docs) {
            (None, Docs::Range { start, end }) => {
                out.iter_mut().zip(&rows[start as usize..end as usize]).for_each(|(out, &value)| *out = lane(value));
            }
            (None, Docs::List(docs)) => {
                out.iter_mut().zip(docs).for_each(|(out, &doc)| *out = lane(rows[doc as usize]))
            }
            (Some(sparse), docs) => out.iter_mut().zip(docs.iter()).for_each(|(out, doc)| {
                *out = rows.get(sparse.start(doc) as usize).map_or(Lane::default(), |&value| lane(value));
            }),
        }
    }
}

impl BlockDocs for SegmentBlock<'_> {
    fn counts(&self, field: usize, out: &mut [Lane]) {
        match self.column(field) {
            Some(column) if column.sparse.is_some() => {
                let counts = self.docs.iter().map(|doc| column.rows_of(doc).len() as i64);
                out.iter_mut().zip(counts).for_each(|(out, count)| *out = Lane::from_whole(count));
            }
            column => out.fill(Lane::from_whole(column.is_some().into())),
        }
    }

    fn firsts(&self, field: usize, out: &mut [Lane]) {
        fn whole(min: i64, offset: impl Into<u64>) -> Lane {
            Lane::from_whole(min.wrapping_add_unsigned(offset.into()))
        }
        let Some(column) = self.column(field) else { return out.fill(Lane::default()) };
        match &column.values {
            ColumnValues::Floats { values, .. } => self.gather(column, values, out, Lane::from_real),
            &ColumnValues::Ints { min, ref offsets, .. } => {
                with_packed!(offsets, offsets => self.gather(column, offsets, out, |offset| whole(min, offset)));
            }
        }
    }

    fn variable(&self, place: usize, out: &mut [Lane]) {
        (self.variable)(place, out);
    }
}
