//! Checks that look into the sandbox must see the same on every engine.

use crate::support::{Lane, Project, step};

#[apply(run_in_every_lane!)]
fn a_forbidden_tool_is_noticed_however_it_is_called(lane: &Lane) {
    let project = Project::new(lane);
    project.write("fixtures/repository.toml", step("git init --quiet", ""));
    let forbidding = |script: &str| format!("fixtures = 'repository'\nstub.git = false\n{}", step(script, ""));
    let real = "$(PATH=${PATH#*:}; command -v git)";
    project.scenario("path", &forbidding(&format!("{real} --version || true")));
    project.scenario("real-path", &forbidding(&format!("$(realpath {real}) --version || true")));
    project.scenario("own-path", &forbidding("env -i PATH=${PATH#*:} git --version || true"));
    project.run(&[]).fails_for("stub").says("git --version");
    // The recipe and other scenarios still have the tool, and the shell stays.
    project.scenario("sound", &forbidding("test -d .git")).scenario("sound-too", &step("git --version", ""));
    project.scenario(
        "sound-shell",
        &format!("stub = {{ dash = false, bash = false, env = false }}\n{}", step("true", "")),
    );
    project.run(&["sound*"]).exits(0);
}

#[apply(run_in_every_lane!)]
fn a_simulator_answers_a_call_by_the_full_path_unless_it_passes_calls_on(lane: &Lane) {
    let project = Project::new(lane);
    project
        .write("stubs/own", "#!/bin/sh\n# It is first on PATH.\necho $OTHER_PATH >$STUB_STATE/git\necho simulated\n");
    project.write("stubs/passing", "#!/bin/sh\nPATH=${PATH#*:} exec git \"$@\"\n");
    let by_path = step(
        "$(PATH=${PATH#*:}; command -v git) push",
        "stdout.equals = \"simulated\\n\"\ncalls.git.equals = \"push\\n\"",
    );
    project.scenario("own", &format!("stub.git = 'stubs/own'\n{by_path}"));
    project.scenario(
        "passing",
        &format!("stub.git = 'stubs/passing'\n{}", step("git --version", "stdout.contains = 'git version'")),
    );
    project.run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn a_canary_is_sought_in_every_writable_folder(lane: &Lane) {
    let project = Project::new(lane);
    for (name, folder) in [("tmp", "/tmp"), ("shm", "/dev/shm")] {
        project.scenario(name, &format!("canaries = ['T']\n{}", step(&format!("echo $T > {folder}/debug.log"), "")));
    }
    project.run(&[]).fails_for("leak").says("canary in /tmp/debug.log").says("canary in /dev/shm/debug.log");
}

#[apply(run_in_every_lane!)]
fn a_broken_link_and_the_match_of_a_glob_are_not_absent(lane: &Lane) {
    let project = Project::new(lane);
    let absent = |path: &str| {
        step("touch a.tmp; ln -s nowhere dangling; ln -s loop loop", &format!("file.'{path}'.exists = false"))
    };
    for (number, path) in ["dangling", "loop", "?.tmp", "[ab].tmp", "/work/{a,b}.tmp"].iter().enumerate() {
        project.scenario(&number.to_string(), &absent(path));
    }
    project.scenario("present", &step("ln -s nowhere dangling", "file.dangling.exists = true"));
    project
        .run(&[])
        .fails_for("check")
        .says("a link that leads nowhere")
        .says("/work/a.tmp, which that path matches as a glob");
    project.scenario(
        "literal",
        &(absent("[id].tmp") + &step("echo a > /dev/shm/a", "file.'/dev/shm/a'.equals = \"a\\n\"")),
    );
    project.run(&["literal"]).exits(0);
}

#[apply(run_in_every_lane!)]
fn a_tree_snapshot_holds_modes(lane: &Lane) {
    let making = |file: &str, folder: &str| {
        step(&format!("echo k > key; chmod {file} key; mkdir -m {folder} keys"), "snapshot = 'tree'")
    };
    let project = Project::with(lane, &making("600", "1777"));
    project.run(&["--update"]).exits(0);
    assert!(
        project
            .read("snapshots/case/_.snap")
            .ends_with("| added key: file, mode 0600\n|     k\n| added keys: folder, mode 1777\n")
    );
    project.run(&[]).proves();
    for (file, folder) in [("666", "1777"), ("644", "1777"), ("600", "777")] {
        project.scenario("case", &making(file, folder)).run(&[]).fails_for("snapshot");
    }
}
