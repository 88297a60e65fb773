//! Quick and fresh builds, and the other ways in which a subject could be older than its source.

use std::fs;

use crate::support::{Lane, Outcome, Project, step};

/// Its build adds to what an earlier build left, as one with a wrong Makefile does. `tool` prints how many there were.
const COUNTING: &str = r#"
[subject]
build = "mkdir -p out; echo built >> out/log; install -D tool $PREFIX/bin/tool; cp out/log $PREFIX/"
cache = ["out"]
"#;

const INSTALLING: &str = "[subject]\nbuild = 'sh install.sh'\n";

fn counting() -> Project {
    let project = Project::with(&Lane::native(), &step("tool", ""));
    project.configure(COUNTING).write("tool", "#!/bin/sh\nwc -l < /opt/subject/log\n");
    project
}

fn builds_seen(outcome: Outcome) -> String {
    outcome.proves().first_stdout().trim().into()
}

fn verify(project: &Project) -> Outcome {
    project.proofrun(&["verify", ".proofrun/proof", "--commit", "HEAD"])
}

#[apply(run_once!)]
fn every_report_names_a_quick_build_and_only_a_fresh_one_stands_for_the_commit() {
    let project = counting();
    project.write("notes", "first").commit();
    assert_eq!(builds_seen(project.run(&[])), "1");
    verify(&project).exits(0);

    project.write("notes", "second").commit();
    let quick = project.run(&[]).proves().says("It is a quick build");
    assert_eq!((quick.first_stdout().trim(), &quick.manifest()["build"]["quick"]), ("2", &true.into()));
    for report in ["summary.md", "index.html", "junit.xml"] {
        assert!(quick.file(report).contains("quick build"), "{report}");
    }
    project.proofrun(&["verify", ".proofrun/proof"]).exits(0).says("quick");
    verify(&project).exits(1).says("--fresh");
    project.proofrun(&["attest", ".proofrun/proof", "--unsigned", "--out", "../signed"]).exits(1).says("--fresh");
    project.proofrun(&["status"]).exits(0).says("on a quick build");
    project.proofrun(&["history"]).exits(0).says("on a quick build");
    project.run(&[]).proves().says("unchanged").says("It is a quick build");

    assert_eq!(builds_seen(project.run(&["--fresh"])), "1");
    verify(&project).exits(0);
    for flags in [&[][..], &["--fresh"]] {
        assert_eq!(builds_seen(project.run(flags).says("unchanged")), "1", "the stored fresh build is preferred");
        verify(&project).exits(0);
    }
}

#[apply(run_once!)]
fn a_file_that_is_removed_renamed_retargeted_or_given_another_mode_empties_the_cache_folders() {
    let project = counting();
    project.write("a", "").write("b", "").write("c", "").link("link", "a");
    assert_eq!(builds_seen(project.run(&[])), "1");
    let changes: [&dyn Fn(); 4] = [
        &|| fs::remove_file(project.path("c")).unwrap(),
        &|| fs::rename(project.path("b"), project.path("d")).unwrap(),
        &|| _ = project.link("link", "d"),
        &|| _ = project.chmod("a", 0o755),
    ];
    for change in changes {
        change();
        assert_eq!(builds_seen(project.run(&[])), "1");
    }
    assert_eq!(builds_seen(project.write("a", "edited").write("new", "").run(&[])), "2");
}

#[apply(run_once!)]
fn half_an_output_of_a_failed_build_does_not_make_the_next_one_pass() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.configure("[subject]\nbuild = 'sh build.sh'\ncache = ['out']\n").write("input", "good");
    let build =
        "mkdir -p out; if [ ! -e out/made ] || [ input -nt out/made ]; then grep good input > out/made || exit; fi
                 install -D build.sh $PREFIX/bin/tool";
    project.write("build.sh", build).run(&[]).proves();
    project.write("input", "bad");
    for _ in 0..2 {
        project.run(&[]).exits(1).says("the build failed");
    }
}

