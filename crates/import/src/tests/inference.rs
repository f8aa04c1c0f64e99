use serde_json::{Value, json};

use super::{Outcome, assert_refused, read, read_with};
use crate::{DateOrder, Decimal, FieldType, Options};

/// A table whose column `x` holds the cells.
fn table(cells: &[&str]) -> String {
    cells.iter().fold("id,x\n".to_owned(), |table, cell| format!("{table}1,\"{cell}\"\n"))
}

#[track_caller]
fn assert_column(cells: &[&str], field_type: &str, values: Value) -> Outcome {
    let outcome = read(".csv", table(cells));
    assert_eq!((outcome.type_of("x"), outcome.column("x")), (field_type, values));
    outcome
}

#[test]
fn the_last_row_counts_as_much_as_the_first() {
    let late = |last| read(".csv", table(&[vec!["7"; 5_000], vec![last]].concat()));
    assert_eq!([late("8").type_of("x"), late("8.5").type_of("x")], ["long", "double"]);
    let spoiled = late("eight");
    assert_eq!((spoiled.type_of("x"), &spoiled.documents[0]["x"]), ("keyword", &json!("7")));
    assert_eq!(spoiled.notes, ["`x` is text because line 5002 holds `eight`; --type 'x=long' overrules that"]);
}

#[test]
fn codes_stay_text() {
    assert_column(&["10001", "00501"], "keyword", json!(["10001", "00501"]));
    assert_column(&["1", "9223372036854775808"], "keyword", json!(["1", "9223372036854775808"]));
    assert_column(&["9223372036854775807"], "long", json!([i64::MAX]));
    assert_column(&["$5", "€5"], "keyword", json!(["$5", "€5"]));
}

#[test]
fn what_is_missing_depends_on_the_column() {
    assert_column(&["1", "NA", "", "None", "-", "#N/A"], "long", json!([1, null, null, null, null, null]));
    assert_column(&["N14228", "NA", "NULL", "None", "Null"], "keyword", json!(["N14228", null, null, "None", "Null"]));
    assert_eq!(assert_column(&["1.5", "-Inf"], "double", json!([1.5, null])).notes.len(), 1);
    assert_eq!(read(".csv", table(&["NA", ""])).fields, json!({"id": {"type": "long"}}));
}

#[test]
fn namibia_is_a_country() {
    let outcome = assert_column(&["DE", "NA", ""], "keyword", json!(["DE", "NA", null]));
    assert!(outcome.notes[0].contains("--null NA"));
    let options = Options { nulls: vec!["NA".into()], ..Options::default() };
    assert_eq!(read_with(".csv", table(&["DE", "NA"]), &options).column("x"), json!(["DE", null]));
}

#[test]
fn sentences_are_text_with_a_keyword() {
    let outcome = read(".csv", table(&["The parcel came late and the box was torn at one corner."]));
    assert_eq!((outcome.type_of("x"), &outcome.fields["x"]["fields"]["keyword"]["type"]), ("text", &json!("keyword")));
}

#[test]
fn the_order_of_a_date_is_never_guessed() {
    assert_column(&["01/02/2024", "13/02/2024"], "date", json!(["2024-02-01", "2024-02-13"]));
    assert_column(&["01/02/2024", "02/13/2024"], "date", json!(["2024-01-02", "2024-02-13"]));
    assert_column(&["13/02/2024", "02/13/2024"], "keyword", json!(["13/02/2024", "02/13/2024"]));
    assert_eq!(read(".csv", "a,x\n13/02/2024,01/02/2024\n").column("x"), json!(["2024-02-01"]));

    let ambiguous = table(&["01/01/2024", "01/02/2024"]);
    assert_refused(".csv", &ambiguous, &["line 3", "`01/02/2024`", "--date-order"]);
    let options = Options { date_order: Some(DateOrder::MonthFirst), ..Options::default() };
    assert_eq!(read_with(".csv", &ambiguous, &options).column("x"), json!(["2024-01-01", "2024-01-02"]));
    let options = Options { date_order: Some(DateOrder::YearFirst), ..Options::default() };
    assert_eq!(read_with(".csv", table(&["24/01/02"]), &options).column("x"), json!(["2024-01-02"]));
}

