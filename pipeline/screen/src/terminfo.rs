//! The emulator's terminfo entry, in the compiled form of term(5). Many images have none, and others' would differ.

/// The terminal's name, as programs get it in `$TERM`.
pub const TERM: &str = "xterm-256color";

/// The places in the format of the flags that are set: am, xenl, msgr, npc and bce.
const FLAGS: [usize; 5] = [1, 4, 14, 25, 28];
/// The places and values of the numbers cols, it, lines, colors and pairs.
const NUMBERS: [(usize, i16); 5] = [(0, 80), (1, 8), (2, 24), (13, 256), (14, i16::MAX)];

/// The place, name and value of each string capability.
#[rustfmt::skip]
const STRINGS: &[(usize, &str, &str)] = &[
    (0, "cbt", "\x1b[Z"), (1, "bel", "\x07"), (2, "cr", "\r"), (3, "csr", "\x1b[%i%p1%d;%p2%dr"),
    (5, "clear", "\x1b[H\x1b[2J"), (6, "el", "\x1b[K"), (7, "ed", "\x1b[J"), (8, "hpa", "\x1b[%i%p1%dG"),
    (10, "cup", "\x1b[%i%p1%d;%p2%dH"), (11, "cud1", "\n"), (12, "home", "\x1b[H"), (13, "civis", "\x1b[?25l"),
    (14, "cub1", "\x08"), (16, "cnorm", "\x1b[?25h"), (17, "cuf1", "\x1b[C"), (19, "cuu1", "\x1b[A"),
    (21, "dch1", "\x1b[P"), (22, "dl1", "\x1b[M"), (25, "smacs", "\x1b(0"), (27, "bold", "\x1b[1m"),
    (28, "smcup", "\x1b[?1049h"), (30, "dim", "\x1b[2m"), (34, "rev", "\x1b[7m"), (35, "smso", "\x1b[7m"),
    (36, "smul", "\x1b[4m"), (37, "ech", "\x1b[%p1%dX"), (38, "rmacs", "\x1b(B"), (39, "sgr0", "\x1b(B\x1b[m"),
    (40, "rmcup", "\x1b[?1049l"), (43, "rmso", "\x1b[27m"), (44, "rmul", "\x1b[24m"), (53, "il1", "\x1b[L"),
    (55, "kbs", "\x7f"), (59, "kdch1", "\x1b[3~"), (61, "kcud1", "\x1bOB"), (66, "kf1", "\x1bOP"),
    (67, "kf10", "\x1b[21~"), (68, "kf2", "\x1bOQ"), (69, "kf3", "\x1bOR"), (70, "kf4", "\x1bOS"),
    (71, "kf5", "\x1b[15~"), (72, "kf6", "\x1b[17~"), (73, "kf7", "\x1b[18~"), (74, "kf8", "\x1b[19~"),
    (75, "kf9", "\x1b[20~"), (76, "khome", "\x1bOH"), (77, "kich1", "\x1b[2~"), (79, "kcub1", "\x1bOD"),
    (81, "knp", "\x1b[6~"), (82, "kpp", "\x1b[5~"), (83, "kcuf1", "\x1bOC"), (87, "kcuu1", "\x1bOA"),
    (88, "rmkx", "\x1b[?1l\x1b>"), (89, "smkx", "\x1b[?1h\x1b="), (105, "dch", "\x1b[%p1%dP"),
    (106, "dl", "\x1b[%p1%dM"), (107, "cud", "\x1b[%p1%dB"), (108, "ich", "\x1b[%p1%d@"), (109, "indn", "\x1b[%p1%dS"),
    (110, "il", "\x1b[%p1%dL"), (111, "cub", "\x1b[%p1%dD"), (112, "cuf", "\x1b[%p1%dC"), (113, "rin", "\x1b[%p1%dT"),
    (114, "cuu", "\x1b[%p1%dA"), (126, "rc", "\x1b8"), (127, "vpa", "\x1b[%i%p1%dd"), (128, "sc", "\x1b7"),
    (129, "ind", "\n"), (130, "ri", "\x1bM"), (134, "ht", "\t"), (146, "acsc", "``aaffggjjkkllmmnnooqqssttuuvvwwxx~~"),
    (148, "kcbt", "\x1b[Z"), (151, "smam", "\x1b[?7h"), (152, "rmam", "\x1b[?7l"), (164, "kend", "\x1bOF"),
    (216, "kf11", "\x1b[23~"), (217, "kf12", "\x1b[24~"), (269, "el1", "\x1b[1K"), (297, "op", "\x1b[39;49m"),
    (311, "sitm", "\x1b[3m"), (321, "ritm", "\x1b[23m"), (359, "setaf", "\x1b[%?%p1%{8}%<%t3%p1%d%e38;5;%p1%d%;m"),
    (360, "setab", "\x1b[%?%p1%{8}%<%t4%p1%d%e48;5;%p1%d%;m"),
];

/// Compiles the entry.
pub fn terminfo() -> Vec<u8> {
    const MAGIC: usize = 0o432;
    const ABSENT: i16 = -1;
    let mut flags = [0; 29];
    let mut numbers = [ABSENT; 15];
    for place in FLAGS {
        flags[place] = 1;
    }
    for (place, number) in NUMBERS {
        numbers[place] = number;
    }
    let mut offsets = Vec::new();
    let mut table = String::new();
    for (place, _, value) in STRINGS {
        offsets.resize(*place, ABSENT);
        offsets.push(table.len() as i16);
        table.extend([value, "\0"]);
    }

    let names = format!("{TERM}|proofrun's terminal\0");
    let header = [MAGIC, names.len(), flags.len(), numbers.len(), offsets.len(), table.len()];
    let mut entry: Vec<u8> = header.iter().flat_map(|field| (*field as i16).to_le_bytes()).collect();
    entry.extend(names.bytes().chain(flags));
    entry.resize(entry.len().next_multiple_of(2), 0);
    entry.extend(numbers.iter().chain(&offsets).flat_map(|number| number.to_le_bytes()).chain(table.bytes()));
    entry
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ncurses_reads_each_capability_under_its_name() {
        let entry: String = terminfo().iter().map(|byte| format!("{byte:02x}")).collect();
        let mut infocmp = std::process::Command::new("infocmp");
        let output = infocmp.args(["-1", "-sd", TERM]).env("TERMINFO", format!("hex:{entry}")).output();
        let listing = String::from_utf8(output.expect("this test needs ncurses' infocmp").stdout).unwrap();
        let listed: Vec<&str> =
            listing.lines().skip(2).filter_map(|line| line.trim().split(['=', ',', '#']).next()).collect();
        let others = ["am", "xenl", "msgr", "npc", "bce", "cols", "it", "lines", "colors", "pairs"];
        assert_eq!(listed, others.into_iter().chain(STRINGS.iter().map(|(_, name, _)| *name)).collect::<Vec<_>>());
    }
}
