//! Tables for the terminal, which are also Markdown.

use indicatif::HumanCount;

pub struct Table {
    pub header: &'static [&'static str],
    /// How many of the first columns hold names. The others are aligned to the right.
    pub labels: usize,
    pub rows: Vec<Vec<String>>,
}

pub fn text(title: &[String], warnings: &[String], tables: &[Table]) -> String {
    let blocks = [title.join("\n")].into_iter().chain(tables.iter().map(Table::text)).chain([warnings.join("\n")]);
    blocks.filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// At least three digits.
pub fn number(value: f64) -> String {
    match value {
        100.0.. => HumanCount(value.round() as u64).to_string(),
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        0.0 => "0".to_owned(),
        _ => format!("{value:.3}"),
    }
}

impl Table {
    fn text(&self) -> String {
        let header: Vec<String> = self.header.iter().map(|&name| name.to_owned()).collect();
        let width = |column: usize| {
            let cells = self.rows.iter().chain([&header]).filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).fold(2, usize::max)
        };
        let widths: Vec<usize> = (0..header.len()).map(width).collect();
        let dashes =
            |(column, width): (usize, &usize)| "-".repeat(width - 1) + if column < self.labels { "-" } else { ":" };
        let rule: Vec<String> = widths.iter().enumerate().map(dashes).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                if column < self.labels { format!("| {cell:<width$} ") } else { format!("| {cell:>width$} ") }
            });
            cells.collect::<String>() + "|"
        };
        [&header, &rule].into_iter().chain(&self.rows).map(line).collect::<Vec<_>>().join("\n")
    }
}
