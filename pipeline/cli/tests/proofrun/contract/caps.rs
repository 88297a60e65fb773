//! Each runaway case is bounded, so that a cap which does not hold fails a test and not the machine.

use crate::support::{Lane, Project, files_in, step};

#[apply(run_in_every_lane!)]
fn endless_output_fails_in_bounded_space(lane: &Lane) {
    let outcome = Project::with(lane, &format!("output = '1MiB'\n{}", step("yes", "stdout.contains = 'y'")))
        .run(&[])
        .fails_for("output");
    assert_eq!(outcome.first_stdout().len(), 1 << 20);
    let size: u64 = files_in(&outcome.bundle).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(size < 2 << 20, "{size}");
}

#[apply(run_in_every_lane!)]
fn output_that_was_cut_never_passes(lane: &Lane) {
    let scenario = |bytes: u32| format!("output = 1000\n{}", step(&format!("yes | head -c {bytes} >&2"), ""));
    Project::with(lane, &scenario(1000)).run(&[]).proves();
    Project::with(lane, &scenario(1001)).run(&[]).fails_for("output");
}

#[apply(run_in_every_lane!)]
fn memory_is_the_reason_although_the_step_exits_0(lane: &Lane) {
    let hog = step("dd if=/dev/zero of=/dev/null bs=256M count=1 || true; true", "");
    Project::with(lane, &format!("memory = '32MiB'\n{hog}")).run(&[]).fails_for("memory");
    let outcome = Project::with(lane, &format!("memory = '512MiB'\n{hog}")).run(&[]).proves();
    let peak = outcome.summary()["steps"][0]["peak_memory"].as_u64();
    assert!(
        peak.is_none_or(|peak| (256 << 20..512 << 20).contains(&peak)) && (peak.is_some() || lane.engine != "native"),
        "{peak:?}"
    );
}

#[apply(run_in_every_lane!)]
fn files_count_towards_memory(lane: &Lane) {
    let scenario = format!("memory = '32MiB'\n{}", step("head -c 200M /dev/zero > big", ""));
    Project::with(lane, &scenario).run(&[]).fails_for("memory");
}

#[apply(run_in_every_lane!)]
fn exit_137_is_not_memory(lane: &Lane) {
    let project = Project::with(lane, &step("exit 137", ""));
    project.scenario("killed", &step("kill -9 $$", "")).run(&[]).fails_for("exit");
}

#[apply(run_in_every_lane!)]
fn too_many_processes_fail_the_pair(lane: &Lane) {
    let forks = |count: u32| {
        format!("pids = 24\n{}", step(&format!("for i in $(seq {count}); do sleep 20 & done; echo all"), ""))
    };
    Project::with(lane, &forks(10)).run(&[]).proves();
    let outcome = Project::with(lane, &forks(200)).run(&[]).fails_for("pids");
    assert_eq!(outcome.first_stdout(), "", "the cap did not hold");
}

#[apply(run_in_every_lane!)]
fn a_refused_fork_fails_the_pair_although_the_step_exits_0(lane: &Lane) {
    let forks = step("(for i in $(seq 60); do sleep 20 & done) || true", "");
    Project::with(lane, &format!("pids = 12\n{forks}")).run(&[]).fails_for("pids");
}

#[apply(run_in_every_lane!)]
fn a_full_disk_fails_the_pair_in_any_writable_folder(lane: &Lane) {
    let project = Project::new(lane);
    for (name, folder) in [("work", "/work"), ("home", "$HOME"), ("tmp", "/tmp"), ("shm", "/dev/shm")] {
        project.scenario(
            name,
            &format!("disk = '4MiB'\n{}", step(&format!("head -c 20M /dev/zero > {folder}/big || true"), "")),
        );
    }
    let spread = step("for folder in /work /tmp /dev/shm; do head -c 1500K /dev/zero > $folder/part || true; done", "");
    project.scenario("spread", &format!("disk = '4MiB'\n{spread}")).run(&[]).fails_for("disk");
}

#[apply(run_in_every_lane!)]
fn the_cpu_cap_holds(lane: &Lane) {
    // `times` gives the CPU time of the shell's children on its second line.
    let spin = "for i in 1 2; do timeout 1 sh -c 'while :; do :; done' & done; wait; times";
    let outcome = Project::with(lane, &format!("cpus = 1\n{}", step(spin, ""))).run(&[]).proves();
    let times = outcome.first_stdout();
    let seconds = |time: &str| time.trim_start_matches("0m").trim_end_matches('s').parse::<f64>().unwrap();
    let used: f64 = times.lines().nth(1).unwrap().split(' ').map(seconds).sum();
    assert!(
        used * 1000.0 < outcome.first_duration_ms() * 1.15 + 100.0,
        "{used} s of CPU in {} ms",
        outcome.first_duration_ms()
    );
}

#[apply(run_in_every_lane!)]
fn a_cap_that_cannot_be_enforced_blocks_the_pair(lane: &Lane) {
    let outcome = Project::with(lane, &format!("cpus = 0.5\n{}", step("true", ""))).run(&[]);
    let uid = lane.uid();
    // systemd decides which controllers an ordinary user gets.
    let delegated = format!("/sys/fs/cgroup/user.slice/user-{uid}.slice/user@{uid}.service/cgroup.controllers");
    let has_controller = uid == 0
        || lane.engine != "native"
        || std::fs::read_to_string(delegated).is_ok_and(|all| all.split_whitespace().any(|name| name == "cpu"));
    if outcome.manifest()["engine"]["caps"] == "watchdog" {
        outcome.blocks_on("cannot be enforced");
    } else if has_controller {
        outcome.proves();
    } else {
        outcome.blocks_on("without a cpu cgroup");
    }
}
