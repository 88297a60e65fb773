//! Reads pictures that are already files, such as those that a program under test has made.

use std::io::Cursor;

use image::ImageReader;

/// Returns a picture's height divided by its width, if it states both.
pub fn proportion(file: &[u8]) -> Option<f64> {
    let of_svg = || {
        let start = String::from_utf8_lossy(&file[..file.len().min(400)]).into_owned();
        let number = |name: &str| start.split_once(&format!(" {name}=\""))?.1.split('"').next()?.parse().ok();
        number("width").zip(number("height"))
    };
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format().ok()?;
    let (width, height): (u32, u32) = reader.into_dimensions().ok().or_else(of_svg)?;
    Some(f64::from(height) / f64::from(width.max(1)))
}

/// Describes a picture that a program made by its size. An `Err` says why it shows nothing.
pub fn describe_picture(file: &[u8]) -> Result<String, String> {
    let decoded =
        ImageReader::new(Cursor::new(file)).with_guessed_format().map_err(Into::into).and_then(ImageReader::decode);
    let picture = decoded.map_err(|error| format!("no PNG, JPEG or GIF that can be read: {error}"))?.into_rgba8();
    let mut colours = picture.pixels().map(|pixel| if pixel[3] == 0 { [0; 4] } else { pixel.0 });
    let first = colours.next();
    let size = format!("{} by {} pixels", picture.width(), picture.height());
    if colours.all(|colour| Some(colour) == first) { Err(format!("{size}, all of one colour")) } else { Ok(size) }
}
