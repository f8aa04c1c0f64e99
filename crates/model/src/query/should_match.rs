//! The `minimum_should_match` option.

use serde_json::Value;

use crate::json::FromJson;

/// Rules such as `2`, `-25%` or `3<90%`: each an amount that applies above some number of clauses.
#[derive(Debug, Clone, PartialEq)]
pub struct ShouldMatch(Vec<(i32, Amount)>);

/// A negative amount says how many clauses may fail.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Amount {
    Clauses(i32),
    Percent(i32),
}

impl ShouldMatch {
    /// How many of `optional` clauses must match, which may be more than there are.
    pub fn required(&self, optional: usize) -> usize {
        let optional = optional as i64;
        let rule = self.0.iter().take_while(|(above, _)| optional > i64::from(*above)).last();
        let (amount, is_negative) = match rule {
            None => (optional, false),
            Some(&(_, Amount::Clauses(count))) => (count.into(), count < 0),
            Some(&(_, Amount::Percent(percent))) => (optional * i64::from(percent) / 100, percent < 0),
        };
        usize::try_from(if is_negative { optional + amount } else { amount }).unwrap_or(0)
    }
}

impl FromJson<'_> for ShouldMatch {
    fn expected() -> String {
        "a count (2, -1), a percentage (75%) or conditions (3<90%)".to_owned()
    }

    fn from_json(value: &Value) -> Option<Self> {
        let text = String::from_json(value)?.split('<').map(str::trim).collect::<Vec<_>>().join("<");
        let rule = |rule: &str| {
            let (above, amount) = rule.split_once('<').unwrap_or(("-1", rule));
            let amount = match amount.strip_suffix('%') {
                Some(percent) => Amount::Percent(percent.parse().ok()?),
                None => Amount::Clauses(amount.parse().ok()?),
            };
            Some((above.parse().ok()?, amount))
        };
        text.split(' ').map(rule).collect::<Option<_>>().map(Self)
    }
}
