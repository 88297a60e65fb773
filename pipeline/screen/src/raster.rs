//! A screen as pixels. The font is built in, so a picture is the same on every machine.

use std::collections::HashMap;
use std::ops::Range;

use ab_glyph::{Font, FontRef, ScaleFont, point};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{Rgb, RgbImage};

use crate::style::{PAPER, TITLE_BAR};
use crate::title::title;
use crate::{Colour, Screen, Span};

/// A screen with more cells than this is drawn with smaller ones, to bound the picture's memory.
const MANY_CELLS: usize = 10_000;
/// The number of shades in a glyph's edges. They are few, so that a frame's colours mostly fit into a GIF's palette as
/// they are.
const SHADES: f32 = 7.0;

/// The pixels of a character: the offsets of each from the cell's corner, and how much of it is covered.
type Glyph = Vec<(i32, i32, u8)>;

/// A picture of a screen, whose rows can be drawn one at a time.
pub(crate) struct Canvas {
    pub pixels: RgbImage,
    /// The width and height of a cell, in pixels.
    cell: (u32, u32),
    /// The regular font, the bold one, and one with more symbols.
    fonts: [FontRef<'static>; 3],
    glyphs: HashMap<(char, bool), Glyph>,
}

impl Canvas {
    /// Draws an empty screen of `rows` rows under its title bar. `height` is that of a cell, in pixels.
    pub fn new(screen: &Screen, rows: usize, command: &str, height: u32) -> Canvas {
        let height = if screen.columns * rows > MANY_CELLS { 15 } else { height };
        let fonts = [dejavu::sans_mono::regular(), dejavu::sans_mono::bold(), dejavu::sans::regular()];
        let fonts = fonts.map(|font| FontRef::try_from_slice(font).expect("a built-in font"));
        let width = fonts[0].as_scaled(height as f32).h_advance(fonts[0].glyph_id('m')).round() as u32;
        let mut canvas = Canvas { pixels: RgbImage::default(), cell: (width, height), fonts, glyphs: HashMap::new() };
        let size = (screen.columns as u32 * width + 2 * canvas.margin(), canvas.top_of(rows) + canvas.margin());
        canvas.pixels = RgbImage::from_pixel(size.0, size.1, Rgb(PAPER.0));
        let bar = canvas.top_of(0) - canvas.margin();
        canvas.fill(0..size.0, 0..bar, TITLE_BAR);
        canvas.draw_at((bar - height) / 2, &title(command, screen.columns));
        canvas
    }

    fn margin(&self) -> u32 {
        self.cell.1 * 2 / 3
    }

    /// Returns the y coordinate at which a row starts.
    pub fn top_of(&self, row: usize) -> u32 {
        self.cell.1 * (1 + row as u32) + 2 * self.margin()
    }

    /// Draws a row over whatever it showed before.
    pub fn draw(&mut self, row: usize, spans: &[Span]) {
        self.fill(0..self.pixels.width(), self.top_of(row)..self.top_of(row + 1), PAPER);
        self.draw_at(self.top_of(row), spans);
    }

    fn draw_at(&mut self, top: u32, spans: &[Span]) {
        let (width, height) = self.cell;
        let margin = self.margin();
        let across =
            |span: &Span| margin + span.column as u32 * width..margin + (span.column + span.width) as u32 * width;
        for span in spans {
            self.fill(across(span), top..top + height, span.style.paper);
        }
        for span @ Span { style, .. } in spans {
            for (character, left) in span.text.chars().zip(across(span).step_by(width as usize)) {
                let outline = || outline(&self.fonts, character, style.bold, height);
                for (x, y, share) in self.glyphs.entry((character, style.bold)).or_insert_with(outline) {
                    let slant = if style.italic { (height as i32 * 3 / 5 - *y) / 5 } else { 0 };
                    let (x, y) = (left.wrapping_add_signed(*x + slant), top.wrapping_add_signed(*y));
                    if let Some(pixel) = self.pixels.get_pixel_mut_checked(x, y) {
                        pixel.0 = style.ink.over(Colour(pixel.0), *share).0;
                    }
                }
            }
            let lines = [(style.underline, height * 7 / 8), (style.strikethrough, height / 2)];
            for (_, y) in lines.into_iter().filter(|(is_drawn, _)| *is_drawn) {
                self.fill(across(span), top + y..top + y + height.div_ceil(24), style.ink);
            }
        }
    }

    fn fill(&mut self, across: Range<u32>, down: Range<u32>, colour: Colour) {
        for y in down {
            for x in across.clone() {
                self.pixels.put_pixel(x, y, Rgb(colour.0));
            }
        }
    }
}

/// Rasterises a character in the first font that has it. It is cut to its row, so that a row can be drawn again alone.
fn outline(fonts: &[FontRef; 3], character: char, bold: bool, height: u32) -> Glyph {
    let choices = [&fonts[usize::from(bold)], &fonts[0], &fonts[2]];
    let font = choices.into_iter().find(|font| font.glyph_id(character).0 != 0).unwrap_or(&fonts[0]);
    let baseline = point(0.0, fonts[0].as_scaled(height as f32).ascent().round());
    let mut glyph = Glyph::new();
    if let Some(shape) = font.outline_glyph(font.glyph_id(character).with_scale_and_position(height as f32, baseline)) {
        let corner = shape.px_bounds().min;
        shape.draw(|x, y, covered| {
            let share = ((covered * SHADES).round() / SHADES * 255.0) as u8;
            glyph.push((corner.x as i32 + x as i32, corner.y as i32 + y as i32, share));
        });
    }
    glyph.retain(|(_, y, share)| *share > 0 && (0..height as i32).contains(y));
    glyph
}

/// Draws a screen as a PNG. It has twice the usual size, so that it is sharp on a dense display.
pub fn png(screen: &Screen, command: &str) -> Vec<u8> {
    let mut canvas = Canvas::new(screen, screen.used_rows(), command, 35);
    for (row, spans) in screen.rows[..screen.used_rows()].iter().enumerate() {
        canvas.draw(row, spans);
    }
    let mut file = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut file, CompressionType::Level(2), FilterType::NoFilter);
    canvas.pixels.write_with_encoder(encoder).expect("writing to memory cannot fail");
    file
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::describe_picture;
    use crate::emulator::tests::after;

    #[test]
    fn a_png_has_the_colours_of_its_cells_and_differs_with_its_text() {
        let picture = |output: &str| png(&after(output.as_bytes()).screen(), "c");
        let pixels = image::load_from_memory(&picture("\x1b[38;2;1;2;250mH\x1b[48;2;9;200;9m ")).unwrap().into_rgb8();
        let count = |colour| pixels.pixels().filter(|pixel| pixel.0 == colour).count();
        assert!(count([1, 2, 250]) > 50);
        assert_eq!(count([9, 200, 9]), 18 * 35);
        assert_ne!(picture("a"), picture("b"));
        assert_eq!(describe_picture(&picture("a")).unwrap(), "226 by 139 pixels");
    }
}
