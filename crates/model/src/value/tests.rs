use super::*;

#[test]
fn doubles_are_spelled_as_in_java() {
    let spelled = [5.0, -0.0, 0.001, 1e-4, 9_999_999.0, 1e7, -1.25e10, f64::NEG_INFINITY].map(java_double);
    assert_eq!(spelled, ["5.0", "-0.0", "0.001", "1.0E-4", "9999999.0", "1.0E7", "-1.25E10", "-Infinity"]);
}

#[test]
fn number_formats_round_half_to_even() {
    for (pattern, value, expected) in [
        ("0.00", 0.125, "0.12"),
        ("0.00", -0.004, "-0.00"),
        ("#", 2.5, "2"),
        ("#.0", 0.5, ".5"),
        ("#.##", 0.5, "0.5"),
        ("000", 7.0, "007"),
        ("#,##0.0%", 12.345, "1,234.5%"),
        ("Value is ##0.0", 50.0, "Value is 50.0"),
        ("$#,###.00;($#)", -1234.5, "($1,234.50)"),
        ("0.0E00", 0.00123, "1.2E-03"),
    ] {
        assert_eq!(NumberFormat::parse(pattern).unwrap().format(value), expected);
    }
    assert!(["0.0.0", "0#", "'open", "0 x 0"].iter().all(|pattern| NumberFormat::parse(pattern).is_err()));
}

#[test]
fn addresses_sort_and_print() {
    let stored = ["::1", "9.0.0.1", "10.0.0.1", "2001:DB8:0:0::1"].map(|text| parse_ip(text).unwrap());
    assert!(stored.is_sorted());
    assert_eq!(stored.map(|stored| format_ip(&stored)), ["::1", "9.0.0.1", "10.0.0.1", "2001:db8::1"]);
    let block = parse_ip_range("10.1.2.3/16").unwrap();
    assert_eq!([format_ip(block.start()), format_ip(block.end())], ["10.1.0.0", "10.1.255.255"]);
    assert!(parse_ip_range("10.0.0.0/33").is_err());
}

#[test]
fn no_spreadsheet_finds_a_formula_in_a_cell() {
    for (text, cell) in [
        ("=1+1", "'=1+1"),
        (" @a", "' @a"),
        ("＝1", "'＝1"),
        ("\ta", "'\ta"),
        ("a;=1;\"+2\"", "a;'=1;'\"+2\""),
        ("a\r\n-1\t=2", "a\r\n'-1\t'=2"),
        ("a-b; c=d, @e", "a-b; c=d, @e"),
    ] {
        assert_eq!(csv_cell(&text).unwrap(), cell);
    }
    assert_eq!([csv_cell(&-2).unwrap(), csv_cell(&["a;=1"]).unwrap()], ["-2", r#"["a;'=1"]"#]);
}
