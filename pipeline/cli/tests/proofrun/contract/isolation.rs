use std::net::TcpListener;

use crate::support::{Lane, Project, is_installed, require, step};

#[apply(run_in_every_lane!)]
fn the_inside_is_as_documented(lane: &Lane) {
    let script = "id -u; id -un; id -gn; uname -n; umask; pwd; find /work $HOME /tmp -mindepth 1; grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status";
    let outcome = Project::with(lane, &step(script, "")).run(&[]).proves();
    let none = ["Inh", "Prm", "Eff", "Bnd", "Amb"].map(|set| format!("Cap{set}:\t0000000000000000\n")).concat();
    assert_eq!(
        outcome.first_stdout(),
        format!("1000\nuser\nuser\nproofrun\n0022\n/work\n{none}NoNewPrivs:\t1\nSeccomp:\t2\n")
    );
}

#[apply(run_in_every_lane!)]
fn the_environment_is_the_fixed_one_and_what_is_declared(lane: &Lane) {
    let project = Project::with(lane, "env = { B = 'scenario' }\n[[step]]\nrun = ['env']\n");
    project.configure("[run]\nenv = { A = 'run', B = 'run' }");
    let outcome = project.finish(project.run_command(&[]).env("HOST_VARIABLE", "1").env("TZ", "Asia/Tokyo")).proves();
    let printed = outcome.first_stdout();
    let mut variables: Vec<&str> = printed.lines().filter(|line| !line.starts_with("GIT_")).collect();
    variables.sort();
    let path = "PATH=/opt/subject/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    assert_eq!(
        variables,
        ["A=run", "B=scenario", "HOME=/home/user", "LANG=C.UTF-8", path, "TMPDIR=/tmp", "TZ=UTC", "USER=user"]
    );
}

#[apply(run_in_every_lane!)]
fn git_gives_the_same_commit_everywhere(lane: &Lane) {
    let script =
        "git init -q; git commit -q --allow-empty -m first; git branch --show-current; git log --format='%an %ad'";
    let outcome = Project::with(lane, &step(script, "")).run(&[]).proves();
    assert_eq!(outcome.first_stdout(), "main\nproofrun Sat Jan 1 00:00:00 2000 +0000\n");
}

#[apply(run_in_every_lane!)]
fn nothing_of_the_host_is_in_view(lane: &Lane) {
    let project = Project::new(lane);
    let script = format!(
        "test ! -e '{}'; {{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || true; }} | tr '\\0' ' '; echo; ls /proc/self/fd | xargs",
        project.path("proofrun.toml").display()
    );
    project
        .scenario("case", &step(&script, "stdout.excludes = ['host-value', '--engine']\nstdout.matches = '^0 1 2 3$'"));
    project.finish(project.run_command(&[]).env("HOST_VARIABLE", "host-value")).proves();
}

#[apply(run_in_every_lane!)]
fn the_image_and_the_kernel_are_read_only(lane: &Lane) {
    let script = "for file in /new /usr/bin/new /etc/passwd /opt/subject/new /proc/sys/kernel/hostname /proc/sys/vm/swappiness; do
            if (: >> $file) 2>/dev/null; then echo $file; fi
        done";
    Project::with(lane, &step(script, "stdout.equals = ''")).run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn no_pair_sees_what_another_did(lane: &Lane) {
    let project = Project::new(lane);
    project.write("fixtures/one/file", "fresh\n");
    let script = "grep -x fresh file; echo used > file; for folder in /work $HOME /tmp /dev/shm; do mkdir $folder/mark; done; test $(stat -c%d /tmp) != $(stat -c%d /dev/shm)";
    for index in 0..4 {
        project.scenario(&format!("case-{index}"), &format!("fixtures = ['one']\n{}", step(script, "")));
    }
    project.run(&[]).proves();
    assert_eq!(project.read("fixtures/one/file"), "fresh\n");
}

#[apply(run_in_every_lane!)]
fn layers_variables_and_modes_of_an_image_mean_the_same(lane: &Lane) {
    let project = Project::with(lane, &step(crate::images::LAYERED, ""));
    crate::images::layered(&project.beside("layout"));
    assert_eq!(
        project.write("proofrun.toml", "[image.it]\narchive = '../layout'").run(&[]).proves().first_stdout(),
        crate::images::LAYERED_OUTPUT
    );
}

#[apply(run_in_every_lane!)]
fn only_its_own_loopback_can_be_reached(lane: &Lane) {
    require(is_installed("bash"), "bash");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("bash -c ': < /dev/tcp/localhost/{}'", listener.local_addr().unwrap().port());
    // A refusal, where a loopback that is down would give "unreachable".
    let steps = step(&connect, "exit = 1\nstderr.contains = 'refused'")
        + &step("tail -n +2 /proc/net/route", "stdout.equals = ''");
    Project::with(lane, &steps).write("proofrun.toml", "[image.host]\ntools = ['bash']").run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn user_namespaces_are_refused_unless_asked_for(lane: &Lane) {
    require(is_installed("unshare"), "unshare");
    let project = Project::with(lane, &step("unshare --user true", "exit = 1"));
    let nested = "unshare --map-root-user --mount --pid --net --fork --mount-proc sh -c 'id -u; echo $$'; grep CapBnd /proc/self/status";
    project.scenario(
        "nested",
        &format!("userns = true\n{}", step(nested, "stdout.equals = \"0\\n1\\nCapBnd:\\t0000000000000000\\n\"")),
    );
    project.write("proofrun.toml", "[image.host]\ntools = ['unshare']").run(&[]).proves();
}
