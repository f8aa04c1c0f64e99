//! Every kind of aggregation, by the name that requests use.

use shardfold_model::Result;

use super::{Aggregation, Definition, Parser};
use crate::{bucket, metric};

pub type Parse = fn(&Definition, &mut Parser) -> Result<Box<dyn Aggregation>>;

pub const KINDS: &[(&str, Parse)] = &[
    ("avg", metric::stats::parse),
    ("cardinality", metric::cardinality::parse),
    ("children", bucket::join::parse),
    ("composite", bucket::composite::parse),
    ("date_histogram", bucket::date_histogram::parse),
    ("date_range", bucket::range::parse),
    ("extended_stats", metric::extended_stats::parse),
    ("filter", bucket::filter::parse),
    ("filters", bucket::filters::parse),
    ("global", bucket::global::parse),
    ("histogram", bucket::histogram::parse),
    ("max", metric::stats::parse),
    ("min", metric::stats::parse),
    ("missing", bucket::missing::parse),
    ("multi_terms", bucket::multi_terms::parse),
    ("nested", bucket::nested::parse),
    ("parent", bucket::join::parse),
    ("percentiles", metric::percentiles::parse),
    ("range", bucket::range::parse),
    ("rare_terms", bucket::rare_terms::parse),
    ("reverse_nested", bucket::nested::parse),
    ("scripted_metric", metric::scripted_metric::parse),
    ("significant_terms", bucket::significant_terms::parse),
    ("stats", metric::stats::parse),
    ("sum", metric::stats::parse),
    ("terms", bucket::terms::parse),
    ("top_hits", metric::top_hits::parse),
    ("value_count", metric::value_count::parse),
];
