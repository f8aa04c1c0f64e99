//! Loads CSV, JSON and Parquet files into an index.