#[apply(run_once!)]
fn the_quick_table_replaces_keys_for_a_plain_run_only() {
    let project = Project::with(&Lane::native(), &step("cat /opt/subject/how", ""));
    let build = "install -D tool $PREFIX/bin/tool; echo $HOW > $PREFIX/how";
    project
        .configure(&format!("[subject]\nbuild = '{build}'\nenv.HOW = 'release'\n[subject.quick]\nenv.HOW = 'debug'\n"));
    project.write("tool", "#!/bin/sh\n").proofrun(&["lock"]).exits(0);
    project.commit();
    assert_eq!(project.run(&[]).proves().says("quick build").first_stdout(), "debug\n");
    verify(&project).exits(1).says("--fresh");
    project.proofrun(&["build", "--to", "../subject.tar"]).exits(0);
    for flags in [&["--fresh"][..], &["--reproducible"], &["--built", "../subject.tar"]] {
        assert_eq!(project.run(flags).proves().first_stdout(), "release\n", "{flags:?}");
        verify(&project).exits(0);
    }
    project.proofrun(&["replay", ".proofrun/proof"]).exits(0);

    project
        .configure(&format!("[subject]\nbuild = '{build}'\n[subject.quick.quick]\n"))
        .run(&[])
        .exits(2)
        .says("of its own");
}

#[apply(run_once!)]
fn a_quick_pass_does_not_overrule_a_fresh_failure_in_the_status() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project
        .configure("[subject]\nbuild = 'false'\n[subject.quick]\nbuild = 'install -D /bin/true $PREFIX/bin/t'\n")
        .commit();
    project.run(&["--fresh"]).exits(1);
    project.run(&[]).proves();
    project.proofrun(&["status"]).exits(1);
}

#[apply(run_once!)]
fn a_receipt_that_fails_after_a_quick_build_is_tried_on_a_fresh_one() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project.configure(
        r#"[subject]
           build = "mkdir -p out; [ -e out/commit ] || git rev-parse HEAD > out/commit; install -D out/commit $PREFIX/bin/commit"
           cache = ["out"]
           receipt = { run = "cat /opt/subject/bin/commit", pattern = '(?<commit>\w+)' }"#,
    );
    project.commit();
    project.run(&[]).proves();
    project.commit();
    let again = project.run(&[]).proves().says("tried again on a fresh one");
    assert_eq!(again.manifest()["build"]["quick"], false);
    verify(&project).exits(0);
}

#[apply(run_once!)]
fn compare_builds_neither_side_on_what_the_other_left() {
    let project = counting();
    project.write("notes", "base").commit();
    project.write("notes", "head").commit();
    let outcome = project.proofrun(&["compare", "HEAD~1"]).proves();
    assert_eq!([outcome.file("base/pairs/case/_/01-step.stdout"), outcome.first_stdout()], ["1\n", "1\n"]);
}

#[apply(run_once!)]
fn an_empty_folder_is_part_of_the_subject_wherever_that_goes() {
    let project = Project::with(&Lane::native(), &step("test -d /opt/subject/plugins", ""));
    project.configure(INSTALLING).write("install.sh", "install -D /bin/true $PREFIX/bin/t; mkdir $PREFIX/plugins");
    let with = project.run(&["--save-subject", "../saved"]).proves().manifest()["subject"].take();
    project.run(&["--candidate", "../saved"]).proves();
    project.proofrun(&["build", "--to", "../subject.tar"]).exits(0);
    project.run(&["--built", "../subject.tar"]).proves();

    project.write("install.sh", "install -D /bin/true $PREFIX/bin/t");
    let without = project.run(&["--reuse"]).fails_for("exit").manifest()["subject"].take();
    assert_ne!(with["digest"], without["digest"]);
    assert_eq!(with["files_digest"], without["digest"]);

    project.write("install.sh", "install -D /bin/true $PREFIX/bin/t; mkdir $PREFIX/$(date +%s)");
    project.run(&["--reproducible"]).exits(1).says("only the first build has it");
}

#[apply(run_once!)]
fn a_subject_that_its_owner_cannot_read_is_refused() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    project
        .configure(INSTALLING)
        .write("install.sh", "install -D /bin/true $PREFIX/bin/t; install -m 200 /dev/null $PREFIX/data");
    project.run(&[]).exits(1).says("/opt/subject/data cannot be read");
}

#[apply(run_once!)]
fn a_stored_build_does_not_outlive_a_change_to_its_caps_or_to_a_linked_project_file() {
    let project = Project::with(&Lane::native(), &step("true", ""));
    let configure = |timeout: &str| {
        let build = "sleep 0.3; install -D /bin/true $PREFIX/bin/t";
        let text = format!("[image.host]\ntools = ['git']\n[subject]\nbuild = '{build}'\ntimeout = '{timeout}'\n");
        project.write("../shared.toml", text).link("proofrun.toml", "../shared.toml")
    };
    configure("1m").run(&[]).proves();
    project.proofrun(&["build", "--to", "../subject.tar"]).exits(0);
    configure("100ms").run(&[]).exits(1).says("still running");
    project.run(&["--built", "../subject.tar"]).blocks_on("run `proofrun build` again");
}

