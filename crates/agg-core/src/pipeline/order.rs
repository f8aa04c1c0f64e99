//! Puts each pipeline after those that it reads, and otherwise keeps the order of the request.

use shardfold_model::{Error, ErrorKind, Result};

use super::Pipeline;

/// Takes each pipeline with the places of those that it reads.
pub(super) fn by_dependency(parsed: Vec<(Pipeline, Vec<usize>)>) -> Result<Vec<Pipeline>> {
    let (mut waiting, mut unvisited): (Vec<_>, Vec<_>) =
        parsed.into_iter().map(|(pipeline, reads)| (Some(pipeline), reads.into_iter())).unzip();
    let mut is_entered = vec![false; waiting.len()];
    let mut ordered = Vec::with_capacity(waiting.len());
    let mut stack: Vec<usize> = (0..waiting.len()).rev().collect();
    while let Some(&place) = stack.last() {
        is_entered[place] = true;
        let Some(read) = unvisited[place].next() else {
            ordered.extend(waiting[place].take());
            stack.pop();
            continue;
        };
        match &waiting[read] {
            Some(Pipeline { name, .. }) if is_entered[read] => {
                return Err(Error::new(
                    ErrorKind::Validation,
                    format!("Cyclical dependency found with pipeline aggregator [{name}]"),
                ));
            }
            Some(_) => stack.push(read),
            None => {}
        }
    }
    Ok(ordered)
}
