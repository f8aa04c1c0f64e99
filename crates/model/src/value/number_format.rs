//! Numbers as Java prints them.

use std::fmt::{Debug, LowerExp};

use crate::{Error, Result};

const MAX_PATTERN_BYTES: usize = 200;

/// A double as Java prints it (`5.0`, `1.0E10`), which is how OpenSearch spells numbers inside keys.
pub fn java_double(value: f64) -> String {
    java_number(value)
}

/// Like [`java_double`], with only the digits that 32 bits need.
pub fn java_float(value: f32) -> String {
    java_number(value)
}

fn java_number<T: Copy + Into<f64> + Debug + LowerExp>(value: T) -> String {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        return if wide < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    if wide == 0.0 || wide.is_nan() || (1e-3..1e7).contains(&wide.abs()) {
        return format!("{value:?}");
    }
    let scientific = format!("{value:e}");
    scientific.replace('e', if scientific.contains('.') { "E" } else { ".0E" })
}

/// A `format` such as `0.00` or `#,##0.0%`, after Java's `DecimalFormat`.
#[derive(Debug, Clone)]
pub struct NumberFormat {
    positive: Affixes,
    negative: Affixes,
    multiplier: f64,
    min_whole_digits: usize,
    min_decimals: usize,
    max_decimals: usize,
    /// 0 without grouping.
    group_size: usize,
    always_shows_point: bool,
    /// The least digits of the exponent, in scientific notation.
    exponent_digits: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Affixes {
    prefix: String,
    suffix: String,
}

/// The part of a pattern for one sign.
#[derive(Default)]
struct Subpattern {
    affixes: Affixes,
    digits: String,
    multiplier: Option<f64>,
}

impl NumberFormat {
    pub fn parse(pattern: &str) -> Result<Self> {
        Some(pattern).filter(|pattern| pattern.len() <= MAX_PATTERN_BYTES).and_then(Self::compile).ok_or_else(|| {
            Error::illegal_argument(format!(
                "Malformed or unsupported number format [{pattern}]; write one like [0.00], [#,##0.0%] or [0.0E0]"
            ))
        })
    }

    pub fn format(&self, value: f64) -> String {
        if value.is_nan() {
            return "NaN".to_owned();
        }
        let Affixes { prefix, suffix } = if value.is_sign_negative() { &self.negative } else { &self.positive };
        let magnitude = value.abs() * self.multiplier;
        let digits = match self.exponent_digits {
            _ if magnitude.is_infinite() => "∞".to_owned(),
            Some(width) => self.scientific(magnitude, width),
            None => self.plain(magnitude),
        };
        format!("{prefix}{digits}{suffix}")
    }

    fn compile(pattern: &str) -> Option<Self> {
        let mut symbols = pattern.chars().peekable();
        let Subpattern { affixes: positive, digits, multiplier } = Subpattern::read(&mut symbols)?;
        let negative = match Subpattern::read(&mut symbols)?.affixes {
            affixes if affixes != positive && affixes != Affixes::default() => affixes,
            _ => Affixes { prefix: format!("-{}", positive.prefix), ..positive.clone() },
        };
        let (mantissa, exponent) = digits.split_once('E').map_or((&*digits, None), |(left, right)| (left, Some(right)));
        let (whole, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let is_valid = symbols.next().is_none()
            && !whole.trim_start_matches(['#', ',']).contains('#')
            && !whole.ends_with(',')
            && decimals.trim_start_matches('0').trim_start_matches('#').is_empty()
            && exponent
                .is_none_or(|zeros| whole.len() == 1 && !zeros.is_empty() && zeros.bytes().all(|byte| byte == b'0'));
        // Java reads `#.##` as `0.##`, and `.##` as `.0#`.
        let implied_zero = mantissa.contains('.') && !mantissa.contains('0');
        is_valid.then(|| Self {
            positive,
            negative,
            multiplier: multiplier.unwrap_or(1.0),
            min_whole_digits: whole.matches('0').count() + usize::from(implied_zero && !whole.is_empty()),
            min_decimals: decimals.matches('0').count() + usize::from(implied_zero && whole.is_empty()),
            max_decimals: decimals.len(),
            group_size: whole.rsplit_once(',').map_or(0, |(_, group)| group.len()),
            always_shows_point: mantissa.ends_with('.'),
            exponent_digits: exponent.map(str::len),
        })
    }

    fn plain(&self, magnitude: f64) -> String {
        // Java pads the shortest digits with zeros, and never shows the rest of the binary expansion.
        let shortest = magnitude.to_string();
        let fits = shortest.split_once('.').is_none_or(|(_, decimals)| decimals.len() <= self.max_decimals);
        self.laid_out(&if fits { shortest } else { format!("{magnitude:.0$}", self.max_decimals) })
    }

    fn scientific(&self, magnitude: f64, exponent_width: usize) -> String {
        let text = format!("{magnitude:.0$e}", self.max_decimals);
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (sign, exponent) = exponent.split_at(usize::from(exponent.starts_with('-')));
        format!("{}E{sign}{exponent:0>exponent_width$}", self.laid_out(mantissa))
    }

    /// Pads, trims and groups a number that is already rounded.
    fn laid_out(&self, number: &str) -> String {
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let decimals = format!("{:0<1$}", decimals.trim_end_matches('0'), self.min_decimals);
        let width = self.min_whole_digits.max(usize::from(decimals.is_empty()));
        let whole = format!("{:0>width$}", whole.trim_start_matches('0'));
        let mut text = String::new();
        for (index, digit) in whole.char_indices() {
            if index > 0 && (whole.len() - index).is_multiple_of(self.group_size) {
                text.push(',');
            }
            text.push(digit);
        }
        if self.always_shows_point || !decimals.is_empty() {
            text.push('.');
        }
        text + &decimals
    }
}

impl Subpattern {
    /// Reads up to the next unquoted semicolon.
    fn read(symbols: &mut std::iter::Peekable<std::str::Chars>) -> Option<Self> {
        let (mut read, mut quoted) = (Self::default(), false);
        while let Some(symbol) = symbols.next() {
            let in_digits = !read.digits.is_empty() && read.affixes.suffix.is_empty();
            match symbol {
                '\'' if symbols.next_if_eq(&'\'').is_none() => quoted = !quoted,
                ';' if !quoted => break,
                '#' | '0' | ',' | '.' if !quoted && !read.affixes.suffix.is_empty() => return None,
                '#' | '0' | ',' | '.' if !quoted => read.digits.push(symbol),
                'E' if !quoted && in_digits => read.digits.push(symbol),
                _ => {
                    match symbol {
                        '%' if !quoted => read.multiplier = Some(100.0),
                        '‰' if !quoted => read.multiplier = Some(1_000.0),
                        _ => {}
                    }
                    if read.digits.is_empty() { &mut read.affixes.prefix } else { &mut read.affixes.suffix }
                        .push(symbol);
                }
            }
        }
        (!quoted).then_some(read)
    }
}
