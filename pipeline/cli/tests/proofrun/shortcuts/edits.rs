//! A small project whose pairs print all that they can see, and random edits to it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use crate::support::{Lane, Project, step};

const PROJECT_FILE: &str = r#"
[image.small]
script = "tar -c -f $OUT --sort=name --mtime=@0 --owner=0 --group=0 image -C ../base ."
inputs = ["image"]

[subject]
build = "sh build.sh"
cache = ["out"]

[changes]
require = ["src", "plugins", "build.sh"]
"#;

/// As make does, it goes by times and never removes an output. A failure leaves half an output behind.
const BUILD: &str = r#"
mkdir -p out "$PREFIX/share" "$PREFIX/plugins"
for file in $(find src ! -type d); do
    made=out/$(echo "$file" | tr / _)
    if [ -f "$file" ] && { [ ! -e "$made" ] || [ "$file" -nt "$made" ]; }; then
        cp "$file" "$made"
        if grep -q broken "$made"; then exit 1; fi
    fi
done
cp out/* "$PREFIX/share"
cat /image/a > "$PREFIX/share/built-with" || true
for name in $(cat plugins/* 2>/dev/null); do mkdir -p "$PREFIX/plugins/$name"; done
"#;

/// Prints the kind, mode and content of all that is in a folder, and fails if any of it is `bad`.
const SURVEY: &str = r#"#!/bin/sh
cd "$1" || exit
find . | sort | while read -r path; do
    echo "$(stat -c '%A %N' "$path") $(cat "$path" 2>/dev/null)"
done > /tmp/survey
cat /tmp/survey
! grep -q bad /tmp/survey
"#;

const TOOLS: &str = "sh mkdir find echo tr cp grep cat sort stat true false sed";

/// The files that are edited. Those of one area are renamed and linked to one another.
const AREAS: [&[&str]; 9] = [
    &["src/a", "src/b", "src/c", "src/deep/d"],
    &["src/a", "src/b", "src/c"],
    &["plugins/a", "plugins/b"],
    &["image/a", "image/b", "image/deep/c"],
    &["fixtures/one/a", "fixtures/one/b", "fixtures/two/a", "fixtures/three/deep/a"],
    &["fixtures/one.toml", "fixtures/four.toml"],
    &["scenarios/a.toml", "scenarios/deep/b.toml", "scenarios/c.t"],
    &["steps/shared.toml", "stubs/tool", "snapshots/recorded/_.snap"],
    &["notes/a", "notes/b"],
];

pub fn project() -> Project {
    let project = Project::new(&Lane::native());
    project.write("proofrun.toml", PROJECT_FILE).write("build.sh", BUILD);
    for path in
        ["src/kept", "src/a", "src/b", "plugins/kept", "image/kept", "image/a", "fixtures/one/kept", "fixtures/one/a"]
    {
        project.write(path, "good\n");
    }
    project.link("src/c", "a");
    for path in AREAS[7] {
        project.write(path, content(path, "good"));
    }
    project.scenario("subject", &step("survey /opt/subject", "")).scenario("image", &step("survey /image", ""));
    project.scenario("fixture", &format!("fixtures = ['*']\n{}", step("survey .", "")));
    project.scenario("included", "[[step]]\ninclude = 'steps/shared.toml'\n");
    project.scenario("stubbed", &format!("stub.tool = 'stubs/tool'\n{}", step("tool", "")));
    project.scenario("recorded", &step("echo good", "snapshot = true"));
    write_base_image(&project.beside("base"));
    project
}

/// BusyBox with its libraries: small enough to be made anew for each run with an empty cache.
fn write_base_image(folder: &Path) {
    let listed = Command::new("sh").args(["-c", "ldd $(command -v busybox); command -v busybox"]).output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    let files: Vec<&str> = listed.split_whitespace().filter(|word| word.starts_with('/')).collect();
    fs::create_dir_all(folder.join("bin")).unwrap();
    for file in &files {
        let place = folder.join(&file[1..]);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        fs::copy(file, place).unwrap();
    }
    for tool in TOOLS.split(' ') {
        symlink(files.last().unwrap(), folder.join("bin").join(tool)).unwrap();
    }
    fs::write(folder.join("bin/survey"), SURVEY).unwrap();
    fs::set_permissions(folder.join("bin/survey"), fs::Permissions::from_mode(0o755)).unwrap();
}

/// A file of the kind that belongs at `path`, which shows `word` and fails if that is `bad`.
fn content(path: &str, word: &str) -> String {
    let check = format!("echo {word}; [ {word} != bad ]");
    match path {
        "stubs/tool" => format!("#!/bin/sh\n{check}\n"),
        "scenarios/c.t" => format!("  $ cat $TESTDIR/../src/a\n  {word}\n"),
        _ if path.ends_with(".snap") => format!("proofrun snapshot 1\n\nstep\n$ echo good\nexit 0\nstdout\n| {word}\n"),
        _ if path.starts_with("fixtures/") && path.ends_with(".toml") => {
            step(&format!("echo {word} > made; cp /opt/subject/share/src_kept from-subject"), "")
        }
        _ if path.ends_with(".toml") => step(&check, ""),
        _ => format!("{word}\n"),
    }
}

/// Makes one edit, and says which.
pub fn apply_one(project: &Project, random: &mut Rng) -> String {
    let area = random.choice(AREAS).unwrap();
    let (path, other) = (*random.choice(area).unwrap(), *random.choice(area).unwrap());
    let (place, other_place) = (project.path(path), project.path(other));
    let is_there = place.symlink_metadata().is_ok();
    // A scenario cannot be a link, and the suite cannot do without what it names.
    let is_plain_file = !path.contains('.') && !path.starts_with("stubs/");
    let is_optional = area != AREAS[7];
    for folder in [&place, &other_place].map(|place| place.parent().unwrap()) {
        fs::create_dir_all(folder).unwrap();
    }
    match random.u8(..10) {
        0 | 1 if is_there && is_optional => {
            fs::remove_file(place).unwrap();
            format!("remove {path}")
        }
        2 if is_there && is_optional && path != other && place.extension() == other_place.extension() => {
            fs::rename(place, other_place).unwrap();
            format!("rename {path} to {other}")
        }
        3 | 4 if is_plain_file && path != other => {
            let target = other.rsplit('/').next().unwrap();
            project.link(path, target);
            format!("link {path} to {target}")
        }
        5 if is_there && !place.is_symlink() => {
            let mode = place.metadata().unwrap().permissions().mode() & 0o777 ^ 0o111;
            project.chmod(path, mode);
            format!("chmod {mode:o} {path}")
        }
        6 => {
            let folder = place.with_file_name("empty");
            fs::remove_dir(&folder).or_else(|_| fs::create_dir(&folder)).unwrap();
            format!("add or remove the empty folder beside {path}")
        }
        _ => {
            let word = random.choice(["good", "good", "good", "fine", "fine", "nice", "bad", "broken"]).unwrap();
            if place.is_symlink() {
                fs::remove_file(place).unwrap();
            }
            project.write(path, content(path, word));
            format!("write {word} to {path}")
        }
    }
}
