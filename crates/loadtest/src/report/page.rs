//! The HTML page of one run, or of two.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::plot::{Axis, Series, plot};
use super::table::Table;
use super::{Latency, LoadReport, Report};
use crate::Result;

const STYLE: &str = include_str!("page.css");

/// The first line of `title` is the heading. Each run comes with its label in the legends.
pub fn render(title: &[String], warnings: &[String], tables: &[Table], runs: &[(&str, &Report)]) -> Result<String> {
    let mut sections = Vec::new();
    for (phase, load) in runs.iter().take(1).flat_map(|(_, report)| report.loads()) {
        let twins = runs.iter().filter_map(|&(label, report)| {
            let (_, twin) = report.loads().find(|(other, twin)| *other == phase && twin.name == load.name)?;
            Some((label, twin))
        });
        sections.push(html! { h2 { (phase) ": " (load.name) } (plots(&load.unit, &twins.collect::<Vec<_>>())?) });
    }
    let heading = title.first().map_or("", String::as_str);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (heading) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (heading) }
                @for line in title.iter().skip(1) { p { (line) } }
                @for warning in warnings { p.warning { (warning) } }
                @for table in tables { (markup(table)) }
                @for section in sections { (section) }
            }
        }
    };
    Ok(page.into_string())
}

fn markup(table: &Table) -> Markup {
    html! {
        table {
            tr { @for (column, name) in table.header.iter().enumerate() { th.label[column < table.labels] { (name) } } }
            @for row in &table.rows {
                tr { @for (column, cell) in row.iter().enumerate() { td.label[column < table.labels] { (cell) } } }
            }
        }
    }
}

fn plots(unit: &str, loads: &[(&str, &LoadReport)]) -> Result<Markup> {
    let (mut throughputs, mut latencies, mut curves) = (Vec::new(), Vec::new(), Vec::new());
    for (run, (label, load)) in loads.iter().enumerate() {
        let series = |name: &str, shade, points| Series { name: format!("{label} {name}"), run, shade, points };
        let over_time = |pick: fn(Latency) -> f64| {
            load.timeline.iter().filter_map(|moment| Some((moment.second, pick(moment.latency_ms?)))).collect()
        };
        throughputs.push(series(
            "",
            0,
            load.timeline.iter().map(|moment| (moment.second, moment.throughput)).collect(),
        ));
        latencies.extend([series("p50", 0, over_time(|ms| ms.p50)), series("p99", 1, over_time(|ms| ms.p99))]);
        curves.push(series("", 0, load.curve.clone()));
    }
    Ok(html! {
        div.plots {
            (plot(&format!("Throughput, {unit}/s"), Axis::Seconds, &throughputs)?)
            (plot("Latency over time, ms", Axis::Seconds, &latencies)?)
            (plot("Latency by percentile, ms", Axis::Nines, &curves)?)
        }
    })
}
