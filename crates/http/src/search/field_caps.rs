//! `_field_caps`.

use axum::extract::State;
use serde_json::Value;
use shardfold_coordinator::{FieldCapsRequest, Scope};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind};

use crate::Api;
use crate::answer::{Answer, ok};
use crate::body::Body;
use crate::params::Params;

pub async fn describe(State(api): Api, mut params: Params, body: Body) -> Answer {
    let body = body.json().await?;
    let mut body = Object::new("field_caps", &body)?;
    let fields = params.list("fields").or(body.optional("fields")?).filter(|fields| !fields.is_empty());
    let request = FieldCapsRequest {
        scope: Scope { indices: params.index().into(), options: params.indices_options()?, ..Scope::default() },
        fields: fields.ok_or_else(|| Error::new(ErrorKind::Validation, "[fields] is missing; try [fields=*]"))?,
        include_unmapped: params.flag("include_unmapped")?,
        index_filter: body.optional::<&Value>("index_filter")?.cloned(),
    };
    body.finish()?;
    params.finish()?;
    ok(&api.field_caps(request).await?)
}
