//! The metadata store: indices, aliases, templates and settings.
