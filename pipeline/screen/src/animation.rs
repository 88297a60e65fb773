//! A recording as an animated GIF. Each frame holds only the rows that changed.

use gif::{Encoder, EncodingError, Repeat};

use crate::Frame;
use crate::raster::Canvas;

/// How long the last frame is shown before the animation starts again, in seconds.
const LAST_PAUSE: f64 = 3.0;

/// Draws the frames as a GIF, without blank ones at either end. Returns `None` if every frame is blank.
pub fn gif(frames: &[Frame], command: &str) -> Option<Vec<u8>> {
    let is_shown = |frame: &Frame| !frame.screen.is_blank();
    let frames = &frames[frames.iter().position(is_shown)?..=frames.iter().rposition(is_shown)?];
    let rows = frames.iter().map(|frame| frame.screen.used_rows()).max()?;
    let canvas = Canvas::new(&frames[0].screen, rows, command, 23);
    Some(encode(frames, rows, canvas).expect("writing to memory cannot fail"))
}

fn encode(frames: &[Frame], rows: usize, mut canvas: Canvas) -> Result<Vec<u8>, EncodingError> {
    let (width, height) = canvas.pixels.dimensions();
    let mut encoder = Encoder::new(Vec::new(), width as u16, height as u16, &[])?;
    encoder.set_repeat(Repeat::Infinite)?;
    for (index, Frame { screen, seconds }) in frames.iter().enumerate() {
        let before = index.checked_sub(1).map(|index| &frames[index].screen.rows);
        let changed: Vec<usize> =
            (0..rows).filter(|row| before.is_none_or(|before| before[*row] != screen.rows[*row])).collect();
        for row in &changed {
            canvas.draw(*row, &screen.rows[*row]);
        }
        let (top, bottom) = match (changed.first(), changed.last()) {
            (Some(first), Some(last)) if index > 0 => (canvas.top_of(*first), canvas.top_of(last + 1)),
            _ => (0, height),
        };
        let strip = &canvas.pixels.as_raw()[(top * width * 3) as usize..(bottom * width * 3) as usize];
        let seconds = if index + 1 == frames.len() { LAST_PAUSE } else { *seconds };
        let frame = gif::Frame::from_rgb_speed(width as u16, (bottom - top) as u16, strip, 30);
        encoder.write_frame(&gif::Frame { top: top as u16, delay: (seconds * 100.0) as u16, ..frame })?;
    }
    encoder.into_inner()
}

#[cfg(test)]
mod tests {
    use image::AnimationDecoder;
    use proofrun_model::ScreenSize;

    use crate::Recording;

    fn decoded(output: &str, turns: &[usize]) -> Vec<image::RgbaImage> {
        let recording = Recording { turns: turns.into(), ..Recording::still(ScreenSize::USUAL, output.into()) };
        let file = super::gif(&recording.frames(), "c").unwrap();
        let frames = image::codecs::gif::GifDecoder::new(std::io::Cursor::new(file)).unwrap().into_frames();
        frames.map(|frame| frame.unwrap().into_buffer()).collect()
    }

    #[test]
    fn each_turn_is_a_frame_and_the_last_equals_the_screen_drawn_whole() {
        let output = "one\r\ntwo\r\nthree\x1b[2;1H\x1b[Kg";
        let frames = decoded(output, &[0, 3, 15]);
        assert_eq!(frames.len(), 3);
        assert!(frames[1] != frames[2] && frames[2] == decoded(output, &[])[0]);
    }
}
