//! Writes.

mod arrival;

pub(crate) use arrival::Arrivals;
