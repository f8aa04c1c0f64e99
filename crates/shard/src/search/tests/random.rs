//! Random documents, and random queries together with a naive test of each.

use rand::prelude::*;
use serde_json::{Value, json};

const WORDS: [&str; 5] = ["a", "b", "c", "d", "rare"];
const NUMBERS: [(&str, i64); 7] =
    [("at", 5_000), ("small", 12), ("medium", 40_000), ("large", 1 << 40), ("many", 300), ("real", 50), ("reals", 50)];
const KEYWORDS: [(&str, i64); 3] = [("kind", 4), ("user", 900), ("tags", 40)];

pub type Test = Box<dyn Fn(&Value) -> bool>;

pub struct Random(pub StdRng);

pub fn mapping() -> Value {
    let of = |field_type: &str| json!({"type": field_type});
    let inner = json!({"type": "nested", "properties": {"n": of("long")}});
    json!({"properties": {
        "at": {"type": "date", "format": "epoch_millis"},
        "small": of("byte"), "medium": of("integer"), "large": of("long"), "many": of("short"),
        "real": of("double"), "reals": of("float"),
        "kind": of("keyword"), "user": of("keyword"), "tags": of("keyword"), "text": of("text"),
        "parts": {"type": "nested", "properties": {"n": of("long"), "inner": inner}},
    }})
}

impl Random {
    /// In a `regular` document the fields that can be dense are, and nothing is nested.
    pub fn document(&mut self, regular: bool) -> Value {
        let mut document = json!({"text": self.words(0..7).join(" ")});
        for (field, limit) in NUMBERS.into_iter().chain(KEYWORDS) {
            let count = match field {
                "many" | "reals" | "tags" => self.0.random_range(0..4),
                _ if regular => 1,
                "at" if self.0.random_ratio(1, 3_000) => 2,
                _ => usize::from(self.0.random_ratio(4, 5)),
            };
            document[field] = (0..count).map(|_| self.value(field, limit)).collect();
        }
        if !regular {
            let part = |random: &mut Self| json!({"n": random.below(6), "inner": random.some(|random| json!({"n": random.below(6)}))});
            document["parts"] = self.some(part);
        }
        document
    }

    pub fn query(&mut self, depth: u32) -> (Value, Test) {
        if depth > 0 && self.0.random_ratio(2, 3) {
            return self.boolean(depth - 1);
        }
        let (field, limit) = *NUMBERS.iter().chain(&KEYWORDS).choose(&mut self.0).unwrap();
        let any = |test: Test| -> Test { Box::new(move |document| items(&document[field]).any(&test)) };
        match self.below(10) {
            0..=3 => {
                let (field, limit) = if self.0.random_ratio(1, 3) { NUMBERS[0] } else { (field, limit) };
                let (low, high) = (self.value(field, limit / 2), self.value(field, limit * 2));
                let (above, below) = (["gt", "gte"][self.below(2) as usize], ["lt", "lte"][self.below(2) as usize]);
                let query = json!({"range": {field: {above: low, below: high}}});
                let less = |a: &Value, b: &Value, or_equal| {
                    (a.as_f64(), a.as_str()) < (b.as_f64(), b.as_str()) || or_equal && a == b
                };
                let inside =
                    move |value: &Value| less(&low, value, above == "gte") && less(value, &high, below == "lte");
                (query, Box::new(move |document| items(&document[field]).any(&inside)))
            }
            4 => {
                let value = self.value(field, limit);
                (json!({"term": {field: value}}), any(Box::new(move |other| *other == value)))
            }
            5 => {
                let values: Vec<Value> =
                    (0..[2, 5, 40][self.below(3) as usize]).map(|_| self.value(field, limit)).collect();
                (json!({"terms": {field: values}}), any(Box::new(move |value| values.contains(value))))
            }
            6 => (json!({"exists": {"field": field}}), any(Box::new(|_| true))),
            7 => self.pattern(),
            8 => self.text(),
            _ => {
                let (outer, inner) = (self.below(6), self.below(6));
                let deep = json!({"nested": {"path": "parts.inner", "query": {"term": {"parts.inner.n": inner}}}});
                let both = json!({"bool": {"must": deep, "must_not": {"term": {"parts.n": outer}}}});
                let fits =
                    move |part: &Value| part["n"] != outer && items(&part["inner"]).any(|object| object["n"] == inner);
                (
                    json!({"nested": {"path": "parts", "query": both}}),
                    Box::new(move |document| items(&document["parts"]).any(fits)),
                )
            }
        }
    }

