//! Turns the survey into a type and a reading for every field, or refuses to guess.

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::existing::Standing;
use super::profile::{Example, MAX_KEYWORD_CHARS, Profile, Readings};
use super::{Column, Existing, Reading, Schema, Survey, ancestors};
use crate::{DateOrder, Decimal, Error, FieldType, Result};

/// The spellings on which all fields that leave no doubt agree.
struct Habits {
    decimal: Option<Decimal>,
    date_order: Option<DateOrder>,
}

impl Survey<'_> {
    pub fn settle(self, existing: &Existing) -> Result<Schema> {
        self.check_rows()?;
        if let Some((name, _)) = self.options.types.iter().find(|(name, _)| !self.positions.contains_key(name)) {
            return Err(Error::UnknownField(name.clone()));
        }
        let habits = self.habits();
        let objects: HashSet<&str> = self.profiles.iter().flat_map(|(path, _)| ancestors(path)).collect();
        let mut schema = Schema {
            mapping: json!({"properties": {}}),
            new_fields: objects.len(),
            notes: Vec::from_iter(self.wrapped_rows.as_ref().filter(|_| self.rows == 1).map(|name| {
                format!("the file is one document; for one for each item of `{name}`, import that array alone")
            })),
            columns: HashMap::default(),
            missing: self.missing.clone(),
        };
        for (path, profile) in &self.profiles {
            let mut suffix = String::new();
            let is_object = objects.contains(path.as_str()) && !matches!(existing.standing(path), Standing::Mapped(_));
            if is_object && profile.field_type(Decimal::Point).is_some() {
                suffix.push_str("_value");
                let is_taken = |name: String| self.positions.contains_key(&name) || objects.contains(name.as_str());
                while is_taken(format!("{path}{suffix}")) {
                    suffix.push('_');
                }
                schema.notes.push(format!("`{path}` is also an object, so its plain values go to `{path}{suffix}`"));
            }
            let name = format!("{path}{suffix}");
            let standing = existing.standing(&name);
            let given = self.given_type(path, standing)?;
            let (field_type, reading) = match standing {
                Standing::Foreign => (None, Reading::AsWritten),
                _ => self.reading(path, profile, given, &habits)?,
            };
            schema.notes.extend(note(path, profile, reading, given.is_some()));
            if let Some(field_type) = field_type
                && (standing == Standing::New || (standing == Standing::Governed && given.is_some()))
            {
                schema.add_field(&name, field_type, existing);
            }
            schema.columns.insert(path.clone(), Column { reading, suffix });
        }
        Ok(schema)
    }

    /// The type that the index or the user has fixed.
    fn given_type(&self, path: &str, standing: Standing) -> Result<Option<FieldType>> {
        let chosen = self.options.types.iter().rfind(|(name, _)| name == path).map(|&(_, field_type)| field_type);
        match standing {
            Standing::Mapped(mapped) if chosen.is_none_or(|chosen| chosen == mapped) => Ok(Some(mapped)),
            Standing::Mapped(_) | Standing::Foreign if chosen.is_some() => Err(Error::FieldAlreadyMapped(path.into())),
            _ => Ok(chosen),
        }
    }

    fn reading(
        &self,
        path: &str,
        profile: &Profile,
        given: Option<FieldType>,
        habits: &Habits,
    ) -> Result<(Option<FieldType>, Reading)> {
        let decimal = self.decimal(profile, habits);
        let field_type = given.or_else(|| profile.field_type(*decimal.as_ref().unwrap_or(&Decimal::Point)));
        let field = || path.to_owned();
        let decimal =
            decimal.map_err(|Example { place, value }| Error::AmbiguousNumber { place, field: field(), value });
        let reading = match field_type {
            Some(FieldType::Long) => Reading::Whole(decimal?),
            Some(FieldType::Double) => Reading::Number(decimal?),
            Some(FieldType::Boolean) => Reading::Boolean,
            Some(FieldType::Date) if let Some(count) = profile.count_of_time() => Reading::Count(count, decimal?),
            Some(FieldType::Date) => Reading::Date(match self.options.date_order {
                Some(order) => order,
                None => choose(&profile.dates, DateOrder::ALL, habits.date_order)
                    .map_err(|Example { place, value }| Error::AmbiguousDate { place, field: field(), value })?,
            }),
            Some(FieldType::Keyword | FieldType::Text) | None => Reading::Words { na_is_code: profile.na_is_code() },
        };
        Ok((field_type, reading))
    }

    fn decimal(&self, profile: &Profile, habits: &Habits) -> Result<Decimal, Example> {
        if let Some(decimal) = self.options.decimal {
            return Ok(decimal);
        }
        // `1.234` is how programs write a fraction. Only a sign of the other convention puts that in doubt.
        let is_plain = profile.numbers.doubt.as_ref().is_some_and(|doubt| !doubt.value.contains(','));
        let habit = match habits.decimal {
            None if is_plain && !self.semicolon_separated => Some(Decimal::Point),
            Some(Decimal::Comma) if is_plain && !self.semicolon_separated => None,
            habit => habit,
        };
        choose(&profile.numbers, Decimal::ALL, habit)
    }

    fn habits(&self) -> Habits {
        let of_type = |wanted: &'static [FieldType]| {
            let profiles = self.profiles.iter().map(|(_, profile)| profile);
            profiles.filter(|profile| profile.field_type(Decimal::Point).is_some_and(|found| wanted.contains(&found)))
        };
        let numbers = of_type(&[FieldType::Long, FieldType::Double]).map(|profile| &profile.numbers);
        let dates = of_type(&[FieldType::Date]).map(|profile| &profile.dates);
        Habits { decimal: agreed(numbers, Decimal::ALL), date_order: agreed(dates, DateOrder::ALL) }
    }
}

