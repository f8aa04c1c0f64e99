//! The end of an index: deletion, retention, and both on a full disk.

mod retention;
