//! Pairs laid out by scenario and fixture.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{ReportModel, Row};

/// The most empty cells in one grid. With more, the scenarios get a grid for each set of fixtures.
const MAX_EMPTY: usize = 500;
/// The most rows in one grid. A browser can skip drawing a grid that is out of view, but not a part of one.
const MAX_ROWS: usize = 100;

/// A table of pairs, with a row for each scenario and a column for each fixture.
pub(super) struct Grid<'a> {
    /// The columns' names. The empty name stands for no fixture.
    pub fixtures: Vec<&'a str>,
    pub scenarios: Vec<(&'a str, Vec<Option<Row<'a>>>)>,
}

/// A scenario's name, and its pairs by fixture.
type Scenario<'a> = (&'a str, BTreeMap<&'a str, Row<'a>>);

/// Lays the pairs out in grids of at most `max_columns` fixtures. Scenarios that need a look come first.
pub(super) fn grids<'a>(model: &ReportModel<'a>, max_columns: usize) -> Vec<Grid<'a>> {
    let mut scenarios: BTreeMap<&str, BTreeMap<&str, Row>> = BTreeMap::new();
    for pair in model.pairs() {
        let (scenario, fixture) = row_and_column(&pair.entry.id);
        scenarios.entry(scenario).or_default().insert(fixture, pair);
    }
    let fixtures: BTreeSet<&str> = scenarios.values().flat_map(|row| row.keys().copied()).collect();
    let is_sparse = scenarios.len() * fixtures.len() - model.pairs().count() > MAX_EMPTY;
    let mut groups: BTreeMap<Vec<&str>, Vec<Scenario>> = BTreeMap::new();
    for (name, row) in scenarios {
        let columns = if is_sparse { row.keys().copied().collect() } else { Vec::new() };
        groups.entry(columns).or_default().push((name, row));
    }

    let mut grids = Vec::new();
    let all = Vec::from_iter(fixtures);
    for (own, mut scenarios) in groups {
        scenarios.sort_by_cached_key(|(_, row)| !row.values().any(Row::needs_a_look));
        for rows in scenarios.chunks(MAX_ROWS) {
            for columns in if is_sparse { &own } else { &all }.chunks(max_columns) {
                let cells = |(name, row): &Scenario<'a>| {
                    (*name, columns.iter().map(|fixture| row.get(fixture).copied()).collect::<Vec<_>>())
                };
                let scenarios = rows.iter().map(cells).filter(|(_, cells)| cells.iter().any(Option::is_some));
                grids.push(Grid { fixtures: columns.into(), scenarios: scenarios.collect() });
            }
        }
    }
    grids.sort_by_cached_key(|grid| {
        !grid.scenarios.iter().flat_map(|(_, cells)| cells).flatten().any(Row::needs_a_look)
    });
    grids
}

/// Splits a pair's id into its scenario and its fixture. Without a fixture, any `#` suffix names the column.
fn row_and_column(id: &str) -> (&str, &str) {
    id.split_once('@').unwrap_or_else(|| id.split_at(id.find('#').unwrap_or(id.len())))
}
