//! Reads a query, and rewrites what is ours in it into SQL that DataFusion plans.

mod calendar;
mod grouping;
mod names;
mod needs;
mod size;
mod terms;
mod tokens;

use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use serde_json::Value;

pub use calendar::replace_keywords;
pub use names::resolve_names;
pub use needs::{Mentions, Needs, TableName};
pub use terms::check_terms;

use crate::error::{Fallible, refusal};
use crate::memory::QueryMemory;

pub struct Statement {
    pub query: Box<ast::Query>,
    pub is_explained: bool,
}

impl Statement {
    /// Refuses everything but one `SELECT`, or the `EXPLAIN` of one.
    pub fn parse(text: &str, params: &Value, memory: &QueryMemory) -> Fallible<Self> {
        let (tokens, interpolations) = tokens::read(text, params, memory)?;
        let statements = Parser::new(&GenericDialect).with_tokens_with_locations(tokens).parse_statements()?;
        let Ok([statement]) = <[_; 1]>::try_from(statements) else {
            return Err(refusal("[query] must be one statement"));
        };
        let (statement, is_explained) = match statement {
            ast::Statement::Explain {
                statement, analyze: false, verbose: false, format: None, options: None, ..
            } => (*statement, true),
            ast::Statement::Explain { .. } => return Err(refusal("EXPLAIN takes no options")),
            statement => (statement, false),
        };
        let ast::Statement::Query(mut query) = statement else { return Err(read_only()) };
        size::check_steps(&query)?;
        tokens::attach(&mut query, interpolations)?;
        Ok(Self { query, is_explained })
    }
}

fn read_only() -> DataFusionError {
    refusal("SQL is read-only: a query must be a SELECT, or the EXPLAIN of one")
}

fn outcome(flow: ControlFlow<DataFusionError>) -> Fallible<()> {
    flow.break_value().map_or(Ok(()), Err)
}

fn flow(outcome: Fallible<()>) -> ControlFlow<DataFusionError> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn quoted(name: impl Into<String>) -> Ident {
    Ident::with_quote('"', name)
}

/// As DataFusion takes it.
fn normalized(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

/// The parts of a column's name.
fn path_of(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

fn is_call_of(expr: &Expr, name: &str) -> bool {
    matches!(expr, Expr::Function(function) if function.name.to_string().eq_ignore_ascii_case(name))
}

fn call(name: &str, argument: ast::Value) -> Expr {
    let args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::value(argument)))];
    Expr::Function(ast::Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}
