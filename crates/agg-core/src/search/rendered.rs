//! A finished answer, before it is written out.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::value::to_raw_value;
use shardfold_model::Result;

use super::Rows;
use crate::limits::Reservation;
use crate::output::{Body, Json, Members, OutputBucket, Outputs};

/// The members of the answer that come from the shards, for `#[serde(flatten)]`.
#[derive(Serialize)]
pub struct Rendered {
    pub(super) hits: Members,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) aggregations: Option<Outputs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) profile: Option<Members>,
    #[serde(skip)]
    pub(super) memory: Reservation,
}

/// The first aggregation as the bare list of its buckets, and its siblings as they are.
struct Series<'a>(&'a Rendered);

impl Rendered {
    /// Whether writing it out takes long. Empty buckets can make a large answer of small states.
    pub fn is_large(&self) -> bool {
        self.memory.bytes() > 1 << 20
    }

    pub fn aggregations(&self) -> Option<&Outputs> {
        self.aggregations.as_ref()
    }

    /// Adds a member to the profile, if there is one.
    pub fn add_to_profile(&mut self, name: &str, facts: &impl Serialize) -> Result<()> {
        if let Some(profile) = &mut self.profile {
            profile.push(name, Json::Raw(to_raw_value(facts)?));
        }
        Ok(())
    }

    /// Shows the hits of `other`, and keeps its own total.
    pub fn show_hits_of(&mut self, other: Self) -> Result<()> {
        self.hits.0.retain(|(name, _)| name == "total");
        self.hits.0.extend(other.hits.0.into_iter().filter(|(name, _)| name != "total"));
        self.memory.add(other.memory.bytes())
    }

    /// For an answer whose first aggregation is a series over time: serialises as a map of that aggregation's name to
    /// its buckets, followed by the other aggregations.
    pub fn series(&self) -> impl Serialize {
        Series(self)
    }

    /// Likewise, leaves out the buckets without documents.
    pub fn drop_empty_buckets(&mut self) {
        let first = self.aggregations.as_mut().and_then(|outputs| outputs.0.first_mut());
        if let Some(Body::Multi { buckets, .. }) = first.map(|output| &mut output.body) {
            buckets.retain(|bucket| bucket.doc_count > 0);
        }
    }

    /// Likewise, the buckets as a table.
    pub fn rows(&self) -> Result<Rows<'_>> {
        Rows::of_series(self.first_buckets(), self.memory.limits())
    }

    fn first_buckets(&self) -> &[OutputBucket] {
        match self.aggregations.as_ref().and_then(|outputs| outputs.0.first()).map(|output| &output.body) {
            Some(Body::Multi { buckets, .. }) => buckets,
            _ => &[],
        }
    }
}

impl Serialize for Series<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (place, output) in self.0.aggregations.iter().flat_map(|outputs| &outputs.0).enumerate() {
            match place {
                0 => map.serialize_entry(&output.name, self.0.first_buckets())?,
                _ => map.serialize_entry(&output.name, output)?,
            }
        }
        map.end()
    }
}
