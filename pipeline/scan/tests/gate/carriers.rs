//! Ways to wrap a text, written independently of the decoders. Archives and databases are made by real tools.

use std::fs;
use std::io::{Cursor, Write};
use std::process::Command;

use base64::prelude::*;

use crate::samples::Random;

/// A way to wrap bytes, with its name.
pub type Carrier = (&'static str, fn(&[u8], &mut Random) -> Vec<u8>);

/// The carriers that take only text.
pub const FOR_TEXT: [Carrier; 12] = [
    ("colour", |text, random| {
        interleaved(
            text,
            random,
            &["\x1b[1;31m", "\x1b[0m", "\x1b(B\x1b[m", "\x1b[38;5;208m\x1b[K", "\x1b]8;;\x1b\\"],
            |byte| vec![byte],
        )
    }),
    ("svg", |text, random| {
        interleaved(
            text,
            random,
            &["</tspan><tspan x=\"7\" fill=\"#c00\">", "</text>\n  <text y=\"3\">"],
            escaped_for_markup,
        )
    }),
    ("html", |text, random| interleaved(text, random, &["<b>", "</b>", "<wbr/>", "<!-- -->"], escaped_for_markup)),
    ("entities", |text, _| {
        text.iter()
            .flat_map(|byte| if byte % 2 == 0 { format!("&#{byte};") } else { format!("&#x{byte:X};") }.into_bytes())
            .collect()
    }),
    ("json", |text, _| {
        serde_json::json!({ "message": String::from_utf8_lossy(text) }).to_string().replace('/', "\\/").into()
    }),
    ("json-in-json", |text, _| {
        serde_json::json!([serde_json::json!([String::from_utf8_lossy(text)]).to_string()]).to_string().into()
    }),
    ("unicode-escapes", |text, _| text.iter().flat_map(|byte| format!("\\u{byte:04x}").into_bytes()).collect()),
    ("utf-16-le", |text, _| [0xff, 0xfe].into_iter().chain(text.iter().flat_map(|byte| [*byte, 0])).collect()),
    ("utf-16-be", |text, _| text.iter().flat_map(|byte| [0, *byte]).collect()),
    ("long-line", |text, random| [&b"word, ".repeat(random.below(3000))[..], text, &b" word,".repeat(500)].concat()),
    ("among-binary", |text, random| [&random.bytes(300)[..], &[0], text, &[0], &random.bytes(300)].concat()),
    ("tar-link", |text, _| {
        let mut tar = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        tar.append_pax_extensions([("linkpath", text)]).unwrap();
        tar.append_link(&mut header, "link", "elsewhere").unwrap();
        tar.into_inner().unwrap()
    }),
];

/// The carriers that take any bytes, and give text.
pub const ENCODINGS: [Carrier; 12] = [
    ("base64-prefixed", |bytes, random| {
        let (before, after) =
            [("web | ", ""), ("+", ""), ("2026-03-01T10:00:00Z ", "\r"), ("  \"", "\",")][random.below(4)];
        let line = |digits: &[u8]| [before.as_bytes(), digits, after.as_bytes(), b"\n"].concat();
        BASE64_STANDARD.encode(bytes).as_bytes().chunks([64, 76][random.below(2)]).flat_map(line).collect()
    }),
    ("base64", |bytes, _| BASE64_STANDARD.encode(bytes).into()),
    ("base64-shifted", |bytes, random| [&b"xy_"[..random.below(4)], BASE64_STANDARD.encode(bytes).as_bytes()].concat()),
    ("base64-url", |bytes, _| format!("state={}&next=1", BASE64_URL_SAFE_NO_PAD.encode(bytes)).into()),
    ("base64-wrapped", |bytes, random| {
        wrapped(
            &BASE64_STANDARD.encode(bytes),
            [64, 76, 21][random.below(3)],
            ["\n", "\r\n", "\n    "][random.below(3)],
        )
    }),
    ("hex", |bytes, _| format!("0x{}", hex::encode(bytes)).into()),
    ("hex-wrapped", |bytes, _| wrapped(&hex::encode_upper(bytes), 60, "\n")),
    ("hex-bytes", |bytes, random| {
        let (prefix, separator) = [("", " "), ("", ":"), ("0x", ", ")][random.below(3)];
        bytes.iter().map(|byte| format!("{prefix}{byte:02x}")).collect::<Vec<_>>().join(separator).into()
    }),
    ("hex-dump", |bytes, random| {
        let width = 1 + random.below(2);
        let columns = [16, 16, 8, 10][random.below(4)];
        let line = |(index, row): (usize, &[u8])| {
            let shown: String =
                row.iter().map(|byte| if byte.is_ascii_graphic() { char::from(*byte) } else { '.' }).collect();
            format!(
                "{:08x}: {:48}  |{shown}|\n",
                index * columns,
                row.chunks(width).map(hex::encode).collect::<Vec<_>>().join(" ")
            )
        };
        bytes.chunks(columns).enumerate().map(line).collect::<String>().into()
    }),
    ("percent", |bytes, _| {
        bytes
            .iter()
            .flat_map(|byte| if byte.is_ascii_alphanumeric() { vec![*byte] } else { format!("%{byte:02X}").into() })
            .collect()
    }),
    ("percent-all", |bytes, _| bytes.iter().flat_map(|byte| format!("%{byte:02x}").into_bytes()).collect()),
    ("byte-escapes", |bytes, _| bytes.iter().flat_map(|byte| format!("\\x{byte:02x}").into_bytes()).collect()),
];

/// The carriers that compress or pack any bytes.
pub const ARCHIVES: [Carrier; 7] = [
    ("gzip", |bytes, _| gzip(bytes)),
    ("gzip-members", |bytes, _| [gzip(&bytes[..bytes.len() / 2]), gzip(&bytes[bytes.len() / 2..])].concat()),
    ("gzip-after-text", |bytes, _| [&b"the log follows\n"[..], &gzip(bytes)].concat()),
    ("zstd", |bytes, _| zstd::encode_all(bytes, 3).unwrap()),
    ("bzip2", |bytes, _| {
        std::io::Read::bytes(std::io::BufReader::new(bzip2::read::BzEncoder::new(bytes, Default::default())))
            .flatten()
            .collect()
    }),
    ("tar-gzip", |bytes, _| gzip(&tar(&format!("{}/file", "deep/".repeat(30)), bytes))),
    ("zip", |bytes, _| zip(bytes)),
];

/// The carriers that are slow, because each starts programs or makes files.
pub const STORES: [Carrier; 7] = [
    ("od", |text, random| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let options = ["-v", "-vc", "-vx", "-vb", "-vtx4", "-vtx1 -c", "-vtx1z -w8 -Ax"][random.below(7)];
        Command::new("od").args(options.split(' ')).arg(file.path()).output().unwrap().stdout
    }),
    ("sqlite-row", |text, random| database(text, random, "", "db")),
    ("sqlite-deleted", |text, random| database(text, random, "delete from notes where id = 2", "db")),
    ("sqlite-log", |text, random| database(text, random, "", "db-wal")),
    ("git-object", |text, _| repository(&[text], false)),
    ("git-pack", |text, _| repository(&[text], true)),
    ("git-delta", |text, random| {
        // Each version is a delta of a longer one that has only half of the text.
        let shared = random.fill(&"{l30} filler\n".repeat(60)).into_bytes();
        let half = text.len() / 2;
        repository(&[&[&shared, &text[..half], b"\n", &shared].concat(), &[&shared, text].concat()], true)
    }),
];

