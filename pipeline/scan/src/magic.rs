//! Tells a container's format by its first bytes, never by its name.

/// How many bytes tell a file's format. That is enough to see a tar's mark.
pub(crate) const HEAD: usize = 512;

/// The format of a container.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    /// A bare zlib stream, as git's loose objects are.
    Zlib,
    Tar,
    Zip,
    Sqlite,
    SqliteLog,
    GitPack,
    /// A format that is recognised but cannot be read, by its name.
    Unsupported(&'static str),
}

/// The magic numbers that are also sought in the middle of other data.
pub(crate) const EMBEDDED_MAGIC: [&[u8]; 7] = [
    b"\x1f\x8b\x08",
    b"\x28\xb5\x2f\xfd",
    b"PK\x03\x04",
    b"\xfd7zXZ\0",
    b"PACK\0\0\0\x02",
    b"SQLite format 3\0",
    b"1AY&SY",
];

/// Returns the format of the container that starts with `head`, if one does.
pub(crate) fn format_of(head: &[u8]) -> Option<Format> {
    Some(match head {
        [0x1f, 0x8b, 0x08, flags, ..] if flags & 0xe0 == 0 => Format::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Format::Zstd,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Format::Xz,
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', ..] => Format::Bzip2,
        [b'P', b'K', 3, 4, ..] => Format::Zip,
        [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, ..] => Format::GitPack,
        [0x37, 0x7f, 0x06, 0x82 | 0x83, ..] => Format::SqliteLog,
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => Format::Unsupported("7z"),
        [b'R', b'a', b'r', b'!', 0x1a, 0x07, ..] => Format::Unsupported("rar"),
        [0x04, 0x22, 0x4d, 0x18, ..] => Format::Unsupported("lz4"),
        _ => return format_without_short_magic(head),
    })
}

/// Recognises the formats that take more than a few fixed bytes at the start to tell.
#[inline]
fn format_without_short_magic(head: &[u8]) -> Option<Format> {
    if head.starts_with(b"SQLite format 3\0") {
        return Some(Format::Sqlite);
    }
    if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) {
        return Some(Format::Tar);
    }
    // Two bytes say little, and `x^` is also text, so it must unpack too.
    let is_zlib = matches!(head, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]) && head.len() > 8 && inflates(head);
    is_zlib.then_some(Format::Zlib)
}

/// Whether `head` unpacks as the start of a zlib stream.
fn inflates(head: &[u8]) -> bool {
    let head = &head[..head.len().min(HEAD)];
    let status = flate2::Decompress::new(true).decompress(head, &mut [0; 4096], flate2::FlushDecompress::None);
    status
        .is_ok_and(|status| status == flate2::Status::StreamEnd || head.len() == HEAD && str::from_utf8(head).is_err())
}

pub(crate) fn is_container(head: &[u8]) -> bool {
    format_of(head).is_some()
}

/// Quickly tells whether decoded data could start with a container. Its first six bytes are the top ones of `head`.
pub(crate) fn may_start_container(head: u64) -> bool {
    const MARKS: [u16; 11] = [0x1f8b, 0x28b5, 0xfd37, 0x425a, 0x504b, 0x5041, 0x5351, 0x7801, 0x785e, 0x789c, 0x78da];
    let heads = wide::u16x8::from_array(std::array::from_fn(|skipped| (head >> (48 - 8 * (skipped % 4))) as u16));
    MARKS.iter().fold(wide::u16x8::splat(0), |any, mark| any | heads.simd_eq(wide::u16x8::splat(*mark))).to_bitmask()
        != 0
}

/// Returns where in decoded bytes an archive starts, if one does.
pub(crate) fn starts_container(decoded: &[u8]) -> Option<usize> {
    // A few digits before the data may belong to something else.
    if let Some(start) = (0..4).find(|start| is_container(&decoded[*start..])) {
        return Some(start);
    }
    // Each of gzip, zstd and zip has one of these bytes, at this distance from its start.
    let starts = memchr::memchr3_iter(0x8b, 0xb5, 0x03, decoded)
        .filter_map(|at| at.checked_sub(if decoded[at] == 0x03 { 2 } else { 1 }));
    starts.into_iter().find(|start| {
        matches!(
            format_of(&decoded[*start..decoded.len().min(start + 8)]),
            Some(Format::Gzip | Format::Zstd | Format::Zip)
        )
    })
}
