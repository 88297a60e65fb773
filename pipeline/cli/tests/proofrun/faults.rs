//! Kills, full disks, crowds and damage. After each: no false `proven`, no half bundle, nothing lost, and the next run works.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::support::{Lane, Outcome, Project, SCRIPT_SUBJECT, files_in, require, step, wait_until};

/// It has a cache of its own, and goes through every stage.
struct Bench {
    project: Project,
    cache: PathBuf,
}

impl Bench {
    fn new() -> Bench {
        let project = Project::new(&Lane::native());
        project.write(
            "proofrun.toml",
            format!("[image.host]\ntools = []\n{SCRIPT_SUBJECT}fetch = 'echo > /deps/got'\ncache = ['target']\n"),
        );
        project.write("tool.sh", "#!/bin/sh\necho right\n").write("fixtures/made.toml", step("echo right > made", ""));
        project.scenario(
            "made",
            &format!(
                "fixtures = ['made']\nartifacts = ['big']\n{}",
                step("cat made; seq 30000 > big", "stdout.equals = \"right\\n\"")
            ),
        );
        (1..=6).for_each(|number| _ = project.scenario(&format!("case-{number}"), &step("tool", "snapshot = true")));
        let bench = Bench { cache: project.beside("cache"), project };
        bench.run(&["--update"]).exits(0);
        bench.project.commit();
        bench
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.run_command(arguments);
        command.env("PROOFRUN_CACHE", &self.cache).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        self.project.finish(&mut self.command(arguments))
    }

    fn digest(&self, arguments: &[&str]) -> serde_json::Value {
        self.run(arguments).proves().manifest()["evidence_digest"].take()
    }

    /// A bundle that is there is whole, and the user's files are as they were.
    fn is_sound(&self, bundle: &Path) {
        if bundle.exists() {
            self.project.proofrun(&["verify", bundle.to_str().unwrap(), "--integrity-only"]).exits(0);
        }
        assert_eq!(self.project.git(&["status", "--porcelain", "--untracked-files=no"]), "");
    }
}

/// The same numbers in 0..1 on every run.
fn fractions() -> impl Iterator<Item = f64> {
    (1..).map(|number| (f64::from(number) * 0.618_033_988_75).fract())
}

fn cgroups_of(pid: u32) -> usize {
    let all = walkdir::WalkDir::new("/sys/fs/cgroup").into_iter().flatten();
    all.filter(|entry| entry.file_name().to_string_lossy().starts_with(&format!("proofrun-run-{pid}-"))).count()
}

#[apply(run_once!)]
fn a_kill_at_any_moment_harms_nothing() {
    let kills = std::env::var("KILLS").map_or(24, |count| count.parse().unwrap());
    let bench = Bench::new();
    let (digest, bundle) = (bench.digest(&[]), bench.project.path(".proofrun/proof"));
    let ways: [(bool, &[&str]); 4] = [(true, &[]), (false, &[]), (false, &["--update"]), (false, &["--reuse"])];
    let prepare = |is_cold| is_cold && Command::new("rm").arg("-rf").arg(&bench.cache).status().unwrap().success();
    let times = ways.map(|(is_cold, arguments)| {
        prepare(is_cold);
        let started = Instant::now();
        bench.run(arguments).proves();
        started.elapsed()
    });
    for (fraction, ((is_cold, arguments), time)) in fractions().zip(ways.iter().zip(times).cycle()).take(kills) {
        prepare(*is_cold);
        let mut child = bench.command(arguments).spawn().unwrap();
        std::thread::sleep(time.mul_f64(fraction));
        child.kill().and_then(|()| child.wait()).unwrap();
        bench.is_sound(&bundle);
        assert_eq!(bench.digest(&["--reuse"]), digest, "{arguments:?} at {fraction}");
        assert_eq!(bench.project.git(&["status", "--porcelain"]), "");
        assert_eq!(files_in(&bench.cache.join("tmp")), Vec::<PathBuf>::new());
        wait_until("its cgroups are reaped", || cgroups_of(child.id()) == 0 || bench.run(&[]).code.is_none());
    }
    bench.project.proofrun(&["history"]).exits(0).never_shows("damaged");
}

/// A small file system in memory.
struct Disk(PathBuf);

impl Disk {
    fn at(folder: PathBuf, size: u64) -> Option<Disk> {
        fs::create_dir_all(&folder).unwrap();
        let mounted =
            Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"]).arg(&folder).output();
        mounted.unwrap().status.success().then_some(Disk(folder))
    }

    fn resize(&self, size: u64) {
        assert!(
            Command::new("mount")
                .args(["-o", &format!("remount,size={size}")])
                .arg(&self.0)
                .status()
                .unwrap()
                .success()
        );
    }

