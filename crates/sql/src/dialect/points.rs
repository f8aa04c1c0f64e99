//! Walks a grid along each series, and says where the value of each point comes from.

use std::ops::Range;

use datafusion::arrow::buffer::ScalarBuffer;

use super::grid::Grid;
use super::options::{Edges, Method};
use super::regular::Recipe;
use crate::error::Fallible;

pub struct Point {
    pub time: i64,
    /// The row of the series that its values are taken from.
    pub row: usize,
    /// Whether that row has this very time.
    pub is_exact: bool,
    /// If it lies on the line to the next row: the time since its own row, and that between the two.
    pub toward: Option<(f64, f64)>,
    pub constant: Option<f64>,
}

pub struct Points {
    recipe: Recipe,
    times: ScalarBuffer<i64>,
    /// The method and the rows of each series that is still to come. None is empty.
    series: std::vec::IntoIter<(Option<Method>, Range<usize>)>,
    walk: Option<Walk>,
}

struct Walk {
    method: Option<Method>,
    rows: Range<usize>,
    grid: Grid,
    index: i64,
    /// The last time that may have a point.
    until: i64,
}

impl Points {
    pub fn new(recipe: Recipe, times: ScalarBuffer<i64>, series: Vec<(Option<Method>, Range<usize>)>) -> Self {
        Self { recipe, times, series: series.into_iter(), walk: None }
    }

    fn start(&self, method: Option<Method>, rows: Range<usize>) -> Fallible<Walk> {
        let Recipe { options, anchor, range, .. } = &self.recipe;
        let (first, last) = (self.times[rows.start], self.times[rows.end - 1]);
        let (start, until) = (range.start.unwrap_or(first), range.end.map_or(last, |end| end.saturating_sub(1)));
        let (start, until) = if options.edges.is_some() { (start, until) } else { (start.max(first), until.min(last)) };
        let grid = anchor.grid(&options.spacing, first)?;
        Ok(Walk { method, rows, index: grid.index_of(start.saturating_sub(1))? + 1, grid, until })
    }

    fn advance(&mut self) -> Fallible<Option<Point>> {
        loop {
            if let Some(walk) = &mut self.walk
                && let Some(point) = walk.advance(&self.times, self.recipe.options.edges)?
            {
                return Ok(Some(point));
            }
            let Some((method, rows)) = self.series.next() else { return Ok(None) };
            self.walk = Some(self.start(method, rows)?);
        }
    }
}

impl Iterator for Points {
    type Item = Fallible<Point>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

impl Walk {
    fn advance(&mut self, times: &[i64], edges: Option<Edges>) -> Fallible<Option<Point>> {
        loop {
            let time = self.grid.point(self.index)?;
            if time > self.until {
                return Ok(None);
            }
            self.index += 1;
            let after = self.rows.start + times[self.rows.clone()].partition_point(|&own| own <= time);
            let at = |row: usize| Point { time, row, is_exact: times[row] == time, toward: None, constant: None };
            let before = at(after.max(self.rows.start + 1) - 1);
            let is_edge = after == self.rows.start || after == self.rows.end;
            return Ok(Some(match (self.method, edges) {
                _ if before.is_exact => before,
                (_, Some(Edges::Value(value))) if is_edge => Point { constant: Some(value), ..before },
                _ if is_edge => before,
                (Some(Method::Previous), _) => before,
                (Some(Method::Next), _) => at(after),
                (Some(Method::Value(value)), _) => Point { constant: Some(value), ..before },
                (Some(Method::Linear | Method::Auto), _) => {
                    let from = times[before.row];
                    Point { toward: Some((time.abs_diff(from) as f64, times[after].abs_diff(from) as f64)), ..before }
                }
                (None, _) => {
                    self.index = self.index.max(self.grid.index_of(times[after])?);
                    continue;
                }
            }));
        }
    }
}
