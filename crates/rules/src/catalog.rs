//! Creates, changes, finds and deletes rules, and says who may.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_cluster::{Definition, IndicesOptions, Metadata, Right, Rights, Target};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_security::current_rights;
use uuid::Uuid;

use crate::evaluation::Evaluator;
use crate::runner::Progress;
use crate::spec::Spec;
use crate::webhook::Webhook;
use crate::{Rules, firing};

const MAX_RULES: usize = 10_000;
const MAX_RULE_BYTES: usize = 64 << 10;
/// After a change of one of these, earlier windows are left alone.
const EVALUATED_OPTIONS: [&str; 9] =
    ["index", "time_field", "filter", "group_by", "window", "every", "metrics", "condition", "absent_for"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    /// Names its documents in the store, and tells it from a deleted rule of the same name.
    pub uid: String,
    /// As it was put, with the secrets of its webhook masked.
    pub body: Value,
    /// It evaluates the windows that end after this time.
    pub since: i64,
    /// Of whoever put it last, as they were then.
    pub author: Rights,
}

impl Definition for Rule {
    const KIND: &str = "rule";
}

impl Rule {
    pub fn has_webhook(&self) -> bool {
        !self.body["webhook"].is_null()
    }

    /// The indices that it reads, unless its author may no longer read them or store firings.
    pub fn targets(&self, spec: &Spec, metadata: &Metadata) -> Result<Vec<Target>> {
        let (targets, rights) = (resolve(spec, metadata, &self.author)?, self.author_now(metadata)?);
        if !targets.iter().all(|target| rights.allows(Right::Read, target.index.name())) {
            // The author sees this, and must not learn the index's name.
            let reason = format!("the rule's author may no longer read all of [{}]; put the rule again", spec.index);
            return Err(Error::new(ErrorKind::Forbidden, reason));
        }
        firing::check_access(&spec.firings_index, metadata, &rights).map(|()| targets)
    }

    pub fn author_now(&self, metadata: &Metadata) -> Result<Rights> {
        let Some(identity) = self.author.identity() else { return Ok(self.author.clone()) };
        current_rights(metadata, identity)?.ok_or_else(|| {
            Error::new(ErrorKind::Forbidden, format!("the rule's author, {identity}, is gone; put the rule again"))
        })
    }

    pub fn is_visible_to(&self, caller: &Rights) -> bool {
        caller.owns(self.author.identity()) || caller.allows(Right::Read, "*")
    }

    fn check_alterable_by(&self, caller: &Rights) -> Result<()> {
        if caller.owns(self.author.identity()) || caller.allows(Right::Admin, "*") {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Forbidden, format!("the rule [{}] is somebody else's", self.name)))
    }
}

