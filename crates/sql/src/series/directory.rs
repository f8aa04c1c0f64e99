//! Where descriptions are kept. They take the rights that all the indices of samples do.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use shardfold_cluster::{Right, Rights};
use shardfold_coordinator::{Coordinator, Reservation};
use shardfold_model::Result;
use shardfold_series::PATTERN;

use super::{Description, Subject, indices, terms};
use crate::documents::Documents;
use crate::runtime::Backend;

pub fn documents(subject: Subject) -> Documents {
    Documents(match subject {
        Subject::Entity => ".shardfold-entities",
        Subject::Metric => ".shardfold-metrics",
    })
}

pub async fn update(coordinator: &Arc<Coordinator>, changes: &[Description]) -> Result<()> {
    for subject in [Subject::Entity, Subject::Metric] {
        let own = changes.iter().filter(|change| change.subject == subject);
        documents(subject).merge(coordinator, own.map(|change| (change.name.as_str(), change)).collect()).await?;
    }
    Ok(())
}

pub async fn described(backend: &Backend, subject: Subject, name: &str) -> Result<Option<Description>> {
    if !Description::may_be_named(name) {
        return Ok(None);
    }
    Ok(documents(subject).get(backend, name).await?.map(|stored| settled(stored, subject)))
}

/// In no order.
pub async fn all_described(
    backend: &Backend,
    subject: Subject,
    rights: &Rights,
) -> Result<(Vec<Description>, Reservation)> {
    rights.check(Right::Read, PATTERN)?;
    let (stored, memory) = documents(subject).all(backend).await?;
    Ok((stored.into_iter().map(|stored| settled(stored, subject)).collect(), memory))
}

/// Also those that only have samples, in the order of their names.
pub async fn all_known(
    backend: &Backend,
    subject: Subject,
    rights: &Rights,
) -> Result<(Vec<Description>, Reservation)> {
    let (described, mut memory) = all_described(backend, subject, rights).await?;
    let mut known: BTreeMap<_, _> = described.into_iter().map(|one| (one.name.clone(), one)).collect();
    for name in
        terms(backend, &indices(&backend.coordinator, rights)?, &json!({"match_all": {}}), subject.name()).await?
    {
        memory.add(size_of::<Description>() + 2 * name.len())?;
        known.entry(name).or_insert_with_key(|name| Description::new(subject, name.clone()));
    }
    Ok((known.into_values().collect(), memory))
}

/// A stored description is all its changes merged, those that cleared something too.
fn settled(mut stored: Description, subject: Subject) -> Description {
    stored.fields.retain(|_, value| !value.is_null());
    stored.tags.retain(|_, value| !value.is_empty());
    Description { subject, ..stored }
}
