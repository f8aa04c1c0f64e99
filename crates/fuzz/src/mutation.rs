//! Changes that keep an input well formed, since most changes of single bytes die in the first step of a parser.

use std::collections::HashMap;

use itertools::Itertools;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::Value;

/// Numbers at the edges of the types that may hold them.
const NUMBERS: &str = "0 1 -1 2 63 64 65 1000 65536 2147483647 -2147483648 4294967295 4294967296 9007199254740993 \
    253402300800000 4611686018427387904 9223372036854775807 -9223372036854775807 -9223372036854775808 \
    18446744073709551615 -0.0 0.5 1e-9 5e-324 1e18 1e39 1.7e308 -1.7e308";
const WORDS: [&str; 9] = ["", "NaN", "Infinity", "-Infinity", "é", "İ", "😀", "\0", "*"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    Text,
    /// One value, or one on each line.
    Json,
    /// Bytes, after a first line that must stay as it is.
    Tail,
    Binary,
}

/// Recombines the words and the members of the seeds.
pub struct Mutator {
    syntax: Syntax,
    numbers: Vec<&'static str>,
    words: Vec<String>,
    /// By the key of the object that holds them.
    members: HashMap<String, Vec<(String, Value)>>,
    /// By their own key.
    values: HashMap<String, Vec<Value>>,
    /// What stands where a name of the user's may: the keys of these objects say nothing.
    anywhere: Vec<(String, Value)>,
}

impl Mutator {
    pub fn new(syntax: Syntax, seeds: &[Vec<u8>]) -> Self {
        let texts = seeds.iter().filter_map(|seed| str::from_utf8(seed).ok()).collect_vec();
        let words = texts.iter().flat_map(|text| tokens(text)).unique().map(str::to_owned).collect();
        let (numbers, members, values) = (NUMBERS.split_whitespace().collect(), HashMap::new(), HashMap::new());
        let mut mutator = Self { syntax, numbers, words, members, values, anywhere: Vec::new() };
        for json in texts.iter().flat_map(|text| text.lines()).filter_map(|line| serde_json::from_str(line).ok()) {
            mutator.learn("", &json);
        }
        mutator
    }

    /// How many bytes at the start of `input` no change may touch.
    pub fn fixed_len(&self, input: &[u8]) -> usize {
        input.iter().position(|byte| *byte == b'\n').filter(|_| self.syntax == Syntax::Tail).map_or(0, |end| end + 1)
    }

    /// `None` leaves the change to a mutator of bytes.
    pub fn mutate(&self, input: &[u8], rng: &mut StdRng) -> Option<Vec<u8>> {
        match self.syntax {
            Syntax::Text if rng.random_bool(0.6) => Some(self.mutate_text(str::from_utf8(input).ok()?, rng)?.into()),
            Syntax::Json if rng.random_bool(0.85) => {
                let mut lines = str::from_utf8(input).ok()?.split('\n').map(str::to_owned).collect_vec();
                let place = rng.random_range(..lines.len());
                let mut json: Value = serde_json::from_str(&lines[place]).ok()?;
                let mut chosen = rng.random_range(..size(&json));
                self.mutate_nth("", &mut json, &mut chosen, rng);
                lines[place] = json.to_string();
                Some(lines.join("\n").into())
            }
            Syntax::Tail | Syntax::Binary if rng.random_bool(0.3) => {
                // Postcard's integers vary in length, so a large one must take the place of a small one.
                let tail = self.fixed_len(input)..input.len();
                let place = (!tail.is_empty()).then(|| rng.random_range(tail))?;
                let number = (u128::MAX >> [0, 64, 65, 96, 112, 121].choose(rng)?) - rng.random_range(0..2);
                Some([&input[..place], &postcard::to_stdvec(&number).ok()?, &input[place + 1..]].concat())
            }
            _ => None,
        }
    }

    fn learn(&mut self, parent: &str, json: &Value) {
        for (key, value) in json.as_object().into_iter().flatten() {
            self.members.entry(parent.to_owned()).or_default().push((key.clone(), value.clone()));
            self.values.entry(key.clone()).or_default().push(value.clone());
            self.anywhere.push((key.clone(), value.clone()));
            self.learn(key, value);
        }
        json.as_array().into_iter().flatten().for_each(|item| self.learn(parent, item));
    }

    fn mutate_text(&self, text: &str, rng: &mut StdRng) -> Option<String> {
        let mut tokens = tokens(text).collect_vec();
        tokens.push("");
        let place = rng.random_range(..tokens.len());
        let is_number = tokens[place].starts_with(|first: char| first.is_ascii_digit());
        let new = match rng.random_range(0..8) {
            0 => WORDS.choose(rng)?,
            1 => self.numbers.choose(rng)?,
            _ if is_number => self.numbers.choose(rng)?,
            _ => self.words.choose(rng)?.as_str(),
        };
        tokens.splice(place..place + usize::from(rng.random_bool(0.8)), [new]);
        Some(tokens.concat())
    }

    /// Changes the value that comes after `skipped` others, and says whether it lay in `json`.
    fn mutate_nth(&self, key: &str, json: &mut Value, skipped: &mut usize, rng: &mut StdRng) -> bool {
        let Some(fewer) = skipped.checked_sub(1) else {
            self.mutate_value(key, json, rng);
            return true;
        };
        *skipped = fewer;
        match json {
            Value::Object(members) => members.iter_mut().any(|(key, value)| self.mutate_nth(key, value, skipped, rng)),
            Value::Array(items) => items.iter_mut().any(|item| self.mutate_nth(key, item, skipped, rng)),
            _ => false,
        }
    }

    fn mutate_value(&self, key: &str, json: &mut Value, rng: &mut StdRng) -> Option<()> {
        match (rng.random_range(0..10), &mut *json) {
            (0, _) => *json = self.anywhere.choose(rng)?.1.clone(),
            (1..=3, _) => *json = self.values.get(key)?.choose(rng)?.clone(),
            (4, Value::Object(members)) => members.retain(|_, _| rng.random_bool(0.6)),
            (5, Value::Object(members)) => {
                _ = members.insert("aggs".into(), self.values.get("aggs")?.choose(rng)?.clone())
            }
            (_, Value::Object(members)) => {
                let (name, value) = self.members.get(key).unwrap_or(&self.anywhere).choose(rng)?.clone();
                members.insert(name, value);
            }
            (4..=6, Value::Array(items)) => items.push(items.choose(rng)?.clone()),
            (_, Value::Array(items)) => items.retain(|_| rng.random_bool(0.6)),
            (4..=8, Value::String(text)) => *text = self.mutate_text(text, rng)?,
            (_, Value::Bool(flag)) => *flag = !*flag,
            (4, _) => *json = (*WORDS.choose(rng)?).into(),
            _ => *json = serde_json::from_str(self.numbers.choose(rng)?).ok()?,
        }
        Some(())
    }
}

/// Runs of letters, runs of digits, and single signs.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let class = |letter: char| (letter.is_alphabetic() || letter == '_', letter.is_ascii_digit());
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let end = match class(first) {
            (false, false) => first.len_utf8(),
            own => text.find(|letter| class(letter) != own).unwrap_or(text.len()),
        };
        let token;
        (token, text) = text.split_at(end);
        Some(token)
    })
}

fn size(json: &Value) -> usize {
    1 + match json {
        Value::Object(members) => members.values().map(size).sum(),
        Value::Array(items) => items.iter().map(size).sum(),
        _ => 0,
    }
}
