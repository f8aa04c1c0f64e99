//! Routing of writes, and scatter and gather of searches.