fn escaped_for_markup(byte: u8) -> Vec<u8> {
    match byte {
        b'&' => "&amp;".into(),
        b'<' => "&lt;".into(),
        b'"' => "&quot;".into(),
        b'\n' => "&#10;".into(),
        other => vec![other],
    }
}

/// Writes each byte with `each`, and puts one of `breaks` before some of them.
fn interleaved(text: &[u8], random: &mut Random, breaks: &[&str], each: fn(u8) -> Vec<u8>) -> Vec<u8> {
    let rate = [3, 12, 40][random.below(3)];
    let mut with_break = |byte: &u8| {
        [if random.below(rate) == 0 { breaks[random.below(breaks.len())].as_bytes() } else { &[] }, &each(*byte)]
            .concat()
    };
    text.iter().flat_map(&mut with_break).collect()
}

fn wrapped(text: &str, width: usize, line_end: &str) -> Vec<u8> {
    text.as_bytes().chunks(width).collect::<Vec<_>>().join(line_end.as_bytes())
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tar(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    tar.append_data(&mut header, name, bytes).unwrap();
    tar.into_inner().unwrap()
}

pub fn zip(bytes: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(
        "notes/a.txt",
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated),
    )
    .unwrap();
    zip.write_all(bytes).unwrap();
    zip.finish().unwrap().into_inner()
}

/// Returns a database's `file` with the text in one row. It has small pages and padding of any length, so that the text
/// often lies across two pages.
pub fn database(text: &[u8], random: &mut Random, afterwards: &str, file: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let connection = rusqlite::Connection::open(folder.path().join("db")).unwrap();
    let journal = if file == "db" { "memory" } else { "wal" };
    let settings = format!(
        "pragma page_size = 512; pragma synchronous = off; pragma secure_delete = off; pragma journal_mode = {journal};"
    );
    // A page that is already free becomes the list of free pages, which would otherwise overwrite part of the text.
    connection
        .execute_batch(&format!("{settings} create table notes (id integer primary key, body); create table spare (a)"))
        .unwrap();
    let padded = [&b". ".repeat(random.below(500))[..], text, &b" .".repeat(300 + random.below(300))].concat();
    for body in [&b"first"[..], &padded, b"last"] {
        connection.execute("insert into notes (body) values (?)", [body]).unwrap();
    }
    connection.execute_batch(&format!("drop table spare; {afterwards}")).unwrap();
    fs::read(folder.path().join(file)).unwrap()
}

/// Stores blobs with git, and returns the one loose object or the pack of all.
pub fn repository(blobs: &[&[u8]], packed: bool) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let git = |script: &str| {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    for (index, blob) in blobs.iter().enumerate() {
        fs::write(folder.path().join(index.to_string()), blob).unwrap();
    }
    let then = if packed {
        "git pack-objects -q --stdout $(test -e 1 && test $(($(wc -c < 1) % 2)) = 0 && echo --delta-base-offset)"
    } else {
        "cat > /dev/null; cat .git/objects/??/*"
    };
    git(&format!("git init -q --template=; git hash-object -w * | {{ {then}; }}"))
}
