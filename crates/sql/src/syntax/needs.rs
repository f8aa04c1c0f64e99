//! Finds the tables that a query reads and the names that it mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableFactor, VisitMut, VisitorMut,
};
use itertools::Itertools;

use super::{Statement, is_call_of, normalized, path_of, quoted};
use crate::dialect::{DATETIME, INTERPOLATE, PERIOD};
use crate::tables::INTERPOLATION_COLUMN;

#[derive(Default)]
pub struct Needs {
    /// By the names under which DataFusion will ask for them.
    pub tables: BTreeMap<String, TableName>,
    pub mentions: Mentions,
}

pub enum TableName {
    /// In the letter case of the query.
    Written(String),
    Function(String, Vec<FunctionArg>),
}

/// Whatever may be the name of a column, since it is not yet known which first parts are tables.
#[derive(Default)]
pub struct Mentions {
    names: BTreeMap<String, Mention>,
    /// A natural join compares columns without naming them.
    has_natural_join: bool,
}

#[derive(Default)]
struct Mention {
    is_quoted: bool,
    /// How often it is more than a column of the answer.
    uses: isize,
}

impl Statement {
    /// Also gives every table a name of one part, and every column of the answer a name.
    pub fn needs(&mut self) -> Needs {
        let mut needs = Needs::default();
        _ = self.query.visit(&mut needs);
        if let SetExpr::Select(select) = &*self.query.body
            && select.distinct.is_none()
            && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        {
            let shown = select.projection.iter().filter_map(|item| match item {
                SelectItem::UnnamedExpr(expr) => path_of(expr),
                _ => None,
            });
            shown.for_each(|path| needs.mentions.add(path, -1));
        }
        name_columns(&mut self.query.body);
        needs
    }
}

impl Mentions {
    /// Each with whether it was ever in quotes.
    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        self.names.iter().map(|(name, mention)| (name.as_str(), mention.is_quoted))
    }

    /// In lower case.
    pub fn all(&self) -> BTreeSet<String> {
        self.names.keys().map(|name| name.to_ascii_lowercase()).collect()
    }

    /// Likewise, the rest of each name that starts with `object` and a dot.
    pub fn below(&self, object: &str) -> BTreeSet<String> {
        self.all().iter().filter_map(|name| Some(name.strip_prefix(object)?.strip_prefix('.')?.to_owned())).collect()
    }

    /// Tells whether the query at most shows a column.
    pub fn only_shown(&self) -> impl Fn(&str) -> bool {
        let used = self.names.iter().filter(|(_, mention)| mention.uses > 0);
        let used: BTreeSet<_> = used.map(|(name, _)| name.to_ascii_lowercase()).collect();
        move |column| !self.has_natural_join && !used.contains(&column.to_ascii_lowercase())
    }

    fn add_keys_of(&mut self, join: &Join) {
        use JoinOperator::{
            FullOuter, Inner, Left, LeftAnti, LeftOuter, LeftSemi, Right, RightAnti, RightOuter, RightSemi,
        };
        let (JoinOperator::Join(constraint)
        | Inner(constraint)
        | FullOuter(constraint)
        | Left(constraint)
        | LeftOuter(constraint)
        | LeftSemi(constraint)
        | LeftAnti(constraint)
        | Right(constraint)
        | RightOuter(constraint)
        | RightSemi(constraint)
        | RightAnti(constraint)) = &join.join_operator
        else {
            return;
        };
        match constraint {
            JoinConstraint::Using(names) => {
                names.iter().for_each(|name| self.add(&parts_of(name).cloned().collect_vec(), 1));
            }
            JoinConstraint::Natural => self.has_natural_join = true,
            JoinConstraint::On(_) | JoinConstraint::None => {}
        }
    }

    fn add(&mut self, path: &[Ident], uses: isize) {
        for parts in [path, path.get(1..).unwrap_or_default()].into_iter().filter(|parts| !parts.is_empty()) {
            let mention = self.names.entry(parts.iter().map(|part| &part.value).join(".")).or_default();
            mention.is_quoted |= parts.iter().any(|part| part.quote_style.is_some());
            mention.uses += uses;
        }
    }
}

impl VisitorMut for Needs {
    type Break = ();

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args, .. } = factor {
            let (written, key) =
                (parts_of(name).map(|part| &part.value).join("."), parts_of(name).map(normalized).join("."));
            let (key, table) = match args.take() {
                Some(args) => (format!("{key}#{}", self.tables.len()), TableName::Function(key, args.args)),
                None => (key, TableName::Written(written)),
            };
            *name = vec![quoted(&key)].into();
            self.tables.insert(key, table);
        } else if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            table_with_joins.joins.iter().for_each(|join| self.mentions.add_keys_of(join));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        select.from.iter().flat_map(|table| &table.joins).for_each(|join| self.mentions.add_keys_of(join));
        for item in &select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item {
                self.mentions.add(&parts_of(name).cloned().chain([Ident::new("*")]).collect_vec(), 1);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(path) = path_of(expr) {
            self.mentions.add(path, 1);
        } else if is_call_of(expr, PERIOD) {
            self.mentions.add(&[Ident::new(DATETIME)], 1);
        } else if is_call_of(expr, INTERPOLATE) {
            [DATETIME, INTERPOLATION_COLUMN].into_iter().for_each(|name| self.mentions.add(&[Ident::new(name)], 1));
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn parts_of(name: &ObjectName) -> impl Iterator<Item = &Ident> {
    name.0.iter().filter_map(|part| part.as_ident())
}

/// An expression without an alias is named as it is written.
fn name_columns(body: &mut SetExpr) {
    match body {
        SetExpr::SetOperation { left, .. } => name_columns(left),
        SetExpr::Query(query) => name_columns(&mut query.body),
        SetExpr::Select(select) => {
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(expr) = item
                    && path_of(expr).is_none()
                {
                    *item = SelectItem::ExprWithAlias { alias: quoted(expr.to_string()), expr: expr.clone() };
                }
            }
        }
        _ => {}
    }
}
