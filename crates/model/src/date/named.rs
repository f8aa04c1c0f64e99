//! The built-in date formats, as patterns.

use super::layout::Dialect;

pub(super) struct Named {
    pub read: &'static str,
    pub print: &'static str,
    pub dialect: Dialect,
    /// Whether it reads every timestamp such as `2024-01-31T08:00:00.000Z`.
    pub is_iso: bool,
}

const OPTIONAL_TIME: &str = "uuuu[-MM[-dd]]['T'[HH[:mm[:ss[f]]][o]]]";
const TIMESTAMP: &str = "uuuu-MM-dd'T'HH:mm:ss.SSSXXX";

pub(super) fn find(name: &str) -> Option<Named> {
    let (dialect, name) = match name.strip_prefix("strict_") {
        Some(name) => (Dialect::Strict, name),
        // Without separators, only the widths tell the parts apart.
        None if name.starts_with("basic_") || matches!(name, "iso8601" | "rfc3339_lenient") => (Dialect::Strict, name),
        None => (Dialect::Lenient, name),
    };
    let same = |pattern| (pattern, pattern);
    let (read, print) = match name {
        "date_optional_time" | "date_optional_time_nanos" | "iso8601" => (OPTIONAL_TIME, TIMESTAMP),
        "rfc3339_lenient" => ("uuuu[-MM[-dd[['T']['t'][ ]HH:mm[:ss[f]]o]]]", TIMESTAMP),
        "date" if dialect == Dialect::Strict => same("uuuu-MM-dd"),
        "date" | "year_month_day" => ("uuuu[-MM[-dd]]", "uuuu-MM-dd"),
        "year_month" => same("uuuu-MM"),
        "year" => same("uuuu"),
        "date_time" => ("uuuu-MM-dd'T'HH:mm[:ss[f]]o", TIMESTAMP),
        "date_time_no_millis" if dialect == Dialect::Lenient => {
            ("uuuu-MM-dd'T'HH:mm[:ss][o]", "uuuu-MM-dd'T'HH:mm:sso")
        }
        "date_time_no_millis" => ("uuuu-MM-dd'T'HH:mm:sso", "uuuu-MM-dd'T'HH:mm:ssXXX"),
        "date_hour" => same("uuuu-MM-dd'T'HH"),
        "date_hour_minute" => same("uuuu-MM-dd'T'HH:mm"),
        "date_hour_minute_second" => same("uuuu-MM-dd'T'HH:mm:ss"),
        "date_hour_minute_second_fraction" | "date_hour_minute_second_millis" => {
            ("uuuu-MM-dd'T'HH:mm:ssf", "uuuu-MM-dd'T'HH:mm:ss.SSS")
        }
        "hour" => same("HH"),
        "hour_minute" => same("HH:mm"),
        "hour_minute_second" => same("HH:mm:ss"),
        "hour_minute_second_fraction" | "hour_minute_second_millis" => ("HH:mm:ssf", "HH:mm:ss.SSS"),
        "time" => ("HH:mm:ssfo", "HH:mm:ss.SSSXXX"),
        "time_no_millis" => ("HH:mm:sso", "HH:mm:ssXXX"),
        "t_time" => ("'T'HH:mm:ssfo", "'T'HH:mm:ss.SSSXXX"),
        "t_time_no_millis" => ("'T'HH:mm:sso", "'T'HH:mm:ssXXX"),
        "ordinal_date" => same("uuuu-DDD"),
        "ordinal_date_time" => ("uuuu-DDD'T'HH:mm:ss[f]o", "uuuu-DDD'T'HH:mm:ss.SSSXXX"),
        "ordinal_date_time_no_millis" => ("uuuu-DDD'T'HH:mm:sso", "uuuu-DDD'T'HH:mm:ssXXX"),
        "week_date" | "weekyear_week_day" => same("YYYY-'W'ww-e"),
        "week_date_time" => ("YYYY-'W'ww-e'T'HH:mm:ssfo", "YYYY-'W'ww-e'T'HH:mm:ss.SSSXXX"),
        "week_date_time_no_millis" => ("YYYY-'W'ww-e'T'HH:mm:sso", "YYYY-'W'ww-e'T'HH:mm:ssXXX"),
        "weekyear" => same("YYYY"),
        "weekyear_week" => same("YYYY-'W'ww"),
        "basic_date" => ("uuuuMMdd[o]", "uuuuMMdd"),
        "basic_date_time" => ("uuuuMMdd'T'HHmmssfo", "uuuuMMdd'T'HHmmss.SSSXXX"),
        "basic_date_time_no_millis" => ("uuuuMMdd'T'HHmmsso", "uuuuMMdd'T'HHmmssXXX"),
        "basic_ordinal_date" => same("uuuuDDD"),
        "basic_ordinal_date_time" => ("uuuuDDD'T'HHmmssfo", "uuuuDDD'T'HHmmss.SSSXXX"),
        "basic_ordinal_date_time_no_millis" => ("uuuuDDD'T'HHmmsso", "uuuuDDD'T'HHmmssXXX"),
        "basic_time" => ("HHmmssfo", "HHmmss.SSSXXX"),
        "basic_time_no_millis" => ("HHmmsso", "HHmmssXXX"),
        "basic_t_time" => ("'T'HHmmssfo", "'T'HHmmss.SSSXXX"),
        "basic_t_time_no_millis" => ("'T'HHmmsso", "'T'HHmmssXXX"),
        "basic_week_date" => same("YYYY'W'wwe"),
        "basic_week_date_time" => ("YYYY'W'wwe'T'HHmmssfo", "YYYY'W'wwe'T'HHmmss.SSSXXX"),
        "basic_week_date_time_no_millis" => ("YYYY'W'wwe'T'HHmmsso", "YYYY'W'wwe'T'HHmmssXXX"),
        _ => return None,
    };
    Some(Named { read, print, dialect, is_iso: print == TIMESTAMP })
}
