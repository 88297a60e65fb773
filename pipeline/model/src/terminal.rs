//! A step on a terminal: its size, what is typed into it, and the pictures that it must give.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::TextCheck;

/// The terminal that a step runs on, with its input and the checks on its screen.
#[derive(Clone, Debug)]
pub struct Terminal {
    pub size: ScreenSize,
    pub input: Vec<Input>,
    pub checks: Vec<TextCheck>,
}

/// The size of a terminal, written as `80x24`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ScreenSize {
    pub columns: u16,
    pub rows: u16,
}

impl ScreenSize {
    pub const USUAL: ScreenSize = ScreenSize { columns: 80, rows: 24 };
}

impl FromStr for ScreenSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ScreenSize, &'static str> {
        let size = text.split_once('x').and_then(|(columns, rows)| Some((columns.parse().ok()?, rows.parse().ok()?)));
        match size {
            Some((columns @ 2..=400, rows @ 1..=150)) => Ok(ScreenSize { columns, rows }),
            _ => Err("expected columns and rows, such as \"80x24\", and at most \"400x150\""),
        }
    }
}

impl fmt::Display for ScreenSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.columns, self.rows)
    }
}

impl TryFrom<String> for ScreenSize {
    type Error = &'static str;

    fn try_from(text: String) -> Result<ScreenSize, &'static str> {
        text.parse()
    }
}

impl From<ScreenSize> for String {
    fn from(size: ScreenSize) -> String {
        size.to_string()
    }
}

/// One thing that happens on a terminal while its step runs.
#[derive(Clone, Debug)]
pub enum Input {
    /// Waits until the screen meets this check, which is `Contains` or `Matches`.
    Wait(TextCheck),
    Send(String),
    Key(Key),
    Snapshot,
    Visual(Visual),
}

/// What a key sends. A program chooses between the two by the terminal's cursor key mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub normal: String,
    pub application: String,
}

/// A picture that proofrun draws of a step.
#[derive(Clone, Debug)]
pub struct Visual {
    /// A file's name, with no folder.
    pub name: String,
    pub format: PictureFormat,
}

/// The file format of a picture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PictureFormat {
    Svg,
    Png,
    Gif,
    Jpeg,
}

impl PictureFormat {
    /// Returns the format that a path's ending stands for.
    pub fn of(path: &str) -> Option<PictureFormat> {
        match path.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "svg" => Some(PictureFormat::Svg),
            "png" => Some(PictureFormat::Png),
            "gif" => Some(PictureFormat::Gif),
            "jpg" | "jpeg" => Some(PictureFormat::Jpeg),
            _ => None,
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            PictureFormat::Svg => "image/svg+xml",
            PictureFormat::Png => "image/png",
            PictureFormat::Gif => "image/gif",
            PictureFormat::Jpeg => "image/jpeg",
        }
    }
}
