//! The first pass: gathers a profile of every field.

use foldhash::HashMap;

use super::profile::Profile;
use super::{MAX_FIELDS, MAX_PATH_BYTES};
use crate::row::{Datum, Member, Row, descend};
use crate::spelling::is_total_label;
use crate::spelling::missing::Missing;
use crate::{Error, Options, Place, Result};

pub struct Survey<'a> {
    pub(super) options: &'a Options,
    pub(super) missing: Missing,
    pub(super) semicolon_separated: bool,
    pub(super) has_rows: bool,
    /// The last row, if a spreadsheet's label for totals opens it.
    pub(super) total_row: Option<Place>,
    /// By dotted path, in the file's order.
    pub(super) profiles: Vec<(String, Profile)>,
    pub(super) positions: HashMap<String, usize>,
}

impl<'a> Survey<'a> {
    pub fn new(options: &'a Options, semicolon_separated: bool) -> Self {
        let (missing, positions) = (Missing(options.nulls.clone()), HashMap::default());
        Self {
            options,
            missing,
            semicolon_separated,
            has_rows: false,
            total_row: None,
            profiles: Vec::new(),
            positions,
        }
    }

    /// A malformed row is left for the second pass to report.
    pub fn observe(&mut self, place: Place, row: Row) -> Result<()> {
        self.has_rows = true;
        let members = row.unwrap_or_default();
        let label = members.iter().map(|(_, datum)| datum).find(|datum| !matches!(datum, Datum::Cell("")));
        self.total_row = matches!(label, Some(Datum::Cell(label)) if is_total_label(label)).then_some(place);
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
