//! The evidence about one field, in constant memory.

use crate::row::{Datum, excerpt};
use crate::spelling::count::Count;
use crate::spelling::missing::Missing;
use crate::spelling::number::{self, Kind};
use crate::spelling::{self, date};
use crate::{DateOrder, Decimal, FieldType, Options, Place};

/// Text with this many words on average is searched by word, more than it is grouped by.
const FREE_TEXT_WORDS: u64 = 8;
/// A keyword of this many characters fits the server's limit in bytes, whatever its script.
pub const MAX_KEYWORD_CHARS: usize = 8191;

#[derive(Default)]
pub struct Profile {
    /// Values that are not missing, whatever the field's type turns out to be.
    values: u64,
    /// Values that count only if the field is text, such as `None`.
    placeholders: u64,
    /// Whether any value is not a typed format's string, which is text even when it holds digits.
    has_unquoted: bool,
    booleans: u64,
    pub numbers: Readings<2>,
    pub dates: Readings<3>,
    pub infinities: u64,
    /// Under each decimal mark.
    kinds: [Kind; 2],
    unit: Option<char>,
    percentages: u64,
    /// The fewest and the most digits that a value starts with.
    leading_digits: Option<(usize, usize)>,
    has_na: bool,
    two_letter_codes: u64,
    months: u64,
    words: u64,
    longest: usize,
}

/// Which of `N` ways to read a type fit the values.
#[derive(Default)]
pub struct Readings<const N: usize> {
    /// Values that can be read in some way.
    count: u64,
    /// A bit for each way that fails on one of them.
    ruled_out: u8,
    /// The first value on which two ways disagree, or after which none is left.
    pub doubt: Option<Example>,
    /// The first value that cannot be read at all.
    misfit: Option<Example>,
}

#[derive(Clone)]
pub struct Example {
    pub place: Place,
    pub value: String,
}

impl Profile {
    pub fn observe(&mut self, place: Place, datum: &Datum, options: &Options, missing: &Missing) {
        let Some(text) = datum.text().map(str::trim) else { return };
        let is_infinite = number::is_infinite(text);
        if is_infinite || missing.among_values(text) {
            self.infinities += u64::from(is_infinite);
            self.placeholders += u64::from(!missing.among_words(datum, false));
            self.has_na |= matches!(datum, Datum::Cell("NA")) && options.nulls.is_empty();
            return;
        }
        self.values += 1;
        self.has_unquoted |= !matches!(datum, Datum::Text(_));
        self.longest = self.longest.max(text.len());
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let (fewest, most) = self.leading_digits.unwrap_or((digits, digits));
        self.leading_digits = Some((fewest.min(digits), most.max(digits)));
        if matches!(datum, Datum::Number(_)) || number::is_plain_whole(text) {
            self.numbers.count += 1;
            let kind = Kind::of(text);
            self.kinds = self.kinds.map(|known| known.max(kind));
            self.dates.observe(place, text, [None::<()>; 3]);
            return;
        }
        self.booleans += u64::from(spelling::boolean(text).is_some());
        self.two_letter_codes += u64::from(text.len() == 2 && text.bytes().all(|byte| byte.is_ascii_uppercase()));
        self.months += u64::from(date::is_month(text));
        self.words += 1 + text.bytes().filter(|&byte| byte == b' ').count() as u64;
        self.percentages += u64::from(text.contains('%'));
        self.observe_number(place, text, options.decimal);
        self.observe_date(place, text, options.date_order);
    }

    /// `None` for a field with no values. `decimal` tells `1,234` the long from `1,234` the double.
    pub fn field_type(&self, decimal: Decimal) -> Option<FieldType> {
        // Beside `5%`, `0.5` may mean either 50% or 0.5%.
        let is_one_scale = self.percentages == 0 || self.percentages == self.values;
        let is_number = self.has_unquoted && is_one_scale && self.numbers.fit(self.values);
        Some(match self.kinds[decimal as usize] {
            _ if self.values == 0 => return (self.placeholders > 0).then_some(FieldType::Keyword),
            _ if self.has_unquoted && self.booleans == self.values => FieldType::Boolean,
            Kind::Long if is_number => FieldType::Long,
            Kind::Fractional if is_number => FieldType::Double,
            _ if self.dates.fit(self.values) => FieldType::Date,
            _ if self.words >= self.values * FREE_TEXT_WORDS || self.longest > MAX_KEYWORD_CHARS => FieldType::Text,
            _ => FieldType::Keyword,
        })
    }

