//! The answers to writes. A bulk's has an item for each document, so it is written straight into its buffer.

use std::time::Instant;

use axum::http::StatusCode;
use serde::Serialize;
use shardfold_coordinator::{Applied, Verb, WriteResult};
use shardfold_model::Result;
use shardfold_wire::{Outcome, RefreshPolicy, Written};

use crate::answer::{Answer, Cause, encoded};

pub(super) const USUAL_BYTES: usize = 208;

pub(super) fn of_one(result: &WriteResult, refresh: RefreshPolicy) -> Answer {
    let applied = result.outcome.as_ref().map_err(Clone::clone)?;
    let mut json = Json(Vec::with_capacity(USUAL_BYTES));
    json.open_document(result)?.applied(applied, refresh)?.raw("}");
    Ok(encoded(status(applied), json.0))
}

/// Some shippers look for the exact bytes `"errors":false,"items":[`.
pub(super) fn of_bulk(results: &[WriteResult], refresh: RefreshPolicy, started: Instant) -> Result<Vec<u8>> {
    let mut json = Json(Vec::with_capacity(results.len() * USUAL_BYTES));
    json.member(r#"{"took":"#, started.elapsed().as_millis())?;
    json.member(r#","errors":"#, results.iter().any(|result| result.outcome.is_err()))?.raw(r#","items":["#);
    for (place, result) in results.iter().enumerate() {
        json.raw(if place == 0 { "" } else { "," }).raw(match result.verb {
            Verb::Index => r#"{"index":"#,
            Verb::Create => r#"{"create":"#,
            Verb::Update => r#"{"update":"#,
            Verb::Delete => r#"{"delete":"#,
        });
        json.open_document(result)?;
        match &result.outcome {
            Ok(applied) => json.applied(applied, refresh)?.member(r#","status":"#, status(applied).as_u16())?,
            Err(error) => {
                json.member(r#","status":"#, error.kind.http_status())?.member(r#","error":"#, Cause::from(error))?
            }
        }
        .raw("}}");
    }
    json.raw("]}");
    Ok(json.0)
}

fn status(applied: &Applied) -> StatusCode {
    match applied.written.outcome {
        Outcome::Created => StatusCode::CREATED,
        Outcome::Updated | Outcome::Deleted => StatusCode::OK,
        Outcome::NotFound => StatusCode::NOT_FOUND,
    }
}

struct Json(Vec<u8>);

impl Json {
    fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    fn member(&mut self, lead: &str, value: impl Serialize) -> Result<&mut Self> {
        serde_json::to_writer(&mut self.raw(lead).0, &value)?;
        Ok(self)
    }

    fn open_document(&mut self, result: &WriteResult) -> Result<&mut Self> {
        self.member(r#"{"_index":"#, &*result.index)?.member(r#","_id":"#, &result.id)
    }

    fn sequence(&mut self, lead: &str, written: Written) -> Result<&mut Self> {
        self.raw(lead).member(r#""_seq_no":"#, written.seq_no)?.member(r#","_primary_term":"#, written.primary_term)
    }

    fn applied(
        &mut self,
        Applied { written, copies, noop, source }: &Applied,
        refresh: RefreshPolicy,
    ) -> Result<&mut Self> {
        self.member(r#","_version":"#, written.version)?.raw(match written.outcome {
            _ if *noop => r#","result":"noop""#,
            Outcome::Created => r#","result":"created""#,
            Outcome::Updated => r#","result":"updated""#,
            Outcome::Deleted => r#","result":"deleted""#,
            Outcome::NotFound => r#","result":"not_found""#,
        });
        self.raw(if refresh == RefreshPolicy::Immediate && !noop { r#","forced_refresh":true"# } else { "" });
        self.member(r#","_shards":{"total":"#, copies.total)?.member(r#","successful":"#, copies.successful)?;
        self.raw(r#","failed":0}"#);
        self.sequence(",", *written)?;
        if let Some(source) = source {
            self.sequence(r#","get":{"#, *written)?.raw(r#","found":true,"_source":"#).raw(source).raw("}");
        }
        Ok(self)
    }
}
