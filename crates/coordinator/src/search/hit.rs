//! The members of a hit that come from its stored document.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::{mem, ptr};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use shardfold_agg_core::limits::Reservation;
use shardfold_agg_core::search::{FetchOptions, FetchedHit, SearchRequest};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;
use shardfold_model::source_filter::SourceFilter;
use shardfold_wire::StoredDocument;

use super::fields::FieldPlan;
use super::highlight::Highlighter;
use super::nested::NestedPlace;

pub struct Hit {
    pub index: Arc<IndexDefinition>,
    pub options: Arc<FetchOptions>,
    pub request: Arc<SearchRequest>,
    pub document: StoredDocument,
}

pub fn members_of_all(mut hits: Vec<Hit>, memory: &mut Reservation) -> Result<Vec<FetchedHit>> {
    let mut plans = HashMap::new();
    let mut all = Vec::with_capacity(hits.len());
    for Hit { index, options, request, document } in &mut hits {
        memory.limits().check()?;
        let (index, options): (&IndexDefinition, &FetchOptions) = (index, options);
        let (plan, highlighter) = match plans.entry((ptr::from_ref(index), ptr::from_ref(options))) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((
                FieldPlan::new(&index.mapping, options)?,
                Highlighter::new(&index.mapping, &options.highlight, request, memory)?,
            )),
        };
        all.push(members(index, options, plan, highlighter, document, memory)?);
    }
    Ok(all)
}

fn members(
    index: &IndexDefinition,
    options: &FetchOptions,
    plan: &FieldPlan,
    highlighter: &Highlighter,
    document: &mut StoredDocument,
    memory: &mut Reservation,
) -> Result<FetchedHit> {
    let source = mem::take(&mut document.source);
    let place = NestedPlace(&document.nested);
    let source = place.isolate(source)?;

    let mut members = FetchedHit::new();
    push(&mut members, "_index", Some(&index.name))?;
    push(&mut members, "_id", options.identity.then_some(&document.id))?;
    push(&mut members, "_nested", place.identity())?;
    push(&mut members, "_version", options.version.then_some(document.version))?;
    push(&mut members, "_seq_no", options.seq_no_primary_term.then_some(document.seq_no))?;
    push(&mut members, "_primary_term", options.seq_no_primary_term.then_some(document.primary_term))?;
    push(&mut members, "_routing", document.routing.as_ref().filter(|_| options.identity && place.path().is_none()))?;
    push(&mut members, "_ignored", plan.ignored(&index.mapping, &document.id, &source)?)?;

    let fields = unless_empty(plan.values(index, document, &source)?, memory)?;
    let highlight = unless_empty(highlighter.fragments(&source, memory)?, memory)?;
    let shown = match &options.source {
        _ if !index.mapping.source_enabled() => None,
        SourceFilter::Everything => Some(source),
        filter => filter.apply(&source)?,
    };
    members.extend(shown.map(|shown| place.extract(shown)).transpose()?.map(|shown| ("_source", shown)));
    members.extend(fields.map(|fields| ("fields", fields)));
    members.extend(highlight.map(|highlight| ("highlight", highlight)));
    Ok(members)
}

fn unless_empty(by_field: BTreeMap<&str, impl Serialize>, memory: &mut Reservation) -> Result<Option<Box<RawValue>>> {
    let json = (!by_field.is_empty()).then(|| to_raw_value(&by_field)).transpose()?;
    memory.add(json.as_ref().map_or(0, |json| json.get().len())).map(|()| json)
}

fn push(members: &mut FetchedHit, name: &'static str, value: Option<impl Serialize>) -> Result<()> {
    members.extend(value.as_ref().map(to_raw_value).transpose()?.map(|json| (name, json)));
    Ok(())
}