    /// What the numbers count if they are dates, where their length tells.
    pub fn count_of_time(&self) -> Option<Count> {
        match self.leading_digits? {
            (5, 5) => Some(Count::SpreadsheetDays),
            (9..=10, 9..=10) => Some(Count::EpochSeconds),
            _ => None,
        }
    }

    /// Whether the numbers are as long as a date in days, seconds or milliseconds, or as `20240131`.
    pub fn may_be_dates(&self) -> bool {
        self.count_of_time().is_some() || matches!(self.leading_digits, Some((8, 8) | (13, 13)))
    }

    pub fn may_be_months(&self) -> bool {
        self.values > 0 && self.months == self.values
    }

    /// The place of the one value that keeps a field from being numbers or dates.
    pub fn only_misfit(&self) -> Option<Place> {
        self.numbers.only_misfit(self.values).or(self.dates.only_misfit(self.values))
    }

    /// Among codes such as `DE` and `US`, `NA` is Namibia or North America.
    pub fn na_is_code(&self) -> bool {
        self.has_na && self.values > 0 && self.two_letter_codes == self.values
    }

    /// The type that a field of strings would have without its quotes, if that is a number's.
    pub fn quoted_number_type(&self) -> Option<FieldType> {
        let is_quoted = !self.has_unquoted && self.values > 0 && !self.kinds.contains(&Kind::Overlong);
        (is_quoted && self.numbers.fit(self.values)).then(|| self.number_type())
    }

    /// For a field of text: the type that most of its values have, and a value that does not.
    pub fn near_miss(&self) -> Option<(FieldType, &Example)> {
        let is_code = |example: &&Example| example.value.bytes().all(|byte| byte.is_ascii_digit());
        let number = self.numbers.spoiler(self.values).filter(|example| self.has_unquoted && !is_code(example));
        let date = self.dates.spoiler(self.values).map(|example| (FieldType::Date, example));
        number.map(|example| (self.number_type(), example)).or(date)
    }

    fn number_type(&self) -> FieldType {
        if self.kinds.contains(&Kind::Fractional) { FieldType::Double } else { FieldType::Long }
    }

    fn observe_number(&mut self, place: Place, text: &str, chosen: Option<Decimal>) {
        let read = |decimal| {
            let number = number::parse(text, chosen.unwrap_or(decimal))?;
            // Amounts in two currencies cannot be added up.
            number.unit.is_none_or(|sign| *self.unit.get_or_insert(sign) == sign).then_some(number.json)
        };
        let readings = Decimal::ALL.map(read);
        for (kind, json) in self.kinds.iter_mut().zip(&readings) {
            *kind = json.as_deref().map_or(*kind, |json| Kind::of(json).max(*kind));
        }
        self.numbers.observe(place, text, readings);
    }

    fn observe_date(&mut self, place: Place, text: &str, chosen: Option<DateOrder>) {
        let written = date::Written::parse(text);
        let readings = DateOrder::ALL.map(|order| {
            let is_plausible = |date: &&date::Written| order != DateOrder::YearFirst || date.may_be_year_first();
            written.as_ref().filter(is_plausible)?.read(chosen.unwrap_or(order))
        });
        self.dates.observe(place, text, readings);
    }
}

impl<const N: usize> Readings<N> {
    /// The positions of the ways that fit every readable value.
    pub fn candidates(&self) -> impl Iterator<Item = usize> {
        (0..N).filter(|way| self.ruled_out & (1 << way) == 0)
    }

    fn fit(&self, values: u64) -> bool {
        self.count == values && self.candidates().next().is_some()
    }

    fn only_misfit(&self, values: u64) -> Option<Place> {
        self.spoiler(values).filter(|_| self.count + 1 == values).map(|example| example.place)
    }

    fn spoiler(&self, values: u64) -> Option<&Example> {
        let conflict = self.doubt.as_ref().filter(|_| self.candidates().next().is_none());
        self.misfit.as_ref().or(conflict).filter(|_| self.count * 2 > values)
    }

    fn observe<T: PartialEq>(&mut self, place: Place, text: &str, readings: [Option<T>; N]) {
        let example = || Example { place, value: excerpt(text) };
        let Some(first) = readings.iter().flatten().next() else {
            self.misfit.get_or_insert_with(example);
            return;
        };
        self.count += 1;
        for (way, reading) in readings.iter().enumerate() {
            self.ruled_out |= u8::from(reading.is_none()) << way;
        }
        if readings.iter().flatten().any(|other| other != first) || self.candidates().next().is_none() {
            self.doubt.get_or_insert_with(example);
        }
    }
}
