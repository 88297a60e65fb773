//! The project's file of earlier runs, history format 1.

use std::collections::HashMap;
use std::path::PathBuf;

use proofrun_config::Places;
use proofrun_model::{Counts, Digest, Manifest, RunRecord, Status, Verdict};
use proofrun_scan::Cleared;
use proofrun_system::Interrupt;
use rusqlite::{Connection, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::{Database, DatabaseError};

/// Each pair's result is kept for this many runs.
const DETAILED: i64 = 100;
const TABLES: &str = "
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started_at TEXT NOT NULL, duration_ms REAL NOT NULL, commit_name TEXT, dirty INTEGER NOT NULL,
        source TEXT, suite TEXT, as_declared INTEGER NOT NULL, strict INTEGER NOT NULL, verdict TEXT NOT NULL,
        pass INTEGER NOT NULL, fail INTEGER NOT NULL, skip INTEGER NOT NULL, blocked INTEGER NOT NULL, evidence_digest TEXT NOT NULL);
    CREATE TABLE results (
        run INTEGER, pair TEXT, status TEXT NOT NULL, reason TEXT, duration_ms REAL, PRIMARY KEY (run, pair)) WITHOUT ROWID;
    CREATE TABLE latest (pair TEXT PRIMARY KEY, status TEXT NOT NULL, duration_ms REAL) WITHOUT ROWID";

/// The runs whose subject came from a quick build. A file without this table has none that are known.
const QUICK_RUNS: &str = "CREATE TABLE IF NOT EXISTS quick_runs (quick_run INTEGER PRIMARY KEY)";
/// Each run, and whether it is among those.
const RUNS: &str = "(SELECT *, id IN quick_runs AS quick FROM runs) AS runs";

pub struct History<'a> {
    file: PathBuf,
    note: &'a dyn Fn(&str),
    interrupt: Interrupt,
}

#[derive(Serialize)]
pub struct PastRun {
    pub number: i64,
    pub started_at: String,
    pub duration_ms: f64,
    pub commit: Option<String>,
    pub dirty: bool,
    pub strict: bool,
    pub quick: bool,
    pub verdict: Verdict,
    pub counts: Counts,
    pub evidence_digest: String,
}

#[derive(Serialize)]
pub struct PastResult {
    pub run: PastRun,
    pub status: Status,
    pub reason: Option<String>,
    pub duration_ms: Option<f64>,
}

/// How a pair last ended, and how long it last took.
pub struct Latest {
    pub has_passed: bool,
    pub duration_ms: Option<f64>,
}

/// Reads an enum that is stored by its name.
fn word<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    serde_json::from_value(row.get::<_, String>(column)?.into()).map_err(|_| rusqlite::Error::InvalidQuery)
}

fn past_run(row: &Row) -> rusqlite::Result<PastRun> {
    let count = |column| row.get::<_, u32>(column).map(|count| count as usize);
    Ok(PastRun {
        number: row.get("id")?,
        started_at: row.get("started_at")?,
        duration_ms: row.get("duration_ms")?,
        commit: row.get("commit_name")?,
        dirty: row.get("dirty")?,
        strict: row.get("strict")?,
        quick: row.get("quick")?,
        verdict: word(row, "verdict")?,
        counts: Counts { pass: count("pass")?, fail: count("fail")?, skip: count("skip")?, blocked: count("blocked")? },
        evidence_digest: row.get("evidence_digest")?,
    })
}

impl<'a> History<'a> {
    /// The history of the project. `note` is told if the file was damaged.
    pub fn of(places: &Places, note: &'a dyn Fn(&str)) -> History<'a> {
        History { file: places.state().join("history.sqlite"), note, interrupt: Interrupt::default() }
    }

    /// Lets `interrupt` end a wait for another run's lock.
    pub fn with_interrupt(self, interrupt: &Interrupt) -> History<'a> {
        History { interrupt: interrupt.clone(), ..self }
    }

    fn transact<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T, DatabaseError> {
        let damaged = |aside: &std::path::Path| {
            (self.note)(&format!("the history was damaged, and starts anew; the old file is {}", aside.display()))
        };
        Database { file: &self.file, tables: TABLES, is_durable: true, interrupt: &self.interrupt }.transact(
            &damaged,
            |connection| {
                connection.execute(QUICK_RUNS, ())?;
                work(connection)
            },
        )
    }

