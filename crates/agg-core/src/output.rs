//! Finished aggregations, and the one step that turns states into them.

use std::sync::Arc;
use std::time::Instant;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use shardfold_model::{Error, ErrorKind, Result};

use crate::hits::HitKey;
use crate::limits::Reservation;
use crate::profile::{Phase, Profile};
use crate::rank::Backgrounds;
use crate::request::{Level, Node};
use crate::search::FetchedHit;
use crate::state::{Bucket, State};

/// JSON that is cheaper to build than a [`Value`], and that can hold whole numbers of any size.
#[derive(Debug, Clone)]
pub enum Json {
    Null,
    Bool(bool),
    Int(i128),
    /// Printed as a string if it is not finite.
    Float(f64),
    /// Printed with the digits of a 32-bit float.
    Single(f32),
    Text(CompactString),
    Array(Vec<Json>),
    Object(Members),
    Raw(Box<RawValue>),
}

#[derive(Debug, Clone, Default)]
pub struct Members(pub Vec<(CompactString, Json)>);

#[derive(Debug, Clone)]
pub struct Output {
    pub name: CompactString,
    /// Set under `typed_keys`.
    pub type_prefix: Option<&'static str>,
    pub meta: Option<Arc<Value>>,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub enum Body {
    Metric(Members),
    Single(OutputBucket),
    Multi {
        head: Members,
        buckets: Vec<OutputBucket>,
        is_keyed: bool,
    },
    /// Shown as null.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct OutputBucket {
    /// The bucket's name in a keyed answer.
    pub label: CompactString,
    /// `key` and whatever else describes the bucket.
    pub members: Members,
    pub doc_count: u64,
    pub subs: Outputs,
}

/// Sibling aggregations.
#[derive(Debug, Clone, Default)]
pub struct Outputs(pub Vec<Output>);

pub struct Renderer {
    pub typed_keys: bool,
    pub total_hits_as_int: bool,
    /// Whether the sum of no values is null, as it is in a table, and not zero.
    pub has_null_sums: bool,
    pub fetched: HashMap<HitKey, FetchedHit>,
    pub max_buckets: usize,
    pub buckets: usize,
    pub backgrounds: Backgrounds,
    /// The key of the innermost bucket of a `date_histogram` that is being rendered.
    pub period_start: i64,
    /// Whether an empty bucket that pads a histogram is being rendered.
    pub is_in_gap: bool,
    /// Set if the request asks for one.
    pub profile: Option<Profile>,
    pub memory: Reservation,
    /// Rendered bytes that `memory` does not hold yet.
    pub uncharged: usize,
}

impl Renderer {
    pub fn level(&mut self, level: &Level, states: &[State]) -> Result<Outputs> {
        let render = |(place, node): (usize, &Node)| -> Result<Output> {
            let start = self.profile.is_some().then(Instant::now);
            let mut body = match states.get(place).unwrap_or(&State::Empty) {
                State::Unknown => self.unknown(node)?,
                state => node.aggregation.render(node, state, self)?,
            };
            node.children.pipelines.apply_within(&*node.aggregation, &mut body, self)?;
            let members = if let Body::Metric(members) = &body { members.heap_bytes() } else { 0 };
            self.charge(size_of::<Output>() + node.name.len() + members)?;
            if let Some((profile, start)) = self.profile.as_mut().zip(start) {
                profile.spend(node, Phase::Render, start);
            }
            Ok(Output {
                name: node.name.clone(),
                type_prefix: self.typed_keys.then(|| node.aggregation.type_name()),
                meta: node.meta.clone(),
                body,
            })
        };
        let mut outputs = Vec::with_capacity(level.nodes.len());
        for output in level.nodes.iter().map(|node| &**node).enumerate().map(render) {
            outputs.push(output?);
        }
        Ok(Outputs(outputs))
    }

    /// One bucket of a multi-bucket aggregation, which counts against the request's limit.
    pub fn bucket(&mut self, node: &Node, bucket: &Bucket, members: Members) -> Result<OutputBucket> {
        self.buckets += 1;
        self.check_room_for(0)?;
        self.charge(size_of::<OutputBucket>() + members.heap_bytes())?;
        let outer_start = self.period_start;
        self.period_start = node.aggregation.period_start(&bucket.key).unwrap_or(outer_start);
        let subs = self.level(&node.children, &bucket.subs)?;
        self.period_start = outer_start;
        Ok(OutputBucket { label: CompactString::default(), members, doc_count: bucket.doc_count, subs })
    }

    /// Likewise for a histogram, whose empty buckets only pad it.
    pub fn axis_bucket(&mut self, node: &Node, bucket: &Bucket, members: Members) -> Result<OutputBucket> {
        let was_in_gap = std::mem::replace(&mut self.is_in_gap, bucket.doc_count == 0);
        let rendered = self.bucket(node, bucket, members);
        self.is_in_gap = was_in_gap;
        rendered
    }

    /// The body of an aggregation that has just one bucket.
    pub fn single_bucket(&mut self, node: &Node, state: &State) -> Result<Body> {
        let bucket = state.buckets().first();
        Ok(Body::Single(OutputBucket {
            label: CompactString::default(),
            members: Members::default(),
            doc_count: bucket.map_or(0, |bucket| bucket.doc_count),
            subs: self.level(&node.children, bucket.map_or(&[], |bucket| &bucket.subs))?,
        }))
    }

