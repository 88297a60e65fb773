//! A terminal emulator, and pictures of its screen. It reads no file, and draws with a font of its own.

mod animation;
mod emulator;
mod keys;
mod raster;
mod recording;
mod screen;
mod style;
mod svg;
mod terminfo;

pub use animation::gif;
pub use emulator::Emulator;
pub use keys::{key, key_names};
pub use raster::{describe_picture, png, proportion};
pub use recording::{Frame, Recording};
pub use screen::{Screen, Span};
pub use style::{Colour, Style, coloured};
pub use svg::svg;
pub use terminfo::{TERM, terminfo};
