//! `contact-sheet.svg`: a run's pictures on one sheet.

use maud::html;
use proofrun_model::text::one_line;

use super::ReportModel;

const MAX_PICTURES: usize = 48;
const MAX_BYTES: u64 = 16 << 20;
const COLUMNS: usize = 3;
const TILE: usize = 520;
const CAPTION: usize = 22;
const GAP: usize = 20;
const CAPTION_CHARACTERS: usize = 66;

/// `None` where there are no pictures.
pub(crate) fn contact_sheet(story: &ReportModel) -> Option<String> {
    let mut room = MAX_BYTES;
    let pairs = story.by_interest().into_iter().filter(|pair| story.has_pictures(pair.entry));
    let sides = pairs.flat_map(|pair| {
        pair.before
            .filter(|_| pair.needs_a_look())
            .map(|before| ("before", before))
            .into_iter()
            .chain([(pair.word(), pair.entry)])
    });
    let pictures =
        sides.flat_map(|(word, entry)| story.pictures(entry).into_iter().map(move |picture| (word, entry, picture)));
    let tiles: Vec<(String, usize, String)> = pictures
        .take(MAX_PICTURES)
        .filter_map(|(word, entry, picture)| {
            let caption = one_line(format!("{word} · {} · {}", entry.id, picture.name));
            let shape = proofrun_screen::proportion(&story.excerpt(&picture.path, 1 << 20)).unwrap_or(0.75).min(1.5);
            Some((
                caption.chars().take(CAPTION_CHARACTERS).collect(),
                (TILE as f64 * shape) as usize,
                story.embedded(&picture.path, &mut room)?,
            ))
        })
        .collect();
    let mut tops = vec![GAP];
    for row in tiles.chunks(COLUMNS) {
        tops.push(tops[tops.len() - 1] + CAPTION + row.iter().map(|(_, height, _)| *height).max().unwrap_or(0) + GAP);
    }
    let (width, height) = (GAP + (TILE + GAP) * tiles.len().min(COLUMNS), tops[tops.len() - 1]);
    let sheet = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 " (width) " " (height)}
            font-family="monospace" font-size="13" {
            rect width=(width) height=(height) fill="#eef0f4" {}
            @for (index, (caption, height, url)) in tiles.iter().enumerate() {
                @let (x, y) = (GAP + index % COLUMNS * (TILE + GAP), tops[index / COLUMNS]);
                "\n"
                text x=(x) y=(y + 12) fill="#1c2230" { (caption) }
                image x=(x) y=(y + CAPTION) width=(TILE) height=(height) href=(url) {}
            }
        }
        "\n"
    };
    (!tiles.is_empty()).then(|| sheet.into_string())
}