impl Schema {
    fn add_field(&mut self, path: &str, field_type: FieldType, existing: &Existing) {
        let mut definition: &mut Value = &mut self.mapping;
        for prefix in ancestors(path).chain([path]) {
            definition = &mut definition["properties"][prefix.rsplit('.').next().unwrap_or(prefix)];
            if existing.is_nested(prefix) {
                definition["type"] = "nested".into();
            }
        }
        definition["type"] = field_type.name().into();
        self.new_fields += 1;
        if field_type == FieldType::Text {
            definition["fields"] = json!({"keyword": {"type": "keyword", "ignore_above": MAX_KEYWORD_CHARS}});
            self.new_fields += 1;
        }
    }
}

/// The only way that fits, any of several that agree, or else the file's habit.
fn choose<T: Copy + PartialEq, const N: usize>(
    readings: &Readings<N>,
    ways: [T; N],
    habit: Option<T>,
) -> Result<T, Example> {
    let candidates: Vec<T> = readings.candidates().map(|way| ways[way]).collect();
    match &readings.doubt {
        Some(doubt) if candidates.len() != 1 => {
            habit.filter(|way| candidates.contains(way)).ok_or_else(|| doubt.clone())
        }
        _ => Ok(candidates.first().copied().unwrap_or(ways[0])),
    }
}

fn agreed<'a, T: Copy, const N: usize>(fields: impl Iterator<Item = &'a Readings<N>>, ways: [T; N]) -> Option<T> {
    let mut settled = fields.filter(|field| field.candidates().count() == 1).flat_map(Readings::candidates);
    let first = settled.next()?;
    settled.all(|other| other == first).then_some(ways[first])
}

fn note(path: &str, profile: &Profile, reading: Reading, type_was_given: bool) -> Option<String> {
    match reading {
        Reading::Words { na_is_code: true } => {
            Some(format!("`{path}` holds two-letter codes, so `NA` is kept as one; --null NA makes it a missing value"))
        }
        Reading::Words { .. } if type_was_given => None,
        Reading::Words { .. } if profile.may_be_months() => {
            Some(format!("`{path}` is text; if it holds months, --type '{path}=date' reads them as their first days"))
        }
        Reading::Words { .. } => {
            let (likely, cause) = match profile.near_miss() {
                Some((likely, Example { place, value })) => (likely, format!("{place} holds `{value}`")),
                None => (profile.quoted_number_type()?, "its numbers are written as strings".to_owned()),
            };
            Some(format!("`{path}` is text because {cause}; --type '{path}={}' overrules that", likely.name()))
        }
        Reading::Whole(_) | Reading::Number(_) if !type_was_given && profile.may_be_dates() && names_a_time(path) => {
            Some(format!("`{path}` holds numbers; if they are dates, --type '{path}=date' reads them as such"))
        }
        _ => (profile.infinities > 0)
            .then(|| format!("`{path}` cannot store infinity; values left out: {}", profile.infinities)),
    }
}

fn names_a_time(path: &str) -> bool {
    let name = path.to_lowercase();
    ["date", "datum", "day", "time"].iter().any(|word| name.contains(word)) || name == "ts" || name.ends_with("_at")
}
