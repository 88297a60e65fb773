//! The files under `/proc` and `/sys` through which the kernel is configured.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::{Operation, Result};

/// Writes `value` to a kernel control file, which must exist.
pub(crate) fn set(path: impl AsRef<Path>, value: impl Display) -> Result<()> {
    let path = path.as_ref();
    let value = value.to_string();
    let written = File::options().write(true).open(path).and_then(|mut file| file.write_all(value.as_bytes()));
    written.to(format_args!("write {}", path.display()))
}
