//! The rows of a SQLite database with their columns' names, which may say that a value is secret.
//!
//! In the file, those names stand only in the schema. Only the part of a row that lies on its own page is read.

use std::collections::HashSet;
use std::io;

const INTERIOR: u8 = 0x05;
const LEAF: u8 = 0x0d;
/// The size of the file's header, with which the first page starts.
const FILE_HEADER: usize = 100;
/// A table is read only if its definition has one of these words.
const TELLING: [&str; 8] = ["pass", "pwd", "secret", "token", "_key", "apikey", "cred", "value"];

/// One value of a row.
enum Cell<'a> {
    Number(u64),
    Text(&'a [u8]),
    Other,
}

/// Gives `visit` each page of rows as lines of JSON. `page` reads a page by its number. Damage only ends a table early.
pub(super) fn each_page_as_json(
    page: &mut dyn FnMut(u32) -> Option<Vec<u8>>,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut seen = HashSet::new();
    let mut tables = Vec::new();
    each_leaf(1, page, &mut seen, |rows| {
        for row in rows {
            if let [Cell::Text(b"table"), _, _, Cell::Number(root), Cell::Text(sql)] = row[..] {
                let sql = String::from_utf8_lossy(sql).to_lowercase();
                if TELLING.iter().any(|word| sql.contains(word)) {
                    tables.push((root as u32, columns_of(&sql)));
                }
            }
        }
        Ok(())
    })?;
    for (root, columns) in tables {
        each_leaf(root, page, &mut seen, |rows| {
            let mut json = String::new();
            for row in rows {
                let fields = columns.iter().zip(row).filter_map(|(name, cell)| match cell {
                    Cell::Text(text) => Some((name.clone(), String::from_utf8_lossy(text).into())),
                    _ => None,
                });
                json += &format!("{}\n", serde_json::Value::Object(fields.collect()));
            }
            visit(json.as_bytes())
        })?;
    }
    Ok(())
}

/// Returns the columns' names, which are the first word of each part of `CREATE TABLE name (…)`.
fn columns_of(sql: &str) -> Vec<String> {
    let mut depth = 0;
    let parts = sql.split_once('(').unwrap_or_default().1.split(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    });
    parts
        .map(|part| {
            part.split_whitespace()
                .next()
                .unwrap_or_default()
                .trim_matches(|character: char| !character.is_alphanumeric())
                .into()
        })
        .collect()
}

/// Walks a table's b-tree from the page `root`, and gives `visit` the rows of each leaf. Pages in `seen` are skipped.
fn each_leaf(
    root: u32,
    page: &mut dyn FnMut(u32) -> Option<Vec<u8>>,
    seen: &mut HashSet<u32>,
    mut visit: impl FnMut(Vec<Vec<Cell>>) -> io::Result<()>,
) -> io::Result<()> {
    let mut pending = vec![root];
    while let Some(number) = pending.pop() {
        if !seen.insert(number) {
            continue;
        }
        let Some(bytes) = page(number) else { continue };
        let header = &bytes[if number == 1 { FILE_HEADER } else { 0 }..];
        let count = usize::from(u16::from_be_bytes([header[3], header[4]]));
        let places = header[if header[0] == LEAF { 8 } else { 12 }..].as_chunks().0.iter().take(count);
        let cells = places.filter_map(|place| bytes.get(usize::from(u16::from_be_bytes(*place))..));
        match header[0] {
            LEAF => {
                // In a damaged page, every cell may be the same long one.
                let rows: Vec<Vec<Cell>> = cells.filter_map(row_of).collect();
                let text: usize =
                    rows.iter().flatten().map(|cell| if let Cell::Text(text) = cell { text.len() } else { 0 }).sum();
                if text <= 2 * bytes.len() {
                    visit(rows)?;
                }
            }
            INTERIOR => pending.extend(
                cells.chain([&header[8..]]).filter_map(|cell| cell.first_chunk().copied().map(u32::from_be_bytes)),
            ),
            _ => {}
        }
    }
    Ok(())
}

/// Parses a leaf's cell. It has the row's size and id, the size of a header, a type for each value, and then the
/// values.
fn row_of(mut cell: &[u8]) -> Option<Vec<Cell<'_>>> {
    const MOST_COLUMNS: usize = 200;
    const LONGEST_VALUE: usize = 4096;
    let _size = varint(&mut cell)?;
    let _id = varint(&mut cell)?;
    let record = cell;
    let (mut types, mut values) = record.split_at_checked(varint(&mut cell)? as usize)?;
    varint(&mut types)?;
    let mut row = Vec::new();
    while let Some(kind) = varint(&mut types)
        && row.len() < MOST_COLUMNS
    {
        let length = match kind {
            0..=4 => kind,
            5 => 6,
            6 | 7 => 8,
            8..=11 => 0,
            _ => (kind - 12) / 2,
        } as usize;
        let Some((value, rest)) = values.split_at_checked(length) else { break };
        values = rest;
        row.push(match kind {
            1..=4 => Cell::Number(value.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))),
            13.. if kind % 2 == 1 => Cell::Text(&value[..length.min(LONGEST_VALUE)]),
            _ => Cell::Other,
        });
    }
    Some(row)
}

/// Takes one of SQLite's variable-length numbers off the front of `bytes`.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(9).position(|byte| *byte < 0x80).unwrap_or(8);
    let digits = bytes.split_off(..=last)?;
    Some(digits.iter().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}