    fn boolean(&mut self, depth: u32) -> (Value, Test) {
        let mut query = json!({});
        let [must, filter, should, must_not] =
            [("must", 2), ("filter", 3), ("should", 4), ("must_not", 2)].map(|(occur, limit)| {
                let (queries, tests): (Vec<_>, Vec<_>) = (0..self.below(limit)).map(|_| self.query(depth)).unzip();
                query[occur] = queries.into();
                tests
            });
        let mut minimum = usize::from(must.is_empty() && filter.is_empty() && !should.is_empty());
        if !should.is_empty() && self.0.random_ratio(1, 2) {
            minimum = self.0.random_range(1..3);
            query["minimum_should_match"] = minimum.into();
        }
        let test = move |document: &Value| {
            must.iter().chain(&filter).all(|test| test(document))
                && should.iter().filter(|test| test(document)).count() >= minimum
                && !must_not.iter().any(|test| test(document))
        };
        (json!({"bool": query}), Box::new(test))
    }

    fn pattern(&mut self) -> (Value, Test) {
        let (field, digit) = (KEYWORDS.choose(&mut self.0).unwrap().0, self.below(10));
        let is_prefix = self.0.random();
        let fits = move |term: &str| {
            if is_prefix { term.starts_with(&format!("k{digit}")) } else { term.ends_with(&digit.to_string()) }
        };
        let query = match is_prefix {
            true => json!({"prefix": {field: format!("k{digit}")}}),
            false => json!({"wildcard": {field: format!("*{digit}")}}),
        };
        (query, Box::new(move |document| items(&document[field]).filter_map(Value::as_str).any(fits)))
    }

    fn text(&mut self) -> (Value, Test) {
        let (words, slop, kind) = (self.words(1..4), self.below(4), self.below(3));
        let query = match kind {
            0 => json!({"match": {"text": words.join(" ")}}),
            1 => json!({"match": {"text": {"query": words.join(" "), "operator": "and"}}}),
            _ => json!({"match_phrase": {"text": {"query": words.join(" "), "slop": slop}}}),
        };
        let test = move |document: &Value| {
            let text: Vec<&str> = document["text"].as_str().unwrap().split(' ').collect();
            match kind {
                0 => words.iter().any(|word| text.contains(word)),
                1 => words.iter().all(|word| text.contains(word)),
                _ => has_phrase(&text, &words, slop, &[]),
            }
        };
        (query, Box::new(test))
    }

    fn value(&mut self, field: &str, limit: i64) -> Value {
        // Low values are common and high ones rare.
        let ceiling = self.below(limit) + 1;
        let number = self.below(ceiling);
        match field {
            "kind" | "user" | "tags" => format!("k{number}").into(),
            "real" | "reals" => (number as f64 / 4.0 - 3.0).into(),
            "at" => number.into(),
            _ => (number - 3).into(),
        }
    }

    fn words(&mut self, count: std::ops::Range<usize>) -> Vec<&'static str> {
        (0..self.0.random_range(count))
            .map(|_| WORDS[if self.0.random_ratio(1, 60) { 4 } else { self.below(4) as usize }])
            .collect()
    }

    fn some(&mut self, item: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.below(3)).map(|_| item(self)).collect()
    }

    pub fn below(&mut self, limit: i64) -> i64 {
        self.0.random_range(0..limit)
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Tries every way to give the remaining words positions of their own.
fn has_phrase(text: &[&str], words: &[&str], slop: i64, chosen: &[usize]) -> bool {
    let Some(word) = words.get(chosen.len()) else {
        let starts = || chosen.iter().zip(0..).map(|(&position, place)| position as i64 - place);
        return starts().max().unwrap() - starts().min().unwrap() <= slop;
    };
    let mut positions = (0..text.len()).filter(|position| text[*position] == *word && !chosen.contains(position));
    positions.any(|position| has_phrase(text, words, slop, &[chosen, &[position]].concat()))
}