impl Rules {
    /// Returns whether it is new.
    pub async fn put(&self, name: &str, body: Value, caller: &Rights) -> Result<bool> {
        let metadata = self.coordinator.metadata.snapshot();
        check_size(name, &body)?;
        let spec = Arc::new(Spec::parse(&body)?);
        let given = Some(&body["webhook"]).filter(|webhook| !webhook.is_null());
        if given.is_some() {
            let refusal = |error| Error::new(ErrorKind::Forbidden, format!("only admins set a [webhook]: {error}"));
            caller.check(Right::Admin, "*").map_err(refusal)?;
        }
        check_readable(&spec, &metadata, caller)?;
        firing::check_access(&spec.firings_index, &metadata, caller)?;
        Evaluator::new(self, spec.clone(), resolve(&spec, &metadata, caller)?)?;
        let webhook = |metadata: &Metadata| {
            given.map(|json| Webhook::parse(json, metadata.definitions.get(name)?, &spec)).transpose()
        };
        webhook(&metadata)?;
        self.store.ensure().await?;
        firing::ensure_index(&self.coordinator, &spec.firings_index).await?;
        let progress = match metadata.definitions.get::<Rule>(name)? {
            Some(old) => self.store.get::<Progress>(&old.uid, "").await?,
            None => None,
        };

        let put = |metadata: &mut Metadata| {
            let (old, mut body) = (metadata.definitions.get::<Rule>(name)?, body.clone());
            match &old {
                Some(old) => old.check_alterable_by(caller)?,
                None if metadata.definitions.names::<Rule>().count() >= MAX_RULES => {
                    return Err(Error::illegal_argument(format!("there may be {MAX_RULES} rules; delete some")));
                }
                None => {}
            }
            match webhook(metadata)? {
                Some(webhook) => {
                    body["webhook"] = webhook.masked();
                    metadata.definitions.put(name, &webhook)?;
                }
                None => _ = metadata.definitions.remove::<Webhook>(name),
            }
            let since = self.since(old.as_ref(), progress.clone(), &body, &spec)?;
            let uid = old.as_ref().map_or_else(|| Uuid::new_v4().simple().to_string(), |old| old.uid.clone());
            let rule = Rule { name: name.to_owned(), uid, body, since, author: caller.clone() };
            metadata.definitions.put(name, &rule).map(|()| old.is_none())
        };
        self.coordinator.metadata.update(put).await
    }

    /// Its firings stay. What it has in the store is swept up later.
    pub async fn delete(&self, name: &str, caller: &Rights) -> Result<()> {
        let remove = |metadata: &mut Metadata| {
            find(metadata, name, caller)?.check_alterable_by(caller)?;
            metadata.definitions.remove::<Rule>(name);
            metadata.definitions.remove::<Webhook>(name);
            Ok(())
        };
        self.coordinator.metadata.update(remove).await
    }

    /// A changed rule takes up the windows that were still to be evaluated, so that mending one loses none.
    fn since(&self, old: Option<&Rule>, progress: Option<Progress>, body: &Value, spec: &Spec) -> Result<i64> {
        let now = self.clock.now();
        let Some(old) = old else { return Ok(now - spec.windows.delay) };
        let Spec { windows, is_enabled, .. } = Spec::parse(&old.body)?;
        if !is_enabled {
            return Ok(now - spec.windows.delay);
        }
        if EVALUATED_OPTIONS.iter().all(|option| old.body[option] == body[option]) {
            return Ok(old.since);
        }
        let next = Progress::of(old, windows, progress).done + windows.step;
        Ok((now - spec.windows.delay).min(next - 1))
    }
}

pub fn find(metadata: &Metadata, name: &str, caller: &Rights) -> Result<Rule> {
    let rule = metadata.definitions.get::<Rule>(name)?.filter(|rule| rule.is_visible_to(caller));
    rule.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no such rule [{name}]")))
}

/// An index need not exist yet.
pub fn resolve(spec: &Spec, metadata: &Metadata, rights: &Rights) -> Result<Vec<Target>> {
    let options = IndicesOptions { ignore_unavailable: true, rights: rights.clone(), ..IndicesOptions::default() };
    metadata.resolve(&spec.index, &options)
}

/// Refuses a name that leads, and could lead, to nothing that the caller may read: the rule would be silent for ever.
pub fn check_readable(spec: &Spec, metadata: &Metadata, caller: &Rights) -> Result<()> {
    let options = IndicesOptions { ignore_unavailable: true, rights: caller.clone(), ..IndicesOptions::default() };
    for part in spec.index.split(',').filter(|part| !part.is_empty() && !part.starts_with('-')) {
        if metadata.resolve(part, &options)?.is_empty() {
            caller.check(Right::Read, part)?;
        }
    }
    Ok(())
}

fn check_size(name: &str, body: &Value) -> Result<()> {
    shardfold_cluster::check_definition_name("name", name)?;
    if body.to_string().len() > MAX_RULE_BYTES {
        return Err(Error::illegal_argument("a rule may have at most 64 KiB; split it into several"));
    }
    Ok(())
}
