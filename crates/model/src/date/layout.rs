//! Compiles a pattern of Java's `DateTimeFormatter` into the items that dates are read and printed by.

use std::iter::Peekable;
use std::str::Chars;

const MAX_OPTIONAL_DEPTH: usize = 16;
/// Enough for any year that fits in milliseconds.
const MAX_DIGITS: usize = 9;

const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: &[&str] = &["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Java,
    /// For built-in formats. Adds `f` (a point or comma and up to nine digits) and `o` (any zone or offset).
    Strict,
    /// Like `Strict`, but numbers need no padding.
    Lenient,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Year,
    WeekYear,
    Quarter,
    Month,
    Week,
    DayOfYear,
    Day,
    Weekday,
    /// 1 before noon, 2 after.
    HalfOfDay,
    Hour,
    HourFrom1To24,
    HourFrom0To11,
    HourFrom1To12,
    Minute,
    Second,
    Nano,
}

#[derive(Clone)]
pub(super) enum Item {
    Literal(char),
    Number(Number),
    /// A year from 2000 to 2099.
    TwoDigitYear(Part),
    /// The names of the values 1, 2 and so on.
    Name {
        part: Part,
        names: &'static [&'static str],
        /// Whether the pattern has four letters, as in `MMMM`.
        is_long: bool,
    },
    Fraction {
        digits: usize,
    },
    AnyFraction,
    Offset {
        zero: Option<&'static str>,
        colon: bool,
        optional_minutes: bool,
    },
    Zone {
        abbreviated: bool,
    },
    Optional(Vec<Item>),
}

#[derive(Clone, Copy)]
pub(super) struct Number {
    pub part: Part,
    pub min_digits: usize,
    pub max_digits: usize,
    /// The digits to leave for fixed-width numbers that follow with no separator.
    pub reserved: usize,
}

impl Part {
    pub const COUNT: usize = Self::Nano as usize + 1;

    pub fn is_year(self) -> bool {
        matches!(self, Self::Year | Self::WeekYear)
    }
}

pub(super) fn compile(pattern: &str, dialect: Dialect) -> Result<Vec<Item>, String> {
    section(&mut pattern.chars().peekable(), dialect, 0)
}

fn section(pattern: &mut Peekable<Chars>, dialect: Dialect, depth: usize) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    while let Some(symbol) = pattern.next() {
        match symbol {
            '[' if depth == MAX_OPTIONAL_DEPTH => return Err("its optional sections nest too deeply".to_owned()),
            '[' => items.push(Item::Optional(section(pattern, dialect, depth + 1)?)),
            ']' if depth > 0 => break,
            ']' | '{' | '}' | '#' => return Err(format!("[{symbol}] must be quoted")),
            '\'' if pattern.next_if_eq(&'\'').is_some() => items.push(Item::Literal('\'')),
            '\'' => loop {
                let quoted = pattern.next().ok_or("a quote is not closed")?;
                if quoted == '\'' && pattern.next_if_eq(&'\'').is_none() {
                    break;
                }
                items.push(Item::Literal(quoted));
            },
            letter if letter.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| pattern.next_if_eq(&letter)).count();
                items.push(item(letter, count, dialect).ok_or_else(|| {
                    format!(
                        "the pattern [{}] is not supported; put text in single quotes",
                        letter.to_string().repeat(count)
                    )
                })?);
            }
            other => items.push(Item::Literal(other)),
        }
    }
    reserve_digits(&mut items);
    Ok(items)
}

fn item(letter: char, count: usize, dialect: Dialect) -> Option<Item> {
    let number = |part, max_digits: usize| {
        // Longer unpadded years would swallow counts of milliseconds meant for the next format.
        let (min_digits, max_digits) =
            if dialect == Dialect::Lenient { (1, max_digits.min(5)) } else { (count, max_digits) };
        Item::Number(Number { part, min_digits, max_digits, reserved: 0 })
    };
    let name = |part, names| Item::Name { part, names, is_long: count == 4 };
    let offset = |zero, colon| Item::Offset { zero, colon, optional_minutes: count == 1 && letter != 'Z' };
    Some(match (letter, count) {
        ('y' | 'u', 2) => Item::TwoDigitYear(Part::Year),
        ('Y', 2) => Item::TwoDigitYear(Part::WeekYear),
        ('y' | 'u', ..=MAX_DIGITS) => number(Part::Year, MAX_DIGITS),
        ('Y', ..=MAX_DIGITS) => number(Part::WeekYear, MAX_DIGITS),
        ('Q' | 'q', 1 | 2) => number(Part::Quarter, count),
        ('Q' | 'q', 3) => name(Part::Quarter, &["Q1", "Q2", "Q3", "Q4"]),
        ('M' | 'L', 1 | 2) => number(Part::Month, 2),
        ('M' | 'L', 3 | 4) => name(Part::Month, MONTHS),
        ('w', 1 | 2) => number(Part::Week, 2),
        ('D', 1..=3) => number(Part::DayOfYear, 3),
        ('d', 1 | 2) => number(Part::Day, 2),
        ('e', 1 | 2) | ('c', 1) => number(Part::Weekday, count),
        ('E', 1..=4) | ('e' | 'c', 3 | 4) => name(Part::Weekday, WEEKDAYS),
        ('a', 1) => name(Part::HalfOfDay, &["AM", "PM"]),
        ('H', 1 | 2) => number(Part::Hour, 2),
        ('k', 1 | 2) => number(Part::HourFrom1To24, 2),
        ('K', 1 | 2) => number(Part::HourFrom0To11, 2),
        ('h', 1 | 2) => number(Part::HourFrom1To12, 2),
        ('m', 1 | 2) => number(Part::Minute, 2),
        ('s', 1 | 2) => number(Part::Second, 2),
        ('n', ..=MAX_DIGITS) => number(Part::Nano, MAX_DIGITS),
        ('S', ..=MAX_DIGITS) => Item::Fraction { digits: count },
        ('X', 1..=5) => offset(Some("Z"), matches!(count, 3 | 5)),
        ('x', 1..=5) => offset(None, matches!(count, 3 | 5)),
        ('Z', 1..=3) => offset(None, false),
        ('Z', 5) => offset(Some("Z"), true),
        ('V', 2) => Item::Zone { abbreviated: false },
        ('z', 1..=3) => Item::Zone { abbreviated: true },
        ('o', 1) if dialect != Dialect::Java => Item::Zone { abbreviated: false },
        ('f', 1) if dialect != Dialect::Java => Item::AnyFraction,
        _ => return None,
    })
}

fn reserve_digits(items: &mut [Item]) {
    let mut following = 0;
    for item in items.iter_mut().rev() {
        following = match item {
            Item::Number(number) => {
                number.reserved = following;
                following + number.min_digits
            }
            Item::TwoDigitYear(_) => following + 2,
            Item::Fraction { digits } => following + *digits,
            _ => 0,
        };
    }
}
