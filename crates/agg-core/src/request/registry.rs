//! Every kind of aggregation, by the name that requests use.

use shardfold_model::Result;

use super::{Aggregation, Definition, Parser};
use crate::{bucket, metric};

pub type Parse = fn(&Definition, &mut Parser) -> Result<Box<dyn Aggregation>>;

pub const KINDS: &[(&str, Parse)] = &[
    ("adjacency_matrix", bucket::adjacency_matrix::parse),
    ("auto_date_histogram", bucket::auto_date_histogram::parse),
    ("avg", metric::stats::parse),
    ("cardinality", metric::cardinality::parse),
    ("children", bucket::join::parse),
    ("composite", bucket::composite::parse),
    ("date_histogram", bucket::date_histogram::parse),
    ("date_range", bucket::range::parse),
    ("extended_stats", metric::extended_stats::parse),
    ("filter", bucket::filter::parse),
    ("filters", bucket::filters::parse),
    ("geo_bounds", metric::geo_bounds::parse),
    ("geo_centroid", metric::geo_centroid::parse),
    ("geo_distance", bucket::geo_distance::parse),
    ("geohash_grid", bucket::geo_grid::parse),
    ("geotile_grid", bucket::geo_grid::parse),
    ("global", bucket::global::parse),
    ("histogram", bucket::histogram::parse),
    ("ip_range", bucket::ip_range::parse),
    ("max", metric::stats::parse),
    ("median_absolute_deviation", metric::median_absolute_deviation::parse),
    ("min", metric::stats::parse),
    ("missing", bucket::missing::parse),
    ("multi_terms", bucket::multi_terms::parse),
    ("nested", bucket::nested::parse),
    ("parent", bucket::join::parse),
    ("percentile_ranks", metric::percentile_ranks::parse),
    ("percentiles", metric::percentiles::parse),
    ("range", bucket::range::parse),
    ("rare_terms", bucket::rare_terms::parse),
    ("rate", metric::rate::parse),
    ("reverse_nested", bucket::nested::parse),
    ("sampler", bucket::sampler::parse),
    ("scripted_metric", metric::scripted_metric::parse),
    ("significant_terms", bucket::significant_terms::parse),
    ("stats", metric::stats::parse),
    ("sum", metric::stats::parse),
    ("terms", bucket::terms::parse),
    ("top_hits", metric::top_hits::parse),
    ("top_metrics", metric::top_metrics::parse),
    ("value_count", metric::value_count::parse),
    ("weighted_avg", metric::weighted_avg::parse),
];
