//! What `histogram` and `date_histogram` share: buckets along an axis, with the empty ones between them.

use std::borrow::Cow;

use serde_json::Value;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use crate::key::Key;
use crate::output::{Body, Members, Renderer};
use crate::rank::Order;
use crate::request::{Level, Node};
use crate::state::{Bucket, State};

pub struct Axis {
    min_doc_count: u64,
    is_keyed: bool,
    order: Option<Order>,
    /// The keys that empty buckets must reach.
    pub extended: Bounds<Key>,
}

#[derive(Debug, Clone, Copy)]
pub struct Bounds<T> {
    pub min: Option<T>,
    pub max: Option<T>,
}

impl<T: PartialOrd> Bounds<T> {
    /// Consumes `extended_bounds` and `hard_bounds`.
    pub fn parse_both(options: &mut Object, read: impl Fn(&Value) -> Result<T>) -> Result<[Self; 2]> {
        let (extended, hard) =
            (Self::parse(options, "extended_bounds", &read)?, Self::parse(options, "hard_bounds", &read)?);
        if is_below(&extended.min, &hard.min) || is_below(&hard.max, &extended.max) {
            return Err(Error::illegal_argument("[extended_bounds] must lie inside [hard_bounds]"));
        }
        Ok([extended, hard])
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Bounds<U> {
        Bounds { min: self.min.map(&convert), max: self.max.map(&convert) }
    }

    fn parse(options: &mut Object, name: &'static str, read: impl Fn(&Value) -> Result<T>) -> Result<Self> {
        let Some(json) = options.optional::<&Value>(name)? else { return Ok(Self { min: None, max: None }) };
        let mut edges = Object::new(name, json)?;
        let (min, max) =
            (edges.optional("min")?.map(&read).transpose()?, edges.optional("max")?.map(&read).transpose()?);
        edges.finish()?;
        if is_below(&max, &min) {
            return Err(Error::illegal_argument(format!("the [min] of [{name}] must not be above its [max]")));
        }
        Ok(Self { min, max })
    }
}

fn is_below<T: PartialOrd>(left: &Option<T>, right: &Option<T>) -> bool {
    matches!((left, right), (Some(left), Some(right)) if left < right)
}

impl Axis {
    pub fn parse(options: &mut Object, subs: &Level, extended: Bounds<Key>) -> Result<Self> {
        let (min_doc_count, is_keyed) = (options.or("min_doc_count", 0)?, options.or("keyed", false)?);
        Ok(Self { min_doc_count, is_keyed, order: Order::parse(options, subs)?, extended })
    }

    pub fn shows_every_filled_bucket(&self) -> bool {
        self.min_doc_count <= 1
    }

    /// `next_key` gives the key after another, and `describe` a bucket's members and its name in a keyed answer.
    pub fn render(
        &self,
        node: &Node,
        state: &State,
        renderer: &mut Renderer,
        next_key: impl Fn(&Key) -> Key,
        describe: impl Fn(&Key) -> (Members, String),
    ) -> Result<Body> {
        let mut shown: Vec<Cow<Bucket>> = match self.min_doc_count {
            0 => self.padded(state.buckets(), renderer, next_key)?,
            least => state.buckets().iter().filter(|bucket| bucket.doc_count >= least).map(Cow::Borrowed).collect(),
        };
        if let Some(order) = &self.order {
            order.sort(node, &mut shown, |bucket| bucket);
        }
        let buckets = shown.iter().map(|bucket| {
            let (members, label) = describe(&bucket.key);
            Ok(renderer.axis_bucket(node, bucket, members)?.labelled(label))
        });
        Ok(Body::Multi { head: Members::default(), buckets: buckets.collect::<Result<_>>()?, is_keyed: self.is_keyed })
    }

    fn padded<'a>(
        &self,
        filled: &'a [Bucket],
        renderer: &Renderer,
        next_key: impl Fn(&Key) -> Key,
    ) -> Result<Vec<Cow<'a, Bucket>>> {
        let first = filled.first().map(|bucket| &bucket.key).into_iter().chain(&self.extended.min).min();
        let last = filled.last().map(|bucket| &bucket.key).into_iter().chain(&self.extended.max).max();
        let (Some(first), Some(last)) = (first, last) else { return Ok(Vec::new()) };
        let (mut shown, mut filled, mut key) = (Vec::new(), filled.iter().peekable(), first.clone());
        while key <= *last || filled.peek().is_some() {
            renderer.check_room_for(shown.len() + 1)?;
            let bucket = filled
                .next_if(|bucket| bucket.key <= key)
                .map_or_else(|| Cow::Owned(Bucket::empty(key)), Cow::Borrowed);
            // A key too large to have a successor must not repeat for ever.
            key = Some(next_key(&bucket.key)).filter(|next| *next > bucket.key).unwrap_or(Key::Last);
            shown.push(bucket);
        }
        Ok(shown)
    }
}
