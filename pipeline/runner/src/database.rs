//! proofrun's own SQLite files, which several runs use at once.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

const VERSION: u32 = 1;

pub(crate) struct Database<'a> {
    pub file: &'a Path,
    pub tables: &'a str,
    /// Whether a write must outlive a power cut.
    pub is_durable: bool,
}

impl Database<'_> {
    /// Runs `work` as one transaction. A damaged file is moved aside, `damaged` is told where, and `work` gets a new one.
    pub fn transact<T>(
        &self,
        damaged: &dyn Fn(&Path),
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, String> {
        let shown = |error: &dyn std::fmt::Display| format!("cannot use {}: {error}", self.file.display());
        // Not SQLite's own lock, because only one run may find the file damaged.
        let _turn = File::create(self.file.with_extension("lock"))
            .and_then(|lock| lock.lock().map(|()| lock))
            .map_err(|error| shown(&error))?;
        let outcome = match self.attempt(&work) {
            Err(error) if is_damage(&error) => {
                let aside = self.file.with_extension(format!("damaged-{}", jiff::Timestamp::now().as_millisecond()));
                fs::rename(self.file, &aside).map_err(|error| shown(&error))?;
                damaged(&aside);
                self.attempt(&work)
            }
            outcome => outcome,
        };
        outcome.map_err(|error| shown(&error))?.ok_or_else(|| shown(&"a later version of proofrun wrote it"))
    }

    fn attempt<T>(&self, work: &impl Fn(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<Option<T>> {
        let mut connection = Connection::open(self.file)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.pragma_update(None, "synchronous", if self.is_durable { "NORMAL" } else { "OFF" })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Deferred)?;
        match transaction.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => transaction.execute_batch(&format!("{}; PRAGMA user_version = {VERSION}", self.tables))?,
            VERSION => {}
            _ => return Ok(None),
        }
        let value = work(&transaction)?;
        transaction.commit().map(|()| Some(value))
    }
}

/// As against a full disk, a lock or a missing permission.
fn is_damage(error: &rusqlite::Error) -> bool {
    error
        .sqlite_error_code()
        .is_none_or(|code| matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown))
}
