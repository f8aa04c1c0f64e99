//! Seeded web logs for demos and load tests.
