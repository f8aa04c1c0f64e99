use std::io::Write;

use parquet::data_type::{ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, Int32Type, Int64Type};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::{assert_refused, gzip, read};

const SCHEMA: &str = "message row {
    required int64 at (TIMESTAMP(MICROS, true));
    required int32 day (DATE);
    required int64 price (DECIMAL(10, 2));
    optional double score;
    required fixed_len_byte_array(16) key (UUID);
    required group user { required binary zip (STRING); }
    required group visits (LIST) { repeated group list { required int64 element (TIMESTAMP(NANOS, true)); } }
}";

fn file() -> Vec<u8> {
    let schema = parse_message_type(SCHEMA).unwrap().into();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    column::<Int64Type>(&mut group, &[1_706_695_200_500_000, -1_000_000], None, None);
    column::<Int32Type>(&mut group, &[19_753, 2_932_896], None, None);
    column::<Int64Type>(&mut group, &[1_999, -5], None, None);
    column::<DoubleType>(&mut group, &[2.0, f64::NAN], Some(&[1, 1]), None);
    column::<FixedLenByteArrayType>(&mut group, &[vec![0xab; 16].into(), vec![0; 16].into()], None, None);
    column::<ByteArrayType>(&mut group, &["00501".into(), "NA".into()], None, None);
    column::<Int64Type>(&mut group, &[1_000_000_000, 60_000_000_000], Some(&[1, 1, 0]), Some(&[0, 1, 0]));
    group.close().unwrap();
    writer.into_inner().unwrap()
}

fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<impl Write + Send>,
    values: &[T::T],
    definitions: Option<&[i16]>,
    repetitions: Option<&[i16]>,
) {
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, definitions, repetitions).unwrap();
    column.close().unwrap();
}

#[test]
fn logical_types_are_applied() {
    let outcome = read(".parquet", file());
    let expected = [
        json!({
            "at": "2024-01-31T10:00:00.5Z", "day": "2024-01-31", "price": 19.99, "score": 2.0,
            "key": "abababab-abab-abab-abab-abababababab", "user": {"zip": "00501"},
            "visits": ["1970-01-01T00:00:01Z", "1970-01-01T00:01:00Z"],
        }),
        json!({
            "at": "1969-12-31T23:59:59Z", "day": "9999-12-31", "price": -0.05,
            "key": "00000000-0000-0000-0000-000000000000", "user": {"zip": "NA"}, "visits": [],
        }),
    ];
    assert_eq!(outcome.documents, expected);
    let types = ["at", "day", "price", "score", "key", "visits"].map(|field| outcome.type_of(field));
    assert_eq!(types, ["date", "date", "double", "double", "keyword", "date"]);
    assert_eq!(read(".gz", gzip(&file())), outcome);
}

#[test]
fn a_truncated_file_is_refused() {
    assert_refused("", &file()[..200], &["Parquet"]);
}
