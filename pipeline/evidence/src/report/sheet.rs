//! `contact-sheet.svg`: a run's pictures on one sheet.

use maud::html;
use proofrun_model::PairEntry;
use proofrun_model::text::one_line;

use super::model::{Picture, ReportModel};

const MAX_PICTURES: usize = 48;
const MAX_BYTES: u64 = 16 << 20;
const COLUMNS: usize = 3;
/// The width of a picture on the sheet, in pixels.
const TILE: usize = 520;
const CAPTION: usize = 22;
const GAP: usize = 20;
const CAPTION_CHARACTERS: usize = 66;

/// One picture on the sheet.
struct Tile {
    caption: String,
    height: usize,
    /// The picture itself, as a `data:` URL.
    url: String,
}

impl Tile {
    /// Makes the tile for one of a pair's pictures, if that fits into the `room` bytes that are left.
    fn new(model: &ReportModel, word: &str, entry: &PairEntry, picture: &Picture, room: &mut u64) -> Option<Tile> {
        let caption = one_line(format!("{word} · {} · {}", entry.id, picture.name));
        let shape = proofrun_screen::proportion(&model.excerpt(&picture.path, 1 << 20)).unwrap_or(0.75).min(1.5);
        Some(Tile {
            caption: caption.chars().take(CAPTION_CHARACTERS).collect(),
            height: (TILE as f64 * shape) as usize,
            url: model.embedded(&picture.path, room)?,
        })
    }
}

/// Chooses the pictures. A pair that needs a look is shown as it was on the base too.
fn tiles(model: &ReportModel) -> Vec<Tile> {
    let mut sides = Vec::new();
    for pair in model.by_interest().into_iter().filter(|pair| model.has_pictures(pair.entry)) {
        if let Some(before) = pair.before
            && pair.needs_a_look()
        {
            sides.push(("before", before));
        }
        sides.push((pair.word(), pair.entry));
    }
    let mut room = MAX_BYTES;
    sides
        .into_iter()
        .flat_map(|(word, entry)| model.pictures(entry).into_iter().map(move |picture| (word, entry, picture)))
        .take(MAX_PICTURES)
        .filter_map(|(word, entry, picture)| Tile::new(model, word, entry, &picture, &mut room))
        .collect()
}

/// Draws the sheet. Returns `None` if the run has no pictures.
pub(crate) fn contact_sheet(model: &ReportModel) -> Option<String> {
    let tiles = tiles(model);
    if tiles.is_empty() {
        return None;
    }
    let mut tops = vec![GAP];
    for row in tiles.chunks(COLUMNS) {
        tops.push(tops[tops.len() - 1] + CAPTION + row.iter().map(|tile| tile.height).max().unwrap_or(0) + GAP);
    }
    let (width, height) = (GAP + (TILE + GAP) * tiles.len().min(COLUMNS), tops[tops.len() - 1]);
    let sheet = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 " (width) " " (height)}
            font-family="monospace" font-size="13" {
            rect width=(width) height=(height) fill="#eef0f4" {}
            @for (index, Tile { caption, height, url }) in tiles.iter().enumerate() {
                @let (x, y) = (GAP + index % COLUMNS * (TILE + GAP), tops[index / COLUMNS]);
                "\n"
                text x=(x) y=(y + 12) fill="#1c2230" { (caption) }
                image x=(x) y=(y + CAPTION) width=(TILE) height=(height) href=(url) {}
            }
        }
        "\n"
    };
    Some(sheet.into_string())
}
