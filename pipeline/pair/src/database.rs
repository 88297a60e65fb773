//! Queries a copy of a SQLite database, so that the sandbox's own is never opened.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use proofrun_cache::Cache;
use proofrun_model::{Doing, Found, Limits, Query, inside};
use proofrun_sandbox::Sandbox;
use proofrun_step::StageError;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde_json::Value;

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

pub(crate) struct Rows {
    columns: Vec<String>,
    pub values: Vec<Vec<Value>>,
}

impl Rows {
    /// Each row as a line of JSON, in which a column's name labels its value.
    pub fn labelled(&self) -> String {
        let object = |row: &Vec<Value>| Value::Object(self.columns.iter().cloned().zip(row.iter().cloned()).collect());
        self.values.iter().map(|row| format!("{}\n", object(row))).collect()
    }
}

/// Runs the query. The inner `Err` says why there are no rows.
pub(crate) fn rows(
    cache: &Cache,
    sandbox: &mut dyn Sandbox,
    query: &Query,
    cwd: &str,
    limits: Limits,
) -> Result<Result<Rows, String>, StageError> {
    let scratch = cache.scratch()?;
    let path = follow_links(sandbox, inside::join(cwd, &query.db))?;
    for suffix in ["", "-wal", "-journal"] {
        let copy = scratch.path().join(format!("db{suffix}"));
        match sandbox.read(&format!("{path}{suffix}"), limits.disk)? {
            Found::File { content: Some(content), .. } => fs::write(&copy, content).doing("write", &copy)?,
            Found::Nothing if !suffix.is_empty() => {}
            _ => return Ok(Err(format!("there is no database at {}{suffix}", query.db))),
        }
    }
    Ok(match ask(&scratch.path().join("db"), query, limits) {
        Ok(Some(rows)) => Ok(rows),
        Ok(None) => Err("a statement that can give no rows; is it misspelt?".into()),
        Err(error) => Err(format!("SQLite says: {error}")),
    })
}

/// Returns the path that `path` leads to if it is a link. SQLite keeps the write-ahead log beside that one.
fn follow_links(sandbox: &mut dyn Sandbox, mut path: String) -> Result<String, StageError> {
    for _ in 0..MAX_LINKS {
        let mut target = None;
        sandbox.export(&path, 0, &mut |stream| target = link_target(stream))?;
        let Some(target) = target else { break };
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        path = if target.starts_with('/') { target } else { format!("{folder}/{target}") };
    }
    Ok(path)
}

/// Returns the target of a tar's first entry, if that is a symbolic link.
fn link_target(stream: &mut dyn Read) -> Option<String> {
    let mut archive = tar::Archive::new(stream);
    let entry = archive.entries().ok()?.next()?.ok()?;
    if !entry.header().entry_type().is_symlink() {
        return None;
    }
    let target = entry.link_name_bytes()?;
    Some(String::from_utf8_lossy(&target).into_owned())
}

/// Runs the query on a copy of the database. That is the subject's work, so nothing in it may reach the host or run for ever.
///
/// It returns `None` for a statement with no columns, such as a pragma that SQLite does not know.
fn ask(file: &Path, query: &Query, limits: Limits) -> rusqlite::Result<Option<Rows>> {
    let mut connection = Connection::open(file)?;
    let started = Instant::now();
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    // Otherwise a misspelt column in double quotes is taken for a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, limits.output.clamp(1 << 20, 1 << 30) as i32)?;
    connection.progress_handler(10_000, Some(move || started.elapsed() > limits.timeout))?;
    connection.pragma_update(None, "query_only", true)?;
    let mut statement = connection.prepare(&query.sql)?;
    let width = statement.column_count();
    if width == 0 {
        return Ok(None);
    }
    let cells =
        |row: &Row| (0..width).map(|column| row.get_ref(column).map(cell)).collect::<rusqlite::Result<Vec<Value>>>();
    // A few more than were expected are enough to show.
    let most = query.rows.as_array().map_or(0, Vec::len) + 10;
    let columns = statement.column_names().map(String::from).collect();
    let values = statement.query_map([], cells)?.take(most).collect::<rusqlite::Result<_>>()?;
    Ok(Some(Rows { columns, values }))
}

fn cell(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}
