//! Screens, their snapshots, and pictures.

use std::fs;

use crate::support::{Lane, Project, is_installed, made_up_token, require, step};

fn project(scenario: &str) -> Project {
    Project::with(&Lane::native(), scenario)
}

#[apply(run_once!)]
fn less_is_driven_a_hundred_times_on_a_loaded_machine_against_one_snapshot() {
    require(is_installed("less"), "less");
    let input = r#"[{ wait = "book.txt" }, { key = "PageDown" }, { wait = "line 18\n:" }, { send = "/line 77\r" },
        { wait = "line 85\n:" }, { snapshot = true }, { send = "G" }, { wait = "(END)" }, { send = "q" }]"#;
    let scenario = step(
        "seq -f 'line %g' 200 >book.txt; less book.txt",
        &format!("tty = '40x10'\ninput = {input}\nsnapshot = true"),
    );
    let project = project(&scenario);
    project.write("proofrun.toml", "[image.host]\ntools = ['less']\n").run(&["--update"]).exits(0);
    let snapshot = project.read("snapshots/case/_.snap");
    assert!(snapshot.contains("screen\n| line 77\n") && snapshot.contains("| line 200\n"), "{snapshot}");
    for copy in 1..100 {
        project.scenario(&format!("copy{copy}"), &scenario).write(&format!("snapshots/copy{copy}/_.snap"), &snapshot);
    }
    project
        .scenario("burden", &step("for _ in 1 2 3 4 5 6; do timeout 3 sh -c 'while :; do :; done' & done; wait", ""));
    project.write("proofrun.toml", "[image.host]\ntools = ['less', 'timeout']\n[run]\nmemory = '64MiB'\n");
    assert_eq!(project.run(&["--jobs", "25"]).proves().manifest()["counts"]["pass"], 101);
}

#[apply(run_once!)]
fn a_screen_that_comes_late_matches_its_snapshot_and_one_that_differs_does_not() {
    let scenario = |menu: &str| {
        step(
            &format!("stty -echo; echo top; {menu}; read -r _"),
            "tty = true\ninput = [{ wait = 'top' }, { snapshot = true }, { key = 'Enter' }]",
        )
    };
    let project = project(&scenario("echo item"));
    project.write("proofrun.toml", "[image.host]\ntools = ['stty']\n").run(&["--update"]).exits(0);
    project.scenario("case", &scenario("sleep 0.5; echo item")).run(&[]).proves();
    project.scenario("case", &scenario("printf 'item\\nextra\\n'")).run(&[]).fails_for("snapshot").says("+extra");
}

#[apply(run_once!)]
fn each_picture_has_its_text_and_command_and_is_on_the_contact_sheet() {
    let terminal = "tty = '30x5'\ninput = [{ wait = 'one' }, { visual = 'first.svg' }, { key = 'Enter' }]\nvisual = ['a.png', 'a.gif']";
    let steps = step("printf '\\033[42mone'; read -r _; printf '\\033[H\\033[m\\033[2Jtwo'", terminal)
        + &step("echo piped", "visual = 'b.svg'");
    let outcome = project(&steps).run(&[]).proves();
    let text =
        |name: &str| outcome.file(&format!("pairs/case/_/visuals/{name}.txt")).split_once('\n').unwrap().1.to_owned();
    assert_eq!(["01-first.svg", "01-a.png", "01-a.gif"].map(text), ["one\n", "two\n", "one\n──\ntwo\n"]);
    assert_eq!(outcome.file("pairs/case/_/visuals/02-b.svg.txt"), "$ echo piped\npiped\n");
    for name in ["01-a.png", "01-a.gif"] {
        assert!(image::open(outcome.bundle.join("pairs/case/_/visuals").join(name)).unwrap().width() > 300);
    }
    let sheet = outcome.file("contact-sheet.svg");
    assert_eq!(
        roxmltree::Document::parse(&sheet).unwrap().descendants().filter(|node| node.has_tag_name("image")).count(),
        4
    );
    let cast = outcome.file("pairs/case/_/01-step.cast");
    let events = cast.lines().skip(1).map(|line| serde_json::from_str::<(f64, String, String)>(line).unwrap().2);
    assert_eq!(events.collect::<String>(), outcome.first_stdout());
    assert!(outcome.file("summary.md").contains("(pairs/case/_/visuals/01-a.png)"));
}

