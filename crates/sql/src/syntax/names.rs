//! Spells the names in a query as its tables do: in their letter case, and with a dotted path as one name.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    ExceptSelectItem, Expr, GroupByExpr, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    TableFactor, Visit, VisitMut, Visitor, VisitorMut, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::needs::parts_of;
use super::{calendar, flow, grouping, normalized, outcome, path_of, quoted};
use crate::clock::Clock;
use crate::error::Fallible;
use crate::tables::{Catalog, Table};

struct Names<'a> {
    catalog: &'a Catalog,
    clock: &'a Clock,
    /// Of columns and their aliases, by their lower case.
    spellings: HashMap<String, BTreeSet<String>>,
    /// Tables and their aliases.
    relations: HashSet<String>,
}

/// An item of `FROM`: its name there, and its table unless it is a subquery.
type Relation<'a> = (Option<String>, Option<&'a Table>);

pub fn resolve_names(query: &mut Query, catalog: &Catalog, clock: &Clock) -> Fallible<()> {
    let mut names = Names { catalog, clock, spellings: HashMap::new(), relations: HashSet::new() };
    for column in catalog.tables().flat_map(Table::columns) {
        names.spellings.entry(column.to_ascii_lowercase()).or_default().insert(column);
    }
    _ = Visit::visit(&*query, &mut names);
    outcome(VisitMut::visit(query, &mut names))
}

impl<'a> Names<'a> {
    fn column(&self, parts: &[Ident]) -> Option<Ident> {
        let written = parts.iter().map(|part| &part.value).join(".");
        let spellings = self.spellings.get(&written.to_ascii_lowercase())?;
        let is_exact = parts.iter().all(|part| part.quote_style.is_some());
        spellings.get(&written).or(spellings.last().filter(|_| !is_exact)).map(quoted)
    }

    fn is_relation(&self, name: &Ident) -> bool {
        self.relations.contains(&normalized(name))
    }

    fn relations_of(&self, select: &Select) -> Vec<Relation<'a>> {
        let factors = select
            .from
            .iter()
            .flat_map(|from| [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)));
        let relation = |factor: &TableFactor| match factor {
            TableFactor::Table { name, alias, .. } => {
                let name = parts_of(name).map(normalized).join(".");
                let table = self.catalog.table(&name).ok();
                (Some(alias.as_ref().map_or(name, |alias| normalized(&alias.name))), table)
            }
            TableFactor::Derived { alias, .. } => (alias.as_ref().map(|alias| normalized(&alias.name)), None),
            _ => (None, None),
        };
        factors.map(relation).collect()
    }

    /// The items that `item` stands for.
    fn expand(&self, mut item: SelectItem, relations: &[Relation]) -> Vec<SelectItem> {
        match (&mut item, relations) {
            (SelectItem::Wildcard(options), [(_, Some(table))]) => hide(table, options),
            (SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options), _) => {
                let parts = parts_of(name).cloned().collect_vec();
                if let ([_], Some((_, table))) = (&parts[..], relation_of(&parts, relations)) {
                    table.iter().for_each(|table| hide(table, options));
                } else if let Some((_, below)) = self.columns_below(&parts, relations) {
                    return below.into_iter().map(SelectItem::UnnamedExpr).collect();
                }
            }
            _ => {}
        }
        vec![item]
    }

    /// Likewise for a key of `GROUP BY`. All the tags of a series are its `tags`, which is one key for the shards.
    fn expand_key(&self, key: Expr, relations: &[Relation]) -> Vec<Expr> {
        let object = path_of(&key).and_then(<[_]>::split_last).filter(|(last, _)| last.value == "*");
        match object.and_then(|(_, object)| self.columns_below(object, relations)) {
            Some((whole, below)) => whole.into_iter().chain(below).collect(),
            None => vec![key],
        }
    }

    /// The column that holds all of `object.*`, if it is a table's tags, and its own columns in the order of their names.
    /// A series may have no tags, but any other object must have a column.
    fn columns_below(&self, path: &[Ident], relations: &[Relation]) -> Option<(Option<Expr>, Vec<Expr>)> {
        let (relation, object, relations) = match relation_of(path, relations) {
            Some(named) => (path.first(), &path[1..], std::slice::from_ref(named)),
            None => (None, path, relations),
        };
        let name = object.iter().map(|part| &part.value).join(".").to_ascii_lowercase();
        let (prefix, is_tags) = (format!("{name}."), name.ends_with("tags"));
        let tables = relations.iter().map(|(_, table)| *table).collect::<Option<Vec<_>>>();
        let columns: BTreeSet<String> = match &tables {
            Some(tables) => tables.iter().flat_map(|table| table.columns()).collect(),
            None => self.spellings.values().flatten().cloned().collect(),
        };
        let column = |name: &String| reference(relation.cloned(), quoted(name));
        let whole = columns.get(&name).filter(|_| is_tags && tables.is_some()).map(column);
        let below =
            columns.iter().filter(|name| name.to_ascii_lowercase().starts_with(&prefix)).map(column).collect_vec();
        (is_tags || !below.is_empty()).then_some((whole, below))
    }
}