    fn used(&self) -> u64 {
        rustix::fs::statvfs(&self.0).map(|disk| (disk.f_blocks - disk.f_bfree) * disk.f_frsize).unwrap()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[apply(run_once!)]
fn a_disk_that_fills_at_any_stage_proves_nothing_false() {
    const PAGE: u64 = 4096;
    let bench = Bench::new();
    require(Disk::at(bench.cache.clone(), PAGE).is_some(), "root, to mount a small disk");
    bench.project.write("proofrun.toml", bench.project.read("proofrun.toml") + "[doctor]\nfree_disk = 1\n").commit();
    let (digest, bundle) = (bench.digest(&[]), bench.project.path(".proofrun/proof"));
    for folder in [bench.project.path(".proofrun"), bench.cache.clone()] {
        let needed = Disk::at(folder.clone(), 1 << 30).map(|disk| (bench.digest(&[]), disk.used())).unwrap().1;
        // The image comes first and takes most of the room, and each later stage only a few pages.
        let sizes = (1..6)
            .map(|sixth| needed * sixth / 6)
            .chain((0..14).map(|short| needed.saturating_sub(short * short * PAGE)));
        let mut stopped = 0;
        for size in sizes {
            let disk = Disk::at(folder.clone(), size.max(PAGE)).unwrap();
            let outcome = bench.run(&[]);
            match outcome.code {
                Some(0) => assert_eq!(outcome.proves().manifest()["evidence_digest"], digest),
                _ => stopped += u32::from(outcome.exits(3).printed.contains("space")),
            }
            bench.is_sound(&bundle);
            disk.resize(1 << 30);
            assert_eq!(bench.digest(&["--reuse"]), digest, "after {size} bytes in {}", folder.display());
        }
        assert!(stopped >= 8, "only {stopped} runs met a full disk in {}", folder.display());
    }
}

#[apply(run_once!)]
fn eight_runs_at_once_share_one_project_and_one_cold_cache() {
    let mut bench = Bench::new();
    let digest = bench.digest(&[]);
    bench.cache = bench.project.beside("cold");
    let outs = [".proofrun/proof", "../a", "../b", "../c"];
    let start = |(number, out): (usize, &&str)| {
        bench.command(&["--out", out, "--json", "--reuse"][..3 + number % 2]).spawn().unwrap()
    };
    let children: Vec<_> = outs.iter().chain(outs.iter().rev()).enumerate().map(start).collect();
    for child in children {
        let last =
            bench.project.wait_for(child).exits(0).never_shows("cannot use").stdout.lines().last().unwrap().to_owned();
        assert!(last.contains(digest.as_str().unwrap()) && last.contains("\"proven\""), "{last}");
    }
    outs.iter().for_each(|out| _ = bench.project.proofrun(&["verify", out]).exits(0));
    assert_eq!(bench.project.proofrun(&["history"]).stdout.lines().count(), 10);
}

#[apply(run_once!)]
fn no_damage_to_the_cache_changes_a_result() {
    let bench = Bench::new();
    let digest = bench.digest(&[]);
    let is_chosen = |file: &PathBuf| {
        let within = file.strip_prefix(&bench.cache).unwrap();
        let is_in_image = within.starts_with("rootfs") && within.iter().count() > 2;
        !within.starts_with("used")
            && file.extension() != Some("lock".as_ref())
            && (!is_in_image || file.ends_with("cat"))
    };
    let files: Vec<PathBuf> = files_in(&bench.cache).into_iter().filter(is_chosen).collect();
    assert!(files.len() > 12 && files.iter().any(|file| file.ends_with("cat")));
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 3] = [
        |_| None,
        |bytes| Some(bytes[..bytes.len() / 2].into()),
        |bytes| Some(String::from_utf8_lossy(&bytes).replace("right", "wrong").replace("ELF", "FLE").into()),
    ];
    for (file, damage) in files.iter().flat_map(|file| damages.map(|damage| (file, damage))) {
        let Ok(bytes) = fs::read(file) else { continue };
        damage(bytes).map_or_else(|| fs::remove_file(file), |bytes| fs::write(file, bytes)).unwrap();
        let first = bench.run(if file.extension() == Some("sqlite".as_ref()) { &["--reuse"] } else { &[] });
        let outcome = if first.code == Some(3) && first.printed.contains("run again") { bench.run(&[]) } else { first };
        assert_eq!(outcome.code, Some(0), "{}: {}", file.display(), outcome.printed);
        assert_eq!(outcome.manifest()["evidence_digest"], digest);
    }
}

#[apply(run_once!)]
fn a_damaged_history_is_set_aside() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    let file = project.path(".proofrun/history.sqlite");
    for keep in [0, 100, 5000] {
        project.run(&[]).proves();
        let damaged = [&fs::read(&file).unwrap()[..keep], &[7; 20_000]].concat();
        fs::write(&file, &damaged).unwrap();
        project.run(&[]).proves().says("the history was damaged");
        assert!(files_in(&project.path(".proofrun")).iter().any(|aside| fs::read(aside).unwrap() == damaged));
        assert_eq!(project.proofrun(&["history"]).exits(0).stdout.lines().count(), 1);
    }
}
