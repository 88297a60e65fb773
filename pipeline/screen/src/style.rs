//! Colours and text attributes, in the one dark theme that all pictures share.

use std::fmt;
use std::ops::Range;

use proofrun_model::text::printable;

/// A colour as red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Colour(pub [u8; 3]);

const fn hex(value: u32) -> Colour {
    Colour([(value >> 16) as u8, (value >> 8) as u8, value as u8])
}

pub(crate) const PAPER: Colour = hex(0x14171f);
pub(crate) const INK: Colour = hex(0xd9dee8);
pub(crate) const TITLE_BAR: Colour = hex(0x262b38);
pub(crate) const TITLE: Colour = hex(0x9aa3b5);
/// The sixteen basic colours of a terminal: eight normal ones, and then eight bright ones.
const BASIC: [u32; 16] = [
    0x2a2f3c, 0xf2707a, 0x6fd08c, 0xe8c46a, 0x6fa8f5, 0xcf92f0, 0x5fd0dc, 0xc4cad6, //
    0x737c90, 0xff949c, 0x94e8ab, 0xf7dc94, 0x98c3ff, 0xe2b4fa, 0x8fe6ee, 0xffffff,
];

impl Colour {
    fn of(colour: avt::Color) -> Colour {
        // The rest of xterm's palette is a cube of six levels, and 24 greys.
        let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
        match colour {
            avt::Color::RGB(avt::Rgb { r, g, b }) => Colour([r, g, b]),
            avt::Color::Indexed(index @ 0..16) => hex(BASIC[usize::from(index)]),
            avt::Color::Indexed(index @ 16..232) => Colour([36, 6, 1].map(|unit| level((index - 16) / unit % 6))),
            avt::Color::Indexed(index) => Colour([8 + 10 * (index - 232); 3]),
        }
    }

    /// Blends this colour over `below`. `share` is its opacity, out of 255.
    pub(crate) fn over(self, below: Colour, share: u8) -> Colour {
        let mix = |top: u8, below: u8| (u32::from(top) * u32::from(share) + u32::from(below) * u32::from(!share)) / 255;
        Colour(std::array::from_fn(|channel| mix(self.0[channel], below.0[channel]) as u8))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "#{:02x}{:02x}{:02x}", self.0[0], self.0[1], self.0[2])
    }
}

/// How text looks. `ink` is the colour of the characters, and `paper` that of the background.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Style {
    pub ink: Colour,
    pub paper: Colour,
    pub bold: bool,
    pub italic: bool,
    pub underline: bool,
    pub strikethrough: bool,
}

impl Style {
    pub const PLAIN: Style =
        Style { ink: INK, paper: PAPER, bold: false, italic: false, underline: false, strikethrough: false };

    pub(crate) fn of(pen: &avt::Pen) -> Style {
        let (ink, paper) = (pen.foreground().map_or(INK, Colour::of), pen.background().map_or(PAPER, Colour::of));
        let (ink, paper) = if pen.is_inverse() { (paper, ink) } else { (ink, paper) };
        Style {
            ink: if pen.is_faint() { ink.over(paper, 150) } else { ink },
            paper,
            bold: pen.is_bold(),
            italic: pen.is_italic(),
            underline: pen.is_underline(),
            strikethrough: pen.is_strikethrough(),
        }
    }

    /// Returns the CSS for what differs from plain text, or `None` if nothing does. `ink` names the property for the
    /// text's colour: `color`, or SVG's `fill`.
    pub fn css(&self, ink: &str) -> Option<String> {
        let mut parts = Vec::new();
        if self.ink != INK {
            parts.push(format!("{ink}:{}", self.ink));
        }
        if self.paper != PAPER {
            parts.push(format!("background:{}", self.paper));
        }
        let attributes = [
            (self.bold, "font-weight:bold"),
            (self.italic, "font-style:italic"),
            (self.strikethrough, "text-decoration:line-through"),
            (self.underline, "text-decoration:underline"),
        ];
        for (is_set, declaration) in attributes {
            if is_set {
                parts.push(declaration.into());
            }
        }
        if parts.is_empty() { None } else { Some(parts.join(";")) }
    }
}

/// Finds the first escape sequence that sets colours or attributes, such as `ESC [ 1;31 m`.
fn first_colour_code(bytes: &[u8]) -> Option<Range<usize>> {
    memchr::memmem::find_iter(bytes, b"\x1b[").find_map(|start| {
        let last = start + 2 + bytes[start + 2..].iter().position(|byte| !matches!(byte, b'0'..=b';'))?;
        (bytes[last] == b'm').then_some(start..last + 1)
    })
}

/// Splits output that went to no terminal into styled runs. Its colour codes are followed, and every other control byte
/// is shown as an escape.
pub fn coloured(mut bytes: &[u8]) -> Vec<(Style, String)> {
    let mut pen = avt::Terminal::new(2, 1).expect("the size is not zero");
    let mut parts = Vec::new();
    let mut style = Style::PLAIN;
    loop {
        let code = first_colour_code(bytes);
        let text = &bytes[..code.as_ref().map_or(bytes.len(), |code| code.start)];
        if !text.is_empty() {
            parts.push((style, printable(text)));
        }
        let Some(code) = code else { return parts };
        pen.feed(&*format!("{}\rx", String::from_utf8_lossy(&bytes[code.clone()])));
        style = pen.screen().row(0).map_or(style, |row| Style::of(row.cells()[0].pen()));
        bytes = &bytes[code.end..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_codes_are_followed_and_other_codes_are_shown() {
        let orange = Style { ink: hex(0xff8700), bold: true, ..Style::PLAIN };
        let expected = [(Style::PLAIN, "a".into()), (orange, "b\\x1b[2J".into()), (Style::PLAIN, "c\n".into())];
        assert_eq!(coloured(b"a\x1b[1;38;5;208mb\x1b[2J\x1b[mc\n"), expected);
    }
}