#[apply(run_once!)]
fn a_picture_that_is_missing_or_blank_fails_the_pair() {
    let project = project(&step("printf '\\033[44m\\033[2J'", "tty = true\nvisual = 'a.svg'"));
    fs::create_dir_all(project.path("fixtures/f")).unwrap();
    image::RgbImage::new(9, 9).save(project.path("fixtures/f/black.png")).unwrap();
    project.write("fixtures/f/text.png", "no picture").scenario("silent", &step("true", "visual = 'a.gif'"));
    for name in ["black", "text", "missing"] {
        project.scenario(name, &format!("fixtures = ['f']\n{}", step("true", &format!("screenshot = '{name}.png'"))));
    }
    project
        .run(&[])
        .fails_for("artifact")
        .says("a blank screen")
        .says("9 by 9 pixels, all of one colour")
        .says("no file at that path");
}

#[apply(run_once!)]
fn a_secret_that_only_the_screen_puts_in_order_is_a_leak() {
    let token = made_up_token();
    let (head, tail) = token.split_at(20);
    let run = "printf '\\033[21G%s\\r%s' $(cat tail) $(cat head)";
    for rest in ["tty = true\nvisual = 'a.png'\nsnapshot = true", "visual = 'a.svg'"] {
        let project = project(&format!("fixtures = ['f']\n{}", step(run, rest)));
        project.write("fixtures/f/head", head).write("fixtures/f/tail", tail);
        let outcome = project.run(&["--update"]).fails_for("leak").says("drawn on the screen").never_shows(tail);
        assert!(!outcome.bundle.join("pairs/case/f/visuals").exists() && !project.path("snapshots").exists());
    }
}

#[apply(run_once!)]
fn what_is_allowed_is_drawn_and_can_still_be_published() {
    let project = project(&step("echo http://10.1.2.$((3)):80/", "tty = true\nvisual = 'a.svg'"));
    project.configure("[scan]\nallow = [{ rule = 'private-endpoint', path = 'pairs/case/**', reason = 'an example' }]");
    let outcome = project.run(&[]).proves();
    assert!(outcome.file("pairs/case/_/visuals/01-a.svg").contains("10.1.2.3"));
    assert!(outcome.file("index.html").contains("src=\"pairs/case/_/visuals/01-a.svg\""));
    project.proofrun(&["publish", ".proofrun/proof", "--to", "../copy"]).exits(0);
}

#[apply(run_once!)]
fn mistakes_in_a_terminal_step_are_named() {
    let cases = [
        ("input = [{ send = 'x' }]", "need a terminal"),
        ("tty = '80'", "columns and rows"),
        ("tty = true\nstdin = 'x'", "takes `input`"),
        ("tty = true\ninput = [{ key = 'Ctrl-Entre' }]", "did you mean `Enter`"),
        ("tty = true\ninput = [{ sleep = 1 }]", "`wait` for what the screen shows"),
        ("tty = true\ninput = [{ wait = 'a', send = 'b' }]", "each item has one key"),
        ("visual = '../a.svg'", "cannot be a name"),
        ("visual = ['a.svg', 'A.svg']", "two pictures"),
    ];
    for (keys, message) in cases {
        project(&step("true", keys)).run(&[]).exits(2).says(message);
    }
}

#[apply(run_once!)]
fn a_secret_that_the_program_wraps_in_a_box_is_a_leak() {
    let token = made_up_token();
    for (secret, head) in [("$PW", "canaries = ['PW']"), ("$(cat token)", "fixtures = ['f']")] {
        let run = format!("echo {secret} | fold -w 24 | while read -r row; do printf '│ %-24s │\\n' $row; done");
        let project = project(&format!("{head}\n{}", step(&run, "tty = true\nvisual = 'a.svg'")));
        project.write("fixtures/f/token", &token).run(&[]).fails_for("leak");
    }
}
