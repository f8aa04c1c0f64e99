//! Creates, changes, finds and deletes definitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use shardfold_cluster::{Definition as _, Metadata, Rights};
use shardfold_model::{Error, ErrorKind, Result};

use crate::definition::{Definition, Name, Spec};
use crate::notes::Notes;
use crate::{Persisted, source, store};

pub type Definitions = Arc<BTreeMap<String, Arc<Definition>>>;
type Encoded = Arc<BTreeMap<String, Arc<Value>>>;

/// The definitions as last decoded, since every search looks through them.
#[derive(Default)]
pub struct Catalog(Mutex<(Encoded, Definitions)>);

impl Catalog {
    /// By the names of their indices.
    pub fn all(&self, metadata: &Metadata) -> Result<Definitions> {
        let Some(encoded) = metadata.definitions.0.get(Definition::KIND) else { return Ok(Definitions::default()) };
        let mut known = self.0.lock();
        if !Arc::ptr_eq(&known.0, encoded) {
            let decoded = metadata.definitions.all::<Definition>()?.into_iter();
            *known = (encoded.clone(), Arc::new(decoded.map(|found| (found.name.index(), found.into())).collect()));
        }
        Ok(known.1.clone())
    }

    pub fn get(&self, metadata: &Metadata, name: &Name) -> Result<Arc<Definition>> {
        self.all(metadata)?.get(&name.index()).cloned().ok_or_else(|| not_found(name))
    }
}

impl Persisted {
    /// Returns whether it is new.
    pub async fn put(&self, name: Name, body: &Value) -> Result<bool> {
        let (spec, key) = (Spec::parse(body)?, name.index());
        let indices = source::matching(&self.coordinator.metadata.snapshot(), &spec)?;
        let mappings: Vec<_> = indices.iter().map(|target| target.index.definition.mapping.clone()).collect();
        spec.check(&mappings, self.coordinator.search_options())?;
        let new = Definition::new(name, spec)?;
        let put = |metadata: &mut Metadata| {
            let existing = metadata.definitions.get::<Definition>(&key)?;
            if existing.is_none() && !matches!(metadata.write_target(&key, &Rights::default()), Ok(None)) {
                let reason = format!("an index or alias is named [{key}]; choose another view or tag");
                return Err(Error::new(ErrorKind::AlreadyExists, reason));
            }
            let definition = existing.as_ref().map_or_else(|| Ok(new.clone()), |old| old.changed(new.spec.clone()))?;
            metadata.definitions.put(&key, &definition).map(|()| (definition, existing.is_none()))
        };
        let (definition, is_new) = self.coordinator.metadata.update(put).await?;
        self.ensure_store(&definition).await.map(|()| is_new)
    }

    /// Deletes its history too.
    pub async fn delete(&self, name: &Name) -> Result<()> {
        let remove = |metadata: &mut Metadata| {
            let Definition { store, .. } = metadata.definitions.get(&name.index())?.ok_or_else(|| not_found(name))?;
            metadata.definitions.remove::<Definition>(&name.index());
            metadata.definitions.remove::<Notes>(&store);
            if metadata.indices.contains_key(&store) {
                metadata.remove_index(&store)?;
            }
            Ok(store)
        };
        self.coordinator.delete_system_index(&self.coordinator.metadata.update(remove).await?).await
    }

    pub fn names(&self) -> Result<Vec<Name>> {
        Ok(self.catalog.all(&self.coordinator.metadata.snapshot())?.values().map(|found| found.name.clone()).collect())
    }

    /// The `aggs` of its definition.
    pub fn aggs(&self, name: &Name) -> Result<Value> {
        Ok(self.definition(name)?.spec.aggs.clone())
    }

    pub(crate) fn definition(&self, name: &Name) -> Result<Arc<Definition>> {
        self.catalog.get(&self.coordinator.metadata.snapshot(), name)
    }

    pub(crate) async fn ensure_store(&self, definition: &Definition) -> Result<()> {
        self.coordinator.ensure_system_index(&definition.store, store::index_spec()?).await?;
        if self.definition(&definition.name).is_ok_and(|current| current.store == definition.store) {
            return Ok(());
        }
        self.coordinator.delete_system_index(&definition.store).await?;
        Err(not_found(&definition.name))
    }
}

fn not_found(name: &Name) -> Error {
    Error::new(ErrorKind::NotFound, format!("no such persisted aggregation [{name}]"))
}