#[apply(run_once!)]
fn built_refuses_a_subject_from_another_image_whether_or_not_pairs_run_in_it() {
    for pairs_run_in in ["builder", "other"] {
        let project = Project::with(&Lane::native(), &format!("image = '{pairs_run_in}'\n{}", step("true", "")));
        let images = "[image.builder]\ntools = ['./bin/compiler']\n[image.other]\ntools = ['git']\n";
        project.write(
            "proofrun.toml",
            format!("{images}[subject]\nimage = 'builder'\nbuild = 'install -D /bin/true $PREFIX/bin/t'\n"),
        );
        project
            .write(".gitignore", "bin/\n")
            .write("bin/compiler", "#!/bin/sh\n")
            .chmod("bin/compiler", 0o755)
            .commit();
        project.proofrun(&["build", "--to", "subject.tar"]).exits(0);
        project.run(&["--built", "subject.tar"]).proves();
        project.write("bin/compiler", "#!/bin/sh\nexit 1\n");
        project.run(&["--built", "subject.tar"]).blocks_on("was built in another image `builder`");
    }
}

#[apply(run_once!)]
fn build_leaves_the_proof_alone_and_no_subject_is_put_into_a_bundle() {
    let project = counting();
    let proof = project.run(&[]).proves().manifest();
    assert_eq!(project.proofrun(&["build", "--to", ".proofrun/subject.tar"]).exits(0).manifest(), proof);
    assert!(project.path(".proofrun/build/build/transcript.txt").exists());

    project.proofrun(&["build", "--to", ".proofrun/proof/subject.tar"]).exits(2).says("name a place beside it");
    for (out, saved) in [("../out", "../out/dist"), ("../out", "../out"), ("../dist/proof", "../dist")] {
        project.run(&["--out", out, "--save-subject", saved]).exits(2).says("name a place beside it");
    }
    assert!(!project.beside("out").exists() && !project.beside("dist").exists());
}

#[apply(run_once!)]
fn an_edited_makefile_empties_the_cache_folders_and_compare_uses_none() {
    let project = counting();
    project.write("Makefile", "V=1").commit();
    assert_eq!(builds_seen(project.run(&[])), "1");
    assert_eq!(builds_seen(project.write("Makefile", "V=2").run(&[])), "1");
    assert_eq!(builds_seen(project.write("new.mk", "V=3").run(&[])), "1");
    assert_eq!(builds_seen(project.write("notes", "").proofrun(&["compare", "HEAD"])), "1");
}

#[apply(run_once!)]
fn fresh_drops_what_the_quick_table_has_built() {
    let project = counting();
    project.configure(&format!("{COUNTING}[subject.quick]\nenv.HOW = 'debug'\n")).run(&[]).proves();
    assert_eq!(builds_seen(project.write("notes", "").run(&[])), "2");
    project.run(&["--fresh"]).proves();
    assert_eq!(builds_seen(project.run(&[])), "1");
}

#[apply(run_once!)]
fn what_was_fetched_for_another_source_makes_a_quick_build() {
    let project = Project::with(&Lane::native(), &step("tool", ""));
    let fetch = "fetch = 'cp unlisted /deps/tool'\nfetch_inputs = ['listed']";
    project.configure(&format!("[subject]\n{fetch}\nbuild = 'install -D /deps/tool $PREFIX/bin/tool'\n"));
    project.write("listed", "").write("unlisted", "#!/bin/sh\n").run(&[]).proves();
    project.commit();
    assert_eq!(project.run(&["--fresh"]).proves().manifest()["build"]["fetch_cached"], true);

    project.write("unlisted", "#!/bin/sh\nfalse\n").commit();
    for _ in 0..2 {
        project.run(&[]).proves().says("quick build");
        verify(&project).exits(1).says("--fresh");
    }
    project.run(&["--fresh"]).fails_for("exit");
    project.run(&[]).fails_for("exit");
}

#[apply(run_once!)]
fn a_shard_in_the_checkout_is_no_source_for_the_next() {
    let project = counting();
    project.scenario("second", &step("tool", "")).commit();
    project.proofrun(&["build", "--to", "subject.tar"]).exits(0);
    for (shard, out) in [("1/2", "shard-1"), ("2/2", "shard-2")] {
        project.run(&["--built", "subject.tar", "--shard", shard, "--out", out]).exits(0);
    }
    project.proofrun(&["merge", "shard-1", "shard-2", "--out", "proof"]).exits(0);
    project.proofrun(&["verify", "proof", "--commit", "HEAD"]).exits(0);
}
