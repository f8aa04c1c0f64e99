//! Line plots as inline SVG. Only numbers go into the SVG; names stay in the escaped caption.

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

use crate::{Error, Result};

/// A hue for each run, in a dark and a light shade.
const COLOURS: [[RGBColor; 2]; 2] =
    [[RGBColor(29, 78, 216), RGBColor(96, 165, 250)], [RGBColor(194, 65, 12), RGBColor(245, 158, 11)]];
/// Longer series are drawn without dots.
const MAX_DOTS: usize = 60;

pub struct Series {
    pub name: String,
    pub run: usize,
    pub shade: usize,
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Seconds,
    /// 1 is the 90th percentile, 2 the 99th.
    Nines,
}

pub fn plot(caption: &str, axis: Axis, all: &[Series]) -> Result<Markup> {
    let mut svg = String::new();
    draw(&mut svg, axis, all).map_err(|error| Error::Plot(error.to_string()))?;
    Ok(html! {
        figure {
            figcaption {
                (caption)
                @for series in all.iter().filter(|series| !series.name.trim().is_empty()) {
                    @let RGBColor(red, green, blue) = COLOURS[series.run][series.shade];
                    span style=(format!("color: rgb({red}, {green}, {blue})")) { (series.name) }
                }
            }
            (PreEscaped(svg))
        }
    })
}

fn draw(svg: &mut String, axis: Axis, all: &[Series]) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let points = all.iter().flat_map(|series| &series.points);
    let (right, top) = points.fold((1.0_f64, 0.001_f64), |(right, top), &(x, y)| (right.max(x), top.max(y)));
    let (right, top) = (right.min(1e15).ceil(), top.min(1e15) * 1.08);
    let area = SVGBackend::with_string(svg, (420, 260)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_right(24)
        .x_label_area_size(24)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..right, 0.0..top)?;
    let rounded = |value: f64| (value * 1e4).round() / 1e4;
    let x_label = |x: &f64| match axis {
        Axis::Seconds => format!("{} s", rounded(*x)),
        Axis::Nines => format!("{}%", rounded(100.0 - 100.0 * 10_f64.powf(-x))),
    };
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(("sans-serif", 15))
        .x_labels(if axis == Axis::Nines { right.min(9.0) as usize + 1 } else { 7 })
        .x_label_formatter(&x_label)
        .y_labels(6)
        .y_label_formatter(&|y| rounded(*y).to_string())
        .draw()?;
    for Series { run, shade, points, .. } in all {
        let style = COLOURS[*run][*shade].filled().stroke_width(2);
        let dot_size = if points.len() > MAX_DOTS { 0 } else { 2 };
        chart.draw_series(LineSeries::new(points.iter().copied(), style).point_size(dot_size))?;
    }
    area.present()
}