    pub fn check_room_for(&self, more_buckets: usize) -> Result<()> {
        if self.buckets + more_buckets > self.max_buckets { Err(too_many_buckets(self.max_buckets)) } else { Ok(()) }
    }

    /// A metric keeps the names of its values, so that clients and pipelines find a null where they look.
    fn unknown(&mut self, node: &Node) -> Result<Body> {
        let Body::Metric(mut members) = node.aggregation.render(node, &State::Empty, self)? else {
            return Ok(Body::Unknown);
        };
        members.blank();
        Ok(Body::Metric(members))
    }

    /// Charges in steps, since most outputs are tiny. Fails if the search should stop.
    fn charge(&mut self, bytes: usize) -> Result<()> {
        const STEP_BYTES: usize = 16 << 10;
        self.uncharged += bytes;
        if self.uncharged >= STEP_BYTES {
            self.memory.limits().check()?;
            self.memory.add(std::mem::take(&mut self.uncharged))?;
        }
        Ok(())
    }
}

pub fn too_many_buckets(limit: usize) -> Error {
    let reason = format!(
        "the answer would have more than {limit} buckets; use a wider interval or a smaller size, \
         or raise the cluster setting [search.max_buckets]"
    );
    Error::new(ErrorKind::TooManyBuckets, reason)
}

impl Members {
    pub fn with(mut self, name: impl Into<CompactString>, value: impl Into<Json>) -> Self {
        self.push(name, value);
        self
    }

    pub fn push(&mut self, name: impl Into<CompactString>, value: impl Into<Json>) {
        // Most objects of a large answer have one member.
        self.0.reserve_exact(self.0.is_empty().into());
        self.0.push((name.into(), value.into()));
    }

    pub fn push_some(&mut self, name: impl Into<CompactString>, value: Option<impl Into<Json>>) {
        if let Some(value) = value {
            self.push(name, value);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    pub fn heap_bytes(&self) -> usize {
        let inner: usize = self.0.iter().map(|(name, value)| name.len() + value.heap_bytes()).sum();
        inner + self.0.capacity() * size_of::<(CompactString, Json)>()
    }

    fn blank(&mut self) {
        for (_, value) in &mut self.0 {
            match value {
                Json::Object(inner) => inner.blank(),
                _ => *value = Json::Null,
            }
        }
    }

    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        self.0.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))
    }
}

impl Json {
    /// Without raw JSON, which is charged before it is copied.
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Array(items) => size_of_val(&items[..]) + items.iter().map(Self::heap_bytes).sum::<usize>(),
            Self::Object(members) => members.heap_bytes(),
            _ => 0,
        }
    }
}

macro_rules! json_from {
    ($($type:ty => $variant:ident,)*) => {$(
        impl From<$type> for Json {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

json_from! {
    bool => Bool,
    i64 => Int,
    u64 => Int,
    f64 => Float,
    f32 => Single,
    &str => Text,
    String => Text,
    CompactString => Text,
    Vec<Json> => Array,
    Members => Object,
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Int(value) => value.serialize(serializer),
            Self::Float(value) if value.is_finite() => value.serialize(serializer),
            Self::Float(value) => shardfold_model::value::java_double(*value).serialize(serializer),
            Self::Single(value) if value.is_finite() => value.serialize(serializer),
            Self::Single(value) => Self::Float(f64::from(*value)).serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(members) => members.serialize(serializer),
            Self::Raw(raw) => raw.serialize(serializer),
        }
    }
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl Outputs {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        self.0.iter().try_for_each(|output| match output.type_prefix {
            Some(prefix) => map.serialize_entry(&format_args!("{prefix}#{}", output.name), output),
            None => map.serialize_entry(&output.name, output),
        })
    }
}

impl Serialize for Outputs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.write(&mut map)?;
        map.end()
    }
}

impl Serialize for Output {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Keyed<'a>(&'a [OutputBucket]);
        impl Serialize for Keyed<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter().map(|bucket| (&bucket.label, bucket)))
            }
        }

        if let Body::Unknown = self.body {
            return serializer.serialize_unit();
        }
        let mut map = serializer.serialize_map(None)?;
        if let Some(meta) = &self.meta {
            map.serialize_entry("meta", meta)?;
        }
        match &self.body {
            Body::Metric(members) => members.write(&mut map)?,
            Body::Single(bucket) => bucket.write(&mut map)?,
            Body::Unknown => {}
            Body::Multi { head, buckets, is_keyed } => {
                head.write(&mut map)?;
                match is_keyed {
                    true => map.serialize_entry("buckets", &Keyed(buckets))?,
                    false => map.serialize_entry("buckets", buckets)?,
                }
            }
        }
        map.end()
    }
}

impl OutputBucket {
    pub fn labelled(self, label: impl Into<CompactString>) -> Self {
        Self { label: label.into(), ..self }
    }

    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        self.members.write(map)?;
        map.serialize_entry("doc_count", &self.doc_count)?;
        self.subs.write(map)
    }
}

impl Serialize for OutputBucket {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.write(&mut map)?;
        map.end()
    }
}
