//! Pairs on SSH hosts.

use std::process::Stdio;

use crate::shards::varied_project;
use crate::support::{Hosts, Lane, Outcome, Project, Sleeper, is_installed, require, step, wait_until};

const INVENTORY: &str = "[host.one]\nssh = 'one'\n[host.two]\nssh = 'two'\n";
const NEEDS: &str = "Docker, ssh and /usr/sbin/sshd";

fn can_host() -> bool {
    Lane::named("docker").is_ok() && is_installed("ssh") && std::path::Path::new("/usr/sbin/sshd").exists()
}

fn run(project: &Project, hosts: &Hosts, arguments: &[&str]) -> Outcome {
    project.finish(project.run_command(arguments).env("PATH", hosts.search_path()))
}

#[apply(run_once!)]
fn two_hosts_share_the_pairs_give_the_digest_of_one_machine_and_are_sent_each_thing_once() {
    require(can_host(), NEEDS);
    let (project, hosts) = (varied_project(INVENTORY), Hosts::start(&["one", "two"]));
    let here = project.run(&[]).proves().manifest();
    let shared = run(&project, &hosts, &["--host", "one,two"]).proves().manifest();
    assert_eq!(shared["evidence_digest"], here["evidence_digest"]);
    project.proofrun(&["verify", ".proofrun/proof", "--commit", "HEAD"]).exits(0);
    let again = run(&project, &hosts, &["--host", "one,two,local"]).proves().manifest();
    for name in ["one", "two"] {
        let host = &shared["hosts"][name];
        assert!(shared["pairs"].as_array().unwrap().iter().any(|pair| pair["host"] == name));
        assert!(
            host["sent_bytes"].as_u64() > Some(1 << 20)
                && host["cleaned_up"] == true
                && host["facts"]["kernel"].is_string(),
            "{host}"
        );
        assert!(again["hosts"][name]["sent_bytes"].as_u64() < Some(100_000), "{}", again["hosts"]);
        assert_eq!(hosts.output_on(name, "find /tmp -name proofrun.toml"), "");
    }

    let secret = format!("made-up-remote-{}", std::process::id());
    project.scenario("live", &format!("live = 'remote'\nsecrets = ['KEY']\n{}", step("echo $KEY", "")));
    let mut leaking = project.run_command(&["live", "--live", "--host", "one"]);
    project
        .finish(leaking.env("PATH", hosts.search_path()).env("KEY", &secret))
        .exits(1)
        .says("passed-secret")
        .never_shows(&secret);
    assert_eq!(hosts.output_on("one", "grep -rl made-up-remote /tmp/.cache/proofrun.shares || true"), "");
}

#[apply(run_once!)]
fn a_required_host_that_is_lost_or_unreachable_blocks_its_pairs_and_keeps_the_rest() {
    require(can_host(), NEEDS);
    let (hosts, sleeper) = (Hosts::start(&["one", "two"]), Sleeper::new());
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.configure(&format!("{INVENTORY}[targets]\nhosts = ['local', 'one', 'two']\n"));
    assert_eq!(run(&project, &hosts, &[]).proves().says("case#two").manifest()["counts"]["pass"], 3);
    run(&project, &hosts, &["--host", "one"]).exits(0).has_verdict("unproven");

    project.scenario("slow", &step(&sleeper.command(), ""));
    let mut command = project.run_command(&["case#one", "slow#two"]);
    let child = command.env("PATH", hosts.search_path()).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the pair runs on the host", || sleeper.is_alive());
    hosts.lose(1);
    project.wait_for(child).exits(3).says("lost during the run").says("PASS     case#one");

    let unreachable =
        run(&project, &hosts, &["case"]).exits(3).has_verdict("unproven").says("cannot be reached").manifest();
    assert_eq!((&unreachable["counts"]["pass"], &unreachable["counts"]["blocked"]), (&2.into(), &1.into()));
}

#[apply(run_once!)]
fn an_inventory_holds_no_credential_or_option() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    for destination in ["-oProxyCommand=true", "me:word@example.com", "a b"] {
        project.configure(&format!("[host.one]\nssh = '{destination}'\n")).run(&[]).exits(2).says("~/.ssh/config");
    }
    project.configure(INVENTORY).run(&["--host", "onw"]).exits(2).says("`one`");
}

#[apply(run_once!)]
fn compare_keeps_both_sides_of_a_pair_that_ran_on_a_host() {
    require(can_host(), NEEDS);
    let (project, hosts) =
        (crate::comparing::changed("echo kept", "echo kept mended lost never"), Hosts::start(&["one"]));
    project.configure(&format!("{}{INVENTORY}[targets]\nhosts = ['one', 'local']\n", crate::support::SCRIPT_SUBJECT));
    project
        .scenario("made", &format!("fixtures = ['made']\n{}", step("true", "")))
        .write("fixtures/made.toml", step("tool > a", ""));
    let mut compare = project.command(&["compare", "HEAD~"]);
    project.finish(compare.env("PATH", hosts.search_path())).proves().says("6 fixed, 0 broken, 4 unchanged");
    project.proofrun(&["verify", ".proofrun/proof"]).exits(0);
}

#[apply(run_once!)]
fn the_gate_on_a_host_knows_the_projects_examples_and_shares_what_it_finds() {
    require(can_host(), NEEDS);
    let (project, hosts, value) =
        (Project::new(&Lane::native()), Hosts::start(&["one"]), ["Hk3wP7", "bQ1zY5c"].concat());
    project.configure(INVENTORY).write("help.txt", "10.1.2.3").write("fixtures/f/value", &value);
    project.scenario("a", &step("echo http://10.1.2.$((3)):80/", ""));
    run(&project, &hosts, &["--host", "one"]).proves();

    let on_fixture = |script: &str| format!("fixtures = ['f']\n{}", step(script, ""));
    project.scenario("a", &on_fixture("cat value")).scenario("b", &on_fixture("echo password=$(cat value)"));
    for order in ["one,local", "local,one"] {
        run(&project, &hosts, &["--host", order]).exits(1).says("1 passed, 1 failed").never_shows(&value);
    }
}