#[test]
fn the_decimal_mark_is_never_guessed() {
    assert_column(&["1.234"], "double", json!([1.234]));
    assert_column(&["1,234", "1,234,567"], "long", json!([1234, 1234567]));
    assert_column(&["1,234", "1,5"], "double", json!([1.234, 1.5]));
    assert_eq!(read(".csv", "a;x\n0,5;1.234\n").column("x"), json!([1234]));

    assert_refused(".csv", "a;x\n1;1.234\n", &["line 2", "`1.234`", "--decimal"]);
    assert_refused(".csv", table(&["1,234"]), &["--decimal"]);
    let options = Options { decimal: Some(Decimal::Comma), ..Options::default() };
    assert_eq!(read_with(".csv", table(&["1,234"]), &options).column("x"), json!([1.234]));
}

#[test]
fn a_given_type_reads_more_spellings() {
    let types = [("ok", FieldType::Boolean), ("day", FieldType::Date), ("n", FieldType::Long)];
    let options = Options { types: types.map(|(name, it)| (name.to_owned(), it)).into(), ..Options::default() };
    let outcome = read_with(".csv", "ok,day,n\nYes,20240131,2\nN,20240201,2.5\n", &options);
    assert_eq!(outcome.documents, [json!({"ok": true, "day": "2024-01-31", "n": 2})]);
    assert_eq!(outcome.rejections, ["line 3: `n`: `2.5` is not a whole number"]);
}

#[test]
fn rows_of_units_and_of_totals_are_never_loaded_unasked() {
    let skipping = |lines: &[u64]| Options { skipped_lines: Some(lines.into()), ..Options::default() };
    for (content, line) in [("shop,sales\nA,1\nB,2\nTotal,3\n", 4), ("shop,sales\n,EUR\nA,1\nB,2\n", 2)] {
        assert_refused(".csv", content, &[&format!("--skip-lines {line} "), "--skip-lines none"]);
        assert_eq!(read_with(".csv", content, &skipping(&[line])), read(".csv", "shop,sales\nA,1\nB,2\n"));
        assert_eq!(read_with(".csv", content, &skipping(&[])).documents.len(), 3);
    }
    assert_refused(".csv", "shop,sales\nA,1\nB,2\nSumme,3\nExported today,\n", &["--skip-lines 4 "]);
    assert_eq!(read(".csv", "shop,sales\nTotal,1\nShell,2\n").notes, [""; 0]);
}

#[test]
fn percentages_are_numbers_unless_they_are_mixed_with_others() {
    assert_column(&["12.5%", "3 %", ""], "double", json!([12.5, 3, null]));
    assert_column(&["12.5%", "0.5"], "keyword", json!(["12.5%", "0.5"]));
}

#[test]
fn numbers_that_may_be_dates_are_pointed_out_and_read_in_their_unit() {
    let options = Options { types: vec![("day".to_owned(), FieldType::Date)], ..Options::default() };
    for (content, dates) in [
        ("day;n\n45322;1\n45322,3958333333;1\n", json!(["2024-01-31", "2024-01-31T09:30:00Z"])),
        ("day\n1706693400\n999999999.5\n", json!(["2024-01-31T09:30:00Z", "2001-09-09T01:46:39.5Z"])),
        ("day\n1706693400000\n", json!(["1706693400000"])),
    ] {
        assert!(read(".csv", content).notes[0].contains("--type 'day=date'"));
        assert_eq!(read_with(".csv", content, &options).column("day"), dates);
    }
}

#[test]
fn months_are_pointed_out() {
    let months = assert_column(&["2024-01", "2024-12", ""], "keyword", json!(["2024-01", "2024-12", null]));
    assert_eq!(months.notes, ["`x` is text; if it holds months, --type 'x=date' reads them as their first days"]);
    assert_eq!(read(".csv", table(&["2011-12", "2012-13"])).notes, [""; 0]);
}
