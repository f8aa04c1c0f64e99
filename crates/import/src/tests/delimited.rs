use encoding_rs::{SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};
use serde_json::json;

use super::{assert_refused, gzip, read, read_with};
use crate::Options;
use crate::source::MAX_ROW_BYTES;

const CLEAN: &str = "city,price,open,day\nKöln,1234.5,true,2024-01-31\n\"Oslo, NO\",-0.25,false,2024-02-01\n";

#[test]
fn files_as_people_save_them_equal_the_clean_one() {
    let clean = read(".csv", CLEAN);
    assert_eq!(clean.documents[1], json!({"city": "Oslo, NO", "price": -0.25, "open": false, "day": "2024-02-01"}));
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(&str, Vec<u8>); 15] = [
        (".CSV.GZ", gzip(CLEAN.as_bytes())),
        (".txt", utf16),
        (".csv", CLEAN.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        (".csv", WINDOWS_1252.encode(CLEAN).0.into()),
        (".csv", format!("{}\x1a", CLEAN.replace("31\n", "31\n\u{feff}\"city\",price,open,day\n")).into()),
        (".csv", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        (".csv", CLEAN.replace('\n', "\r").into()),
        (".csv", CLEAN.replace('\n', ",\n").into()),
        (".csv", CLEAN.replace("31\n", "31\n\n,,,\ncity,price,open,day\n").into()),
        (".csv", format!("Prices, by city\n\n{CLEAN}").into()),
        (".csv", format!("Prices,,,\nExported:,2024-03-01,,\n,,,\n{CLEAN}").into()),
        (".csv", "sep=;\ncity;price;open;day\nKöln;1.234,5;TRUE;31.01.2024\nOslo, NO;-0,25;False;01.02.2024".into()),
        (".csv", " city | price |open|day\nKöln | 1,234.5|true|1/31/24\n\"Oslo, NO\" |(0.25)|false|2/1/24\n".into()),
        (
            ".tsv",
            "city\tprice\topen\tday\nKöln\t$1234.5\ttrue\t31-Jan-2024\nOslo, NO\t-$0.25\tfalse\tFeb 1, 2024\n".into(),
        ),
        (".csv", CLEAN.replace("Köln", "=\"Köln\"").into()),
    ];
    for (name, content) in variants {
        let variant = read(name, &content);
        let text = String::from_utf8_lossy(&content);
        assert_eq!((&variant.fields, &variant.documents), (&clean.fields, &clean.documents), "{text}");
        assert_eq!(variant.rejections, [""; 0], "{text}");
    }
}

#[test]
fn a_windows_encoding_is_recognised_however_late_it_shows() {
    for (encoding, text) in [
        (WINDOWS_1252, "Café Müller – 5 €"),
        (WINDOWS_1252, "São Paulo e Málaga"),
        (WINDOWS_1251, "Съешь же ещё этих мягких французских булок"),
        (SHIFT_JIS, "東京都の天気は晴れです。明日は雨が降るでしょう"),
    ] {
        let content = format!("note,n\n{}{text},1\n", format!("{},1\n", "x".repeat(2_000)).repeat(600));
        let outcome = read(".csv", encoding.encode(&content).0);
        assert_eq!(outcome.documents[600]["note"], text);
        assert!(outcome.notes[0].contains(encoding.name()), "{:?}", outcome.notes);
    }
}

#[test]
fn a_doubtful_encoding_needs_its_flag() {
    let content = WINDOWS_1250.encode("city\nOslo\nŁódź\nWrocław\nGdańsk\n").0;
    assert_refused(".csv", &content, &["line 3", "--encoding", "`Łódź`"]);
    let options = Options { encoding: Some("windows-1250".into()), ..Options::default() };
    assert_eq!(read_with(".csv", &content, &options).documents[1]["city"], "Łódź");
    assert_refused(".csv", WINDOWS_1250.encode("city\nPlzeň\nGyőr\n").0, &["line 2", "--encoding"]);
    assert_refused(".csv", b"city\nK\xc3\xb6ln\nK\xf6ln\n", &["line 3", "--encoding"]);
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    let outcome = read(".csv", ",a,a,a_2,No.,_id,\"unit\n price\",b,b.c\n1,2,3,4,5,6,7,8,9\n");
    let expected = json!({
        "column_1": 1, "a": 2, "a_3": 3, "a_2": 4, "No_": 5, "_id_": 6, "unit price": 7, "b_value": 8, "b.c": 9
    });
    assert_eq!(outcome.documents, [expected]);
    assert_eq!(outcome.fields["b"], json!({"properties": {"c": {"type": "long"}}}));
}

#[test]
fn a_first_row_of_values_is_not_taken_for_a_header() {
    assert_refused(".csv", "Ann,3.5\nBob,4\n", &["line 1", "`3.5`", "--header-line"]);
    let options = Options { header_line: Some(0), ..Options::default() };
    assert_eq!(read_with(".csv", "Ann,3.5\nBob,4\n", &options).column("column_2"), json!([3.5, 4]));
    assert_eq!(read(".csv", "country,2023,2024\nPeru,1,2\n").column("2024"), json!([2]));
}

#[test]
fn one_column_is_not_split() {
    assert_eq!(read(".csv", "note\na; b\nc\nd|e\n").column("note"), json!(["a; b", "c", "d|e"]));
    assert_refused(".txt", "a;b|c\nd;e|f\n", &["--delimiter"]);
}

#[test]
fn bad_rows_are_rejected_on_their_true_lines() {
    let lines = "id,note\n1,\"two\nlines\"\n\n2\n3,a,b\n4,\"open\n5,fine\n6,\"open too\n7,\"say \"\"hi\"\"\"\n8,\"end";
    for line_end in ["\n", "\r\n", "\r"] {
        let outcome = read(".csv", lines.replace('\n', line_end));
        assert_eq!(outcome.column("id"), json!([1, 5, 7]));
        assert_eq!(outcome.rejections[..2], ["line 5: expected 2 cells, found 1", "line 6: expected 2 cells, found 3"]);
        let quotes: Vec<_> =
            outcome.rejections[2..].iter().map(|text| text.split(": a quote").next().unwrap()).collect();
        assert_eq!(quotes, ["line 7", "line 9", "line 11"]);
    }
}

#[test]
fn a_stray_quote_in_a_large_file_costs_one_row() {
    let rows: String = (0..20_000).map(|id| format!("{id},{}x\r\n", if id == 9_000 { "\"" } else { "" })).collect();
    let outcome = read(".csv", format!("id,note\r\n{rows}"));
    assert_eq!((outcome.documents.len(), outcome.rejections.len()), (19_999, 1));
    assert!(outcome.rejections[0].starts_with("line 9002: "));
}

#[test]
fn quotes_between_tabs_may_be_plain_text() {
    assert_eq!(read(".tsv", "id\tname\n1\t\"Big\" Joe\n2\t\"a\tb\"\n").column("name"), json!(["\"Big\" Joe", "a\tb"]));
}

#[test]
fn unreadable_files_are_refused() {
    assert_refused(".csv", "", &["no rows"]);
    assert_refused(".xlsx", "PK\x03\x04\x14\0", &["save the sheet as CSV"]);
    assert_refused(".csv", "a,b\n", &["no rows"]);
    assert_refused(".csv.gz", &gzip(CLEAN.as_bytes())[..40], &["cannot read"]);
    assert_refused(".ndjson", "x".repeat(MAX_ROW_BYTES), &["line 1", "32 MiB"]);
}
