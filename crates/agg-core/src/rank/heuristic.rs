//! How much more a term stands out in some documents than in their background.

use serde_json::Value;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub struct Heuristic {
    formula: Formula,
    includes_negatives: bool,
    background_is_superset: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Formula {
    Jlh,
    Percentage,
    ChiSquare,
    MutualInformation,
    GoogleDistance,
}

/// How many documents of a set have a term.
#[derive(Debug, Clone, Copy)]
pub struct Frequency {
    pub docs: u64,
    pub of: u64,
}

/// Documents by whether they have the term (rows) and are in the foreground (columns), each "no" first.
struct Contingency([[f64; 2]; 2]);

const FORMULAS: [(&str, Formula); 5] = [
    ("jlh", Formula::Jlh),
    ("percentage", Formula::Percentage),
    ("chi_square", Formula::ChiSquare),
    ("mutual_information", Formula::MutualInformation),
    ("gnd", Formula::GoogleDistance),
];

impl Heuristic {
    /// Consumes the key that names a heuristic, if there is one.
    pub fn parse(options: &mut Object) -> Result<Self> {
        let mut chosen = None;
        for (name, formula) in FORMULAS {
            let Some(json) = options.optional::<&Value>(name)? else { continue };
            let (mut settings, mut heuristic) = (Object::new(name, json)?, Self::new(formula));
            if matches!(formula, Formula::ChiSquare | Formula::MutualInformation) {
                heuristic.includes_negatives = settings.or("include_negatives", false)?;
            }
            if !matches!(formula, Formula::Jlh | Formula::Percentage) {
                heuristic.background_is_superset = settings.or("background_is_superset", true)?;
            }
            settings.finish()?;
            if let Some((other, _)) = chosen.replace((name, heuristic)) {
                return Err(Error::parsing(format!("give either [{other}] or [{name}], not both")));
            }
        }
        Ok(chosen.map_or(Self::new(Formula::Jlh), |(_, heuristic)| heuristic))
    }

    /// Only terms that score above zero are significant.
    pub fn score(self, foreground: Frequency, background: Frequency) -> Result<f64> {
        let table = || Contingency::new(foreground, background, self.background_is_superset);
        let wanted = |table: &Contingency| self.includes_negatives || !table.is_rarer_in_foreground();
        Ok(match self.formula {
            Formula::Jlh => {
                let (inside, outside) = (foreground.share(), Frequency { docs: background.docs.max(1), ..background });
                (inside - outside.share()).max(0.0) * (inside / outside.share())
            }
            Formula::Percentage if background.docs == 0 => 0.0,
            Formula::Percentage => foreground.docs as f64 / background.docs as f64,
            Formula::ChiSquare => Some(table()?).filter(wanted).map_or(0.0, |table| table.chi_square()),
            Formula::MutualInformation => Some(table()?).filter(wanted).map_or(0.0, |table| table.mutual_information()),
            Formula::GoogleDistance => table()?.google_closeness(),
        })
    }

    fn new(formula: Formula) -> Self {
        Self { formula, includes_negatives: false, background_is_superset: true }
    }
}

impl Frequency {
    fn share(self) -> f64 {
        self.docs as f64 / self.of as f64
    }

    /// The documents without the term, and those with it.
    fn split(self) -> [f64; 2] {
        [self.of.saturating_sub(self.docs) as f64, self.docs as f64]
    }
}

impl Contingency {
    fn new(foreground: Frequency, background: Frequency, is_superset: bool) -> Result<Self> {
        let (inside, all) = (foreground.split(), background.split());
        let rows = [0, 1].map(|row| [all[row] - if is_superset { inside[row] } else { 0.0 }, inside[row]]);
        if rows.iter().any(|row| row[0] < 0.0) {
            return Err(Error::illegal_argument(
                "the [background_filter] leaves out some of the aggregated documents; \
                 widen it, or set [background_is_superset] to false",
            ));
        }
        Ok(Self(rows))
    }

    fn row(&self, row: usize) -> f64 {
        self.0[row][0] + self.0[row][1]
    }

    fn column(&self, column: usize) -> f64 {
        self.0[0][column] + self.0[1][column]
    }

    fn total(&self) -> f64 {
        self.row(0) + self.row(1)
    }

    fn is_rarer_in_foreground(&self) -> bool {
        self.0[1][1] / self.column(1) < self.0[1][0] / self.column(0)
    }

    fn chi_square(&self) -> f64 {
        let determinant = self.0[1][1] * self.0[0][0] - self.0[0][1] * self.0[1][0];
        self.total() * determinant.powi(2) / (self.column(1) * self.row(1) * self.row(0) * self.column(0))
    }

    fn mutual_information(&self) -> f64 {
        let cell = |(row, column): (usize, usize)| match self.0[row][column] {
            0.0 => 0.0,
            docs => docs / self.total() * (self.total() * docs / (self.row(row) * self.column(column))).log2(),
        };
        [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().map(cell).sum()
    }

    /// Falls from one as the normalised Google distance between the term and the foreground grows.
    fn google_closeness(&self) -> f64 {
        let (with_term, inside, both) = (self.row(1), self.column(1), self.0[1][1]);
        if with_term == both && inside == both {
            return 1.0;
        }
        let distance = (with_term.max(inside).ln() - both.ln()) / (self.total().ln() - with_term.min(inside).ln());
        (-distance).exp()
    }
}