/// The one that `path` starts with.
fn relation_of<'r, 'a>(path: &[Ident], relations: &'r [Relation<'a>]) -> Option<&'r Relation<'a>> {
    let first = normalized(path.first()?);
    relations.iter().find(|(name, _)| name.as_ref() == Some(&first))
}

fn reference(relation: Option<Ident>, column: Ident) -> Expr {
    match relation {
        Some(relation) => Expr::CompoundIdentifier(vec![relation, column]),
        None => Expr::Identifier(column),
    }
}

fn hide(table: &Table, options: &mut WildcardAdditionalOptions) {
    let given = options
        .opt_except
        .take()
        .into_iter()
        .flat_map(|given| [given.first_element].into_iter().chain(given.additional_elements));
    let mut left_out = given.chain(table.hidden.iter().map(quoted)).unique_by(normalized);
    options.opt_except = left_out
        .next()
        .map(|first_element| ExceptSelectItem { first_element, additional_elements: left_out.collect() });
}

/// Learns the aliases.
impl Visitor for Names<'_> {
    type Break = ();

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        self.relations.extend(self.relations_of(select).into_iter().filter_map(|(name, _)| name));
        for item in &select.projection {
            // In `now AS now` the first is still a keyword.
            if let SelectItem::ExprWithAlias { alias, expr } = item
                && !matches!(expr, Expr::Identifier(name) if name.value.eq_ignore_ascii_case(&alias.value))
            {
                self.spellings.entry(alias.value.to_ascii_lowercase()).or_insert_with(|| [alias.value.clone()].into());
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.relations
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|table| normalized(&table.alias.name)));
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Names<'_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Expr::CompoundIdentifier(parts) = expr
            && let [first, rest @ ..] = &parts[..]
        {
            let qualified = self
                .column(rest)
                .filter(|_| self.is_relation(first))
                .map(|column| reference(Some(first.clone()), column));
            if let Some(found) = qualified.or_else(|| self.column(parts).map(Expr::Identifier)) {
                *expr = found;
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<Self::Break> {
        if !self.is_relation(name)
            && let Some(column) = self.column(std::slice::from_ref(name))
        {
            *name = column;
        }
        ControlFlow::Continue(())
    }

    /// The names of columns are in quotes by now, so they are not taken for keywords.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Expr::Function(function) = expr {
            function.name =
                parts_of(&function.name).map(|part| Ident::new(part.value.to_ascii_lowercase())).collect_vec().into();
        }
        flow(calendar::replace_keyword(expr, self.clock))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = item
                && calendar::instant(&normalized(name), self.clock).is_some()
            {
                *item = SelectItem::ExprWithAlias { alias: name.clone(), expr: Expr::Identifier(name.clone()) };
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        let relations = self.relations_of(select);
        select.projection = select.projection.drain(..).flat_map(|item| self.expand(item, &relations)).collect();
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            *keys = keys.drain(..).flat_map(|key| self.expand_key(key, &relations)).collect();
        }
        grouping::add_implied_keys(select, None);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        if let (SetExpr::Select(select), Some(order)) = (&mut *query.body, &query.order_by) {
            grouping::add_implied_keys(select, Some(order));
        }
        ControlFlow::Continue(())
    }
}
