//! What `doc` is to a script.

/// One document. A `field` is a place in [`crate::Script::fields`].
pub trait Doc {
    fn is_mapped(&self, field: usize) -> bool;

    /// How many values the document has, or why scripts cannot read the field.
    fn count(&self, field: usize) -> Result<usize, &str>;

    /// `None` past the last value, and for a field that scripts cannot read.
    fn get(&self, field: usize, index: usize) -> Option<DocValue<'_>>;
}

#[derive(Debug, Clone, PartialEq)]
pub enum DocValue<'a> {
    Bool(bool),
    Long(i64),
    Double(f64),
    /// Epoch milliseconds.
    Date(i64),
    /// As [`shardfold_model::geo::GeoPoint::pack`] gives it.
    Point(i64),
    Text(std::borrow::Cow<'a, str>),
}

/// For scripts that were compiled without `doc`.
pub struct NoDoc;

impl Doc for NoDoc {
    fn is_mapped(&self, _: usize) -> bool {
        false
    }

    fn count(&self, _: usize) -> Result<usize, &str> {
        Err("there is no document here")
    }

    fn get(&self, _: usize, _: usize) -> Option<DocValue<'_>> {
        None
    }
}
