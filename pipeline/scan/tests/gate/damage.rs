//! What cannot be read is a finding, and nothing makes a decoder panic or run away.

use std::io::{self, Read};

use proofrun_scan::{Gate, Place, UNREADABLE};
use proptest::prelude::*;

use crate::carriers::{ARCHIVES, ENCODINGS, FOR_TEXT, STORES, gzip, tar, zip};
use crate::findings;
use crate::samples::Random;

#[track_caller]
fn is_unreadable(bytes: &[u8], why: &str) {
    let inspection = Gate::default().clear(Place::output("file"), bytes, usize::MAX);
    let is_reported = inspection
        .findings
        .iter()
        .any(|found| found.rule == UNREADABLE && found.detail.as_ref().is_some_and(|detail| detail.contains(why)));
    assert!(is_reported && inspection.cleared.is_none(), "{:?}", inspection.findings);
}

#[test]
fn an_archive_that_is_cut_short_or_corrupt_is_a_finding() {
    let content = Random::new().fill("{a5000}").into_bytes();
    for whole in [
        gzip(&content),
        zip(&content),
        tar("a", &content),
        zstd::encode_all(&content[..], 1).unwrap(),
        STORES[4].1(&content, &mut Random::new()),
    ] {
        is_unreadable(&whole[..whole.len() / 2], "");
    }
    for mut whole in [gzip(&content), zip(&content)] {
        whole[500] ^= 0x10;
        is_unreadable(&whole, "");
        is_unreadable(&tar("inner", &whole), "inner");
    }
    is_unreadable(b"7z\xbc\xaf\x27\x1c and so on", "7z");
}

fn encrypted_zip() -> Vec<u8> {
    let mut zip = zip(b"text");
    // The first bit of the flags, in the member's header and in the directory.
    let directory = zip.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    zip[6] |= 1;
    zip[directory + 8] |= 1;
    zip
}

#[test]
fn an_encrypted_zip_is_a_finding() {
    is_unreadable(&encrypted_zip(), "notes/a.txt: it is encrypted");
}

#[test]
fn archives_are_read_eight_deep_and_no_deeper() {
    let nested = |depth| (0..depth).fold(b"text".to_vec(), |bytes, _| gzip(&bytes));
    assert_eq!(findings(&Gate::default(), nested(8)), []);
    is_unreadable(&nested(9), "nested more than 8 deep");
}

#[test]
fn a_limit_or_encryption_counts_in_the_middle_of_other_data_but_damage_does_not() {
    let embedded = |archive: &[u8]| [b"the log follows\n", archive].concat();
    let nested = (0..9).fold(b"text".to_vec(), |bytes, _| gzip(&bytes));
    let details = |bytes| findings(&Gate::default(), bytes).into_iter().filter_map(|found| found.detail);
    assert!(details(embedded(&nested)).any(|detail| detail.contains("nested more than 8 deep")));
    assert!(details(embedded(&encrypted_zip())).any(|detail| detail.contains("it is encrypted")));

    // The member's name has no say in what kind of failure this is.
    let damaged = gzip(&tar("encrypted", &gzip(&Random::new().bytes(5000))[..2000]));
    assert_eq!(findings(&Gate::default(), embedded(&damaged)), []);
}

#[test]
fn a_bomb_is_a_finding_long_before_it_is_unpacked() {
    // A hundred gibibytes.
    let bomb = gzip(&gzip(&vec![0; 1 << 20]).repeat(1 << 10)).repeat(100);
    is_unreadable(&gzip(&bomb), "expands to more than");
}

#[test]
fn a_read_that_fails_is_a_finding() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk is gone"))
        }
    }
    for before in [0, 10, 3 << 20] {
        let found = Gate::default().scan(Place::output("file"), &mut io::repeat(b'.').take(before).chain(Failing));
        assert_eq!(found[0].detail.as_deref(), Some("the disk is gone"));
    }
}

fn specimens() -> &'static [Vec<u8>] {
    static SPECIMENS: std::sync::OnceLock<Vec<Vec<u8>>> = std::sync::OnceLock::new();
    SPECIMENS.get_or_init(|| {
        let mut random = Random::new();
        let text = random.fill("token ghp_{k36} at http://10.1.2.3:80/ and /home/q{l5}/x PASSWORD=7{a9}\n");
        FOR_TEXT[..9]
            .iter()
            .chain(&ENCODINGS)
            .chain(&ARCHIVES)
            .chain(&STORES)
            .map(|(_, wrap)| wrap(text.as_bytes(), &mut random))
            .collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: std::env::var("PROPTEST_CASES").map_or(3000, |cases| cases.parse().unwrap()), ..ProptestConfig::default() })]

    /// Fuzzes every decoder with damaged and spliced copies of what it reads.
    #[test]
    fn nothing_panics_and_what_is_cleared_is_clean(
        picks in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..3),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), prop::sample::select(&b"\0\n\\%&<>\x1b[=;u\xff"[..])]), 0..8),
    ) {
        let part = |(index, (which, cut)): (usize, &(prop::sample::Index, prop::sample::Index))| {
            let specimen: &Vec<u8> = which.get(specimens());
            if index == 0 && picks.len() == 1 { &specimen[..] } else { &specimen[..=cut.index(specimen.len())] }
        };
        let mut bytes = picks.iter().enumerate().map(part).collect::<Vec<_>>().concat();
        for (at, byte) in &edits {
            *at.get_mut(&mut bytes) = *byte;
        }
        let gate = Gate::default();
        if let Some(cleared) = gate.clear(Place::output("file"), &bytes, usize::MAX).cleared {
            prop_assert_eq!(findings(&gate, &**cleared), []);
        }
        prop_assert!(findings(&gate, &**gate.mask(&bytes)).is_empty());
    }
}