    fn query<T>(
        &self,
        sql: &str,
        values: impl Params + Copy,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, DatabaseError> {
        if !self.file.exists() {
            return Ok(Vec::new());
        }
        self.transact(|connection| connection.prepare(sql)?.query_map(values, read)?.collect())
    }

    /// The latest runs. Here and in the queries below, the newest comes first.
    pub fn runs(&self, limit: u32) -> Result<Vec<PastRun>, DatabaseError> {
        self.query(&format!("SELECT * FROM {RUNS} ORDER BY id DESC LIMIT ?"), [limit], past_run)
    }

    pub fn results_of(&self, pair: &str, limit: u32) -> Result<Vec<PastResult>, DatabaseError> {
        let sql = &format!(
            "SELECT runs.*, status, reason, results.duration_ms AS own_ms FROM {RUNS}
             CROSS JOIN results ON run = id AND pair = ? ORDER BY id DESC LIMIT ?"
        );
        self.query(sql, (pair, limit), |row| {
            Ok(PastResult {
                run: past_run(row)?,
                status: word(row, "status")?,
                reason: row.get("reason")?,
                duration_ms: row.get("own_ms")?,
            })
        })
    }

    /// Runs of this very commit, with its own suite, images and subject.
    pub fn of_commit(&self, commit: &str) -> Result<Vec<PastRun>, DatabaseError> {
        self.query(
            &format!("SELECT * FROM {RUNS} WHERE commit_name = ? AND NOT dirty AND as_declared ORDER BY id DESC"),
            [commit],
            past_run,
        )
    }

    /// Runs of exactly these uncommitted files, with their own images and subject.
    pub fn of_files(&self, source: Digest, suite: Digest) -> Result<Vec<PastRun>, DatabaseError> {
        let sql = &format!("SELECT * FROM {RUNS} WHERE source = ? AND suite = ? AND as_declared ORDER BY id DESC");
        self.query(sql, [&*source.to_string(), &*suite.to_string()], past_run)
    }

    /// The pairs that failed in this run, and have not passed since.
    pub fn still_failing(&self, run: &PastRun) -> Result<Vec<String>, DatabaseError> {
        let sql = "SELECT pair FROM results JOIN latest USING (pair) WHERE run = ? AND results.status = 'fail' AND latest.status = 'fail'";
        self.query(sql, [run.number], |row| row.get(0))
    }

    pub fn latest(&self) -> Result<HashMap<String, Latest>, DatabaseError> {
        let read = |row: &Row| Ok((row.get(0)?, Latest { has_passed: row.get(1)?, duration_ms: row.get(2)? }));
        self.query("SELECT pair, status IN ('pass', 'skip'), duration_ms FROM latest", (), read).map(HashMap::from_iter)
    }

    pub fn add(&self, manifest: &Cleared<Manifest>) -> Result<(), DatabaseError> {
        let Manifest { run, verdict, counts, evidence_digest, .. } = &**manifest;
        proofrun_evidence::make_state_folder(self.file.parent().expect("a file has a folder"))?;
        let asked = &run.overrides;
        let is_of_these_files = run.suite.commit == run.source.commit;
        let as_declared = is_of_these_files && !asked.candidate && asked.images.is_empty() && asked.expect.is_none();
        let [pass, fail, skip, blocked] =
            [counts.pass, counts.fail, counts.skip, counts.blocked].map(|count| count as i64);
        let [source, suite] = [&run.source, &run.suite].map(|input| input.digest.map(String::from));
        let dirty = [&run.source, &run.suite].iter().any(|input| input.dirty == Some(true));
        let started_at = format!("{:.0}", run.started_at);
        let verdict = verdict.to_string();
        let evidence_digest = evidence_digest.to_string();
        self.transact(|connection| {
            let values = params![
                started_at,
                run.duration_ms,
                run.source.commit,
                dirty,
                source,
                suite,
                as_declared,
                asked.strict,
                verdict,
                pass,
                fail,
                skip,
                blocked,
                evidence_digest
            ];
            connection.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
            let id = connection.last_insert_rowid();
            if run.has_quick_build() {
                connection.execute("INSERT OR IGNORE INTO quick_runs VALUES (?)", [id])?;
            }
            // Under --expect, a pass is a failure.
            if asked.expect.is_none() {
                add_results(connection, id, run)?;
            }
            connection.execute("DELETE FROM results WHERE run <= ?", [id - DETAILED]).map(drop)
        })
    }
}

/// Adds the result of each pair that ran or was blocked in the run with this `id`.
fn add_results(connection: &Connection, id: i64, run: &RunRecord) -> rusqlite::Result<()> {
    let mut add_result = connection.prepare("INSERT INTO results VALUES (?, ?, ?, ?, ?)")?;
    let mut set_latest = connection.prepare(
        "INSERT INTO latest VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET status = ?2, duration_ms = coalesce(?3, duration_ms)",
    )?;
    for pair in &run.pairs {
        if pair.reused || pair.path.is_none() && pair.status != Status::Blocked {
            continue;
        }
        let status = pair.status.to_string();
        let reason = pair.reason.map(|reason| reason.to_string());
        add_result.execute(params![id, pair.id, status, reason, pair.duration_ms])?;
        // What another commit's subject did says nothing about the files here.
        if run.suite.commit == run.source.commit {
            set_latest.execute(params![pair.id, status, pair.duration_ms])?;
        }
    }
    Ok(())
}
