use base64::prelude::*;

use crate::support::{Lane, Project, made_up_token, step};

/// Ways to print `$SECRET`, which is at least 30 characters long.
const WAYS: [(&str, &str); 13] = [
    ("hex-dump", "echo $SECRET | od -Ax -tx1z"),
    ("reset-code", "printf '%.15s\\033(B\\033[m' $SECRET; echo $SECRET | cut -c 16-"),
    (
        "markup",
        "printf '<tspan>%.15s</tspan>\\n  <tspan x=\"9\">' $SECRET > out/a.svg; echo $SECRET | cut -c 16- >> out/a.svg",
    ),
    ("archive", "echo $SECRET > /tmp/file; tar czf out/a.tgz -C /tmp file"),
    ("packed-output", "echo $SECRET | gzip | base64"),
    ("git-object", "git init -q out; echo $SECRET | git -C out hash-object -w --stdin"),
    ("two-writes", "printf %.15s $SECRET; sleep 0.1; echo $SECRET | cut -c 16-"),
    ("base64", "echo user:$SECRET | base64"),
    ("wrapped-base64", "echo $SECRET | base64 -w 20"),
    ("hex", "printf $SECRET | od -An -tx1 | tr -d ' \\n'"),
    ("colour", "printf '%.15s\\033[31m' $SECRET >&2; echo $SECRET | cut -c 16- >&2"),
    ("file-name", "touch out/$SECRET"),
    ("binary-artifact", "printf '\\000%s' $SECRET > out/state.bin"),
];

fn leak_in_every_way(project: &Project, preamble: &str) {
    for (name, script) in WAYS {
        let steps =
            step(&format!("mkdir out; touch out/file; {script}"), "snapshot = true\nstdout.excludes = 'unrelated'");
        project.scenario(name, &format!("artifacts = ['out']\n{preamble}\n{steps}"));
    }
}

#[apply(run_once!)]
fn a_canary_fails_the_pair_in_any_carrier_and_is_repeated_nowhere() {
    let lane = &Lane::native();
    let project = Project::new(lane);
    leak_in_every_way(&project, "canaries = ['SECRET']");
    let outcome =
        project.run(&["--update"]).fails_for("leak").never_shows("canary_").never_shows(&hex::encode("canary_"));
    assert!(!project.path("snapshots").exists());
    assert_eq!(outcome.file("pairs/two-writes/_/01-step.stdout"), "[REDACTED canary]\n");
    assert!(
        outcome.manifest()["scan"]["withheld"]
            .as_array()
            .unwrap()
            .contains(&"pairs/binary-artifact/_/artifacts/out/state.bin".into())
    );
    project.proofrun(&["publish", ".proofrun/proof", "--to", "../failed.tar.gz"]).exits(0);
}

#[apply(run_once!)]
fn a_token_is_repeated_by_no_diff_report_or_event() {
    let lane = &Lane::native();
    let (project, token) = (Project::new(lane), made_up_token());
    leak_in_every_way(&project, &format!("env = {{ SECRET = '{token}' }}"));
    project.scenario("diff", &step(&format!("echo {token}"), "stdout.equals = 'other'"));
    for arguments in [&[][..], &["--json"]] {
        let mut outcome = project.run(arguments).fails_for("leak").says("github-token");
        for part in [&token[4..15], &token[15..], &BASE64_STANDARD.encode(&token)[8..20], &hex::encode(&token)[10..40]]
        {
            outcome = outcome.never_shows(part);
        }
    }
}

#[apply(run_in_every_lane!)]
fn a_canary_is_sought_in_what_the_pair_left_behind(lane: &Lane) {
    let project = Project::new(lane);
    let ways = [
        ("config", "mkdir ~/.config; echo token: $TOKEN > ~/.config/tool"),
        (
            "packed",
            "git init -q; echo $TOKEN > a; git add a; git commit -qm a; git rm -q a; git commit -qm b; git gc -q",
        ),
        ("link", "ln -s $TOKEN link"),
    ];
    for (name, script) in ways {
        project.scenario(name, &format!("canaries = ['TOKEN']\n{}", step(script, "")));
    }
    project
        .run(&[])
        .fails_for("leak")
        .says("canary in /home/user/.config/tool, line 1")
        .says(".pack (blob ")
        .never_shows("canary_");
}

#[apply(run_once!)]
fn a_canary_that_stays_inside_passes() {
    let lane = &Lane::native();
    let scenario = format!(
        "canaries = ['TOKEN']\n{}",
        step(
            "test ${#TOKEN} -ge 30; hash=$(echo $TOKEN | sha256sum); echo PASSWORD=7${hash} | cut -c -25 > other-secret; head -c 9 /dev/zero | gzip | head -c 15 > cut.gz",
            ""
        )
    );
    Project::with(lane, &scenario).run(&[]).proves();
}

#[apply(run_in_every_lane!)]
fn neither_half_of_a_secret_that_the_output_cap_cuts_is_stored(lane: &Lane) {
    let token = made_up_token();
    let ways = [
        "echo $SECRET",
        "echo $SECRET; yes",
        "printf %.30s $SECRET; sleep 0.05; echo $SECRET | cut -c 31-",
        "printf %.30s $SECRET; sleep 20",
    ];
    for way in ways {
        let scenario = format!(
            "output = 1000\nenv = {{ SECRET = '{token}' }}\n{}",
            step(&format!("yes | head -c 980; {way}"), "")
        );
        Project::with(lane, &scenario).run(&[]).exits(1).never_shows(&token[..12]).never_shows(&token[22..30]);
    }
}
