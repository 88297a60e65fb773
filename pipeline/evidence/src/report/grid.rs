//! Pairs laid out by scenario and fixture.

use std::collections::{BTreeMap, BTreeSet};

use proofrun_model::{Change, Status};

use super::ReportModel;
use super::story::Row;

/// With more empty cells than this, scenarios get a grid for each set of fixtures.
const MAX_EMPTY: usize = 500;
/// A browser can leave a grid that is out of view undrawn, but not a part of one.
const MAX_ROWS: usize = 100;

pub(super) struct Grid<'a> {
    /// The empty name stands for no fixture.
    pub fixtures: Vec<&'a str>,
    pub scenarios: Vec<(&'a str, Vec<Option<Row<'a>>>)>,
}

type Scenario<'a> = (&'a str, BTreeMap<&'a str, Row<'a>>);

/// Scenarios that need a look come first.
pub(super) fn grids<'a>(story: &ReportModel<'a>, max_columns: usize) -> Vec<Grid<'a>> {
    let mut scenarios: BTreeMap<&str, BTreeMap<&str, Row>> = BTreeMap::new();
    for pair in story.pairs() {
        let (scenario, fixture) = pair
            .entry
            .id
            .split_once('@')
            .unwrap_or_else(|| pair.entry.id.split_at(pair.entry.id.find('#').unwrap_or(pair.entry.id.len())));
        scenarios.entry(scenario).or_default().insert(fixture, pair);
    }
    let fixtures: BTreeSet<&str> = scenarios.values().flat_map(|row| row.keys().copied()).collect();
    let is_sparse = scenarios.len() * fixtures.len() - story.pairs().count() > MAX_EMPTY;
    let mut groups: BTreeMap<Vec<&str>, Vec<Scenario>> = BTreeMap::new();
    for (name, row) in scenarios {
        let columns = if is_sparse { row.keys().copied().collect() } else { Vec::new() };
        groups.entry(columns).or_default().push((name, row));
    }

    let (mut grids, all) = (Vec::new(), Vec::from_iter(fixtures));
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

impl Row<'_> {
    /// One word for its cell.
    pub fn word(&self) -> &'static str {
        match (self.change(), self.entry.status) {
            (Some(Change::Fixed), _) => "fixed",
            (Some(Change::ReRecorded), _) => "re-recorded",
            (Some(Change::Broken), _) => "broken",
            (_, Status::Pass) => "pass",
            (_, Status::Fail) => "fail",
            (_, Status::Skip) => "skip",
            (_, Status::Blocked) => "blocked",
        }
    }
}
