//! Carriers are encodings within text that can hide a secret from the rules. Each has a decoder that makes a [`View`].

mod decoded;
mod dumps;
mod encoded;
mod escapes;
mod rows;
mod view;

pub(crate) use self::view::{SEPARATOR, View};

/// A function that adds what it can decode of some bytes to a view.
pub(crate) type Decoder = fn(&[u8], &mut View);

pub(crate) const DECODERS: [Decoder; 5] =
    [escapes::unescape, escapes::strip_tags, escapes::narrow_utf16, encoded::decode, rows::decode];
