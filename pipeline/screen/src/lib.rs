//! A terminal emulator, and pictures of its screen. It reads no file, and draws with a font of its own.

mod animation;
mod emulator;
mod keys;
mod picture;
mod raster;
mod recording;
mod screen;
mod style;
mod svg;
mod terminfo;
mod title;

pub use animation::gif;
pub use emulator::Emulator;
pub use keys::{key, key_names};
pub use picture::{describe_picture, proportion};
pub use raster::png;
pub use recording::{Frame, Recording};
pub use screen::{Screen, Span};
pub use style::{Colour, Style, coloured};
pub use svg::svg;
pub use terminfo::{TERM, terminfo};
