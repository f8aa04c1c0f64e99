//! Two runs side by side.

use super::table::{self, Table, number};
use super::{Figures, Line, Report, page};
use crate::{Error, Result};

pub fn comparison_text(a: &Report, b: &Report) -> Result<String> {
    Ok(table::text(&title(a, b), &warnings(a, b), &[compare(a, b)?]))
}

pub fn comparison_page(a: &Report, b: &Report) -> Result<String> {
    page::render(&title(a, b), &warnings(a, b), &[compare(a, b)?], &[("A", a), ("B", b)])
}

fn title(a: &Report, b: &Report) -> Vec<String> {
    let describe = |label: &str, report: &Report| format!("{label}: {}", report.title().join(". "));
    vec!["From A to B; a factor above 1 means that B is better".to_owned(), describe("A", a), describe("B", b)]
}

fn warnings(a: &Report, b: &Report) -> Vec<String> {
    let mut renamed = b.workload.clone();
    renamed.index.name.clone_from(&a.workload.index.name);
    let mut warnings = Vec::from_iter((a.workload != renamed).then(|| "The workloads differ".to_owned()));
    for (label, report, others) in [("A", a, b.lines()), ("B", b, a.lines())] {
        let has_twin = |line: &Line| others.iter().any(|other| other.phase == line.phase && other.name == line.name);
        let unpaired = report.lines().into_iter().filter(|line| !has_twin(line));
        warnings.extend(unpaired.map(|line| format!("Only {label} has {} in the phase {}", line.name, line.phase)));
        warnings.extend(report.warnings().iter().map(|warning| format!("{label}: {warning}")));
    }
    warnings
}

fn compare(a: &Report, b: &Report) -> Result<Table> {
    let theirs = b.lines();
    let row = |ours: Line| {
        let twin = theirs.iter().find(|line| line.phase == ours.phase && line.name == ours.name)?;
        let (a, b) = (ours.figures, twin.figures);
        let mut row = vec![ours.phase.to_owned(), ours.name];
        row.extend([
            change(a.throughput, b.throughput, b.throughput / a.throughput),
            format!("{} → {}", a.errors, b.errors),
        ]);
        let millis = |figures: Figures| figures.latency_ms.map(|ms| [ms.p50, ms.p99, ms.p99_9]);
        let changes = millis(a).zip(millis(b)).map(|(a, b)| [0, 1, 2].map(|at| change(a[at], b[at], a[at] / b[at])));
        row.extend(changes.unwrap_or_default());
        Some(row)
    };
    let rows: Vec<_> = a.lines().into_iter().filter_map(row).collect();
    if rows.is_empty() {
        return Err(Error::NothingInCommon);
    }
    Ok(Table { header: &["Phase", "Load", "Per second", "Errors", "p50 ms", "p99 ms", "p99.9 ms"], labels: 2, rows })
}

fn change(from: f64, to: f64, factor: f64) -> String {
    let factor = if factor.is_finite() { format!(" ({factor:.2}x)") } else { String::new() };
    format!("{} → {}{factor}", number(from), number(to))
}
