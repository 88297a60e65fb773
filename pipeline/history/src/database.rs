//! proofrun's own SQLite files, which several runs use at once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use proofrun_model::{Doing, IoFailure};
use proofrun_system::{Access, Interrupt, lock};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error(transparent)]
    Io(#[from] IoFailure),
    #[error("cannot use {}: {cause}", file.display())]
    Sqlite { file: PathBuf, cause: rusqlite::Error },
    #[error("cannot use {}: a later version of proofrun wrote it", .0.display())]
    TooNew(PathBuf),
}

pub struct Database<'a> {
    pub file: &'a Path,
    /// The SQL that creates the tables in a new file.
    pub tables: &'a str,
    /// Whether a write must outlive a power cut.
    pub is_durable: bool,
    pub interrupt: &'a Interrupt,
}

impl Database<'_> {
    /// Runs `work` as one transaction. A damaged file is moved aside, `damaged` is told where, and `work` gets a new one.
    pub fn transact<T>(
        &self,
        damaged: &dyn Fn(&Path),
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, DatabaseError> {
        // This is not SQLite's own lock, because only one run may find the file damaged.
        let lock_file = File::create(self.file.with_extension("lock")).doing("use", self.file)?;
        lock(&lock_file, Access::Exclusive, self.interrupt, "the project's earlier results").doing("use", self.file)?;
        let outcome = match self.attempt(&work) {
            Err(error) if is_damage(&error) => {
                let aside = self.file.with_extension(format!("damaged-{}", jiff::Timestamp::now().as_millisecond()));
                fs::rename(self.file, &aside).doing("use", self.file)?;
                damaged(&aside);
                self.attempt(&work)
            }
            outcome => outcome,
        };
        match outcome {
            Ok(Some(value)) => Ok(value),
            Ok(None) => Err(DatabaseError::TooNew(self.file.into())),
            Err(cause) => Err(DatabaseError::Sqlite { file: self.file.into(), cause }),
        }
    }

    /// Returns `None` for a file of a version that this proofrun does not know.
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

/// Whether the file itself is corrupt. A full disk, a lock or a missing permission is not damage.
fn is_damage(error: &rusqlite::Error) -> bool {
    error
        .sqlite_error_code()
        .is_none_or(|code| matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown))
}
