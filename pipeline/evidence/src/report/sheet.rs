//! `contact-sheet.svg`: a run's pictures on one sheet.

use maud::html;
use proofrun_model::text::one_line;

use super::Story;

const MAX_PICTURES: usize = 48;
const MAX_BYTES: u64 = 16 << 20;
const COLUMNS: usize = 3;
const TILE: (usize, usize) = (520, 380);
const GAP: usize = 20;
const CAPTION_CHARACTERS: usize = 66;

/// `None` where there are no pictures.
pub(crate) fn contact_sheet(story: &Story) -> Option<String> {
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
    let tiles: Vec<(String, String)> = pictures
        .take(MAX_PICTURES)
        .filter_map(|(word, entry, picture)| {
            let caption = one_line(format!("{word}  {}  {}", entry.id, picture.name));
            Some((caption.chars().take(CAPTION_CHARACTERS).collect(), story.embedded(&picture.path, &mut room)?))
        })
        .collect();
    let (across, down) = (TILE.0 + GAP, TILE.1 + GAP);
    let (width, height) = (GAP + across * tiles.len().min(COLUMNS), GAP + down * tiles.len().div_ceil(COLUMNS));
    let sheet = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 " (width) " " (height)}
            font-family="monospace" font-size="13" xml:space="preserve" {
            rect width=(width) height=(height) fill="#eef0f4" {}
            @for (index, (caption, url)) in tiles.iter().enumerate() {
                @let (x, y) = (GAP + index % COLUMNS * across, GAP + index / COLUMNS * down);
                "\n"
                text x=(x) y=(y + 12) fill="#1c2230" { (caption) }
                image x=(x) y=(y + 22) width=(TILE.0) height=(TILE.1 - 22) preserveAspectRatio="xMinYMin" href=(url) {}
            }
        }
        "\n"
    };
    (!tiles.is_empty()).then(|| sheet.into_string())
}
