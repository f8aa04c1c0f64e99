//! The first pass: gathers a profile of every field.

use foldhash::HashMap;

use super::profile::Profile;
use super::{MAX_FIELDS, MAX_PATH_BYTES};
use crate::row::{Datum, Member, Row, descend};
use crate::source::Source;
use crate::spelling::missing::Missing;
use crate::spelling::{is_number_or_date, is_total_label};
use crate::{Error, Options, Place, Result, progress_bar};

pub struct Survey<'a> {
    pub(super) options: &'a Options,
    pub(super) missing: Missing,
    pub(super) semicolon_separated: bool,
    pub(super) rows: u64,
    /// The first row of a table, if it has no number and no date.
    wordy_first_row: Option<Place>,
    /// The first row's first list of objects.
    pub(super) wrapped_rows: Option<String>,
    /// The last row, if a spreadsheet's label for totals opens it.
    total_row: Option<Place>,
    /// By dotted path, in the file's order.
    pub(super) profiles: Vec<(String, Profile)>,
    pub(super) positions: HashMap<String, usize>,
}

impl<'a> Survey<'a> {
    pub fn of(source: &Source, options: &'a Options) -> Result<Self> {
        let mut survey = Self {
            options,
            missing: Missing(options.nulls.clone()),
            semicolon_separated: source.is_semicolon_separated(),
            rows: 0,
            wordy_first_row: None,
            total_row: None,
            wrapped_rows: None,
            profiles: Vec::new(),
            positions: HashMap::default(),
        };
        source.read(&progress_bar("Reading"), &mut |place, row| survey.observe(place, row))?;
        Ok(survey)
    }

    /// Refuses a table that seems to hold a row that is no data.
    pub(super) fn check_rows(&self) -> Result<()> {
        let is_only_misfit = |place| self.profiles.iter().any(|(_, profile)| profile.only_misfit() == Some(place));
        match (self.wordy_first_row.filter(|&place| is_only_misfit(place)), self.total_row) {
            _ if self.rows == 0 => Err(Error::NoRows),
            _ if self.options.skipped_lines.is_some() => Ok(()),
            (Some(Place::Line(line)), _) => Err(Error::AmbiguousRow { line, what: "a row of units or of more names" }),
            (_, Some(Place::Line(line))) => {
                Err(Error::AmbiguousRow { line, what: "a row of totals, which sums would count again" })
            }
            _ => Ok(()),
        }
    }

    /// A malformed row is left for the second pass to report.
    fn observe(&mut self, place: Place, row: Row) -> Result<()> {
        self.rows += 1;
        let Ok(members) = row else { return Ok(()) };
        if self.rows == 1 {
            let is_word = |(_, datum): &Member| matches!(datum, Datum::Cell(cell) if !is_number_or_date(cell));
            self.wordy_first_row = members.iter().all(is_word).then_some(place);
            let is_table = |(_, datum): &&Member| matches!(datum, Datum::List(_)) && datum.holds_object();
            self.wrapped_rows = members.iter().find(is_table).map(|(name, _)| name.to_string());
        }
        let mut filled = members.iter().map(|(_, datum)| datum).filter(|datum| !matches!(datum, Datum::Cell("")));
        let is_total = matches!(filled.next(), Some(Datum::Cell(label)) if is_total_label(label));
        // A footer of one cell may follow the totals.
        if is_total || filled.next().is_some() || members.len() == 1 {
            self.total_row = is_total.then_some(place);
        }
        self.observe_members(place, &mut String::new(), members)
    }

    fn observe_members(&mut self, place: Place, path: &mut String, members: &[Member]) -> Result<()> {
        members.iter().try_for_each(|(name, datum)| descend(path, name, |path| self.observe_datum(place, path, datum)))
    }

    fn observe_datum(&mut self, place: Place, path: &mut String, datum: &Datum) -> Result<()> {
        match datum {
            Datum::Object(members) => self.observe_members(place, path, members),
            Datum::List(items) => items.iter().try_for_each(|item| self.observe_datum(place, path, item)),
            _ => {
                let position = match self.positions.get(path) {
                    Some(&position) => position,
                    None => self.add_field(place, path)?,
                };
                self.profiles[position].1.observe(place, datum, self.options, &self.missing);
                Ok(())
            }
        }
    }

    fn add_field(&mut self, place: Place, path: &str) -> Result<usize> {
        let position = self.profiles.len();
        if position == MAX_FIELDS {
            return Err(Error::TooManyFields(place));
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(Error::NameTooLong(place));
        }
        self.positions.insert(path.to_owned(), position);
        self.profiles.push((path.to_owned(), Profile::default()));
        Ok(position)
    }
}
