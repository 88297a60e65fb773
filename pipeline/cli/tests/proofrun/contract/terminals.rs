//! Steps on a terminal.

use crate::support::{Lane, Project, Sleeper, made_up_token, step};

fn on_terminal(run: &str, input: &str, rest: &str) -> String {
    step(run, &format!("tty = '50x6'\ninput = [{input}]\n{rest}"))
}

#[apply(run_in_every_lane!)]
fn a_terminal_has_its_size_is_the_controlling_one_and_takes_keys(lane: &Lane) {
    let sleeper = Sleeper::new();
    let prompt = "test -t 0 && test -t 1 && test -t 2; stty size; printf 'Name: ' >/dev/tty; read -r name; printf \"hi $name, help\"; read -r _";
    let raw = "stty raw -echo; printf 'go\\r\\n'; head -c 17 | od -An -c -w17 | tr -d ' '";
    let scenario = [
        on_terminal(
            prompt,
            r#"{ wait = "Name: " }, { send = "zoé\r" }, { wait = { matches = 'hi \S+, help$' } }, { key = "Enter" }"#,
            r#"screen.equals = "6 50\nName: zoé\nhi zoé, help\n""#,
        ),
        step("test -t 1", "exit = 1"),
        on_terminal(
            raw,
            r#"{ wait = "go" }, { key = ["Up", "Shift-Enter"] }, { send = "\u001b[13;5u" }"#,
            r#"screen.contains = '033[A033[13;2u033[13;5u'"#,
        ),
        on_terminal("stty raw -echo; printf 'ab\\033[6n'; head -c 6 | tail -c 4", "", "screen.equals = \"ab1;3R\\n\""),
        on_terminal("echo ready; exec cat", r#"{ wait = "ready" }, { key = "Ctrl-C" }"#, "exit = 130"),
        on_terminal(
            &format!("trap '' HUP; {} & seq 30000; printf '\\000\\001'", sleeper.command()),
            "",
            r#"stdout.contains = "\r\n30000\r\n\u0000\u0001""#,
        ),
        on_terminal(
            "tput colors; tput lines; stty -g",
            "",
            r#"screen.contains = "256\n6\n500:5:bf:8a3b:3:1c:7f:15:4:0:1:""#,
        ),
    ];
    let project = Project::with(lane, &scenario.concat());
    project.write("proofrun.toml", "[image.host]\ntools = ['stty', 'tput']\n").run(&[]).proves();
    assert!(!sleeper.is_alive());
}

#[apply(run_in_every_lane!)]
fn a_text_that_never_comes_fails_and_shows_the_screen(lane: &Lane) {
    let project = Project::with(lane, &on_terminal("echo other", r#"{ wait = "Choose:" }"#, ""));
    project.scenario(
        "hangs",
        &on_terminal("printf 'x\\rAre you sure?'; sleep 60", r#"{ wait = "Choose:" }"#, "timeout = '2s'"),
    );
    let outcome = project.run(&[]).exits(1).says("the program ended without showing it");
    let outcome = outcome.says("still waiting for \"Choose:\" on the screen").says("│ Are you sure?");
    let pairs = &outcome.manifest()["pairs"];
    assert_eq!([&pairs[0]["reason"], &pairs[1]["reason"]], ["check", "timeout"]);
}

#[apply(run_in_every_lane!)]
fn a_terminal_is_under_the_caps_and_the_gate(lane: &Lane) {
    let project = Project::with(lane, &format!("output = '64KiB'\n{}", on_terminal("yes", "", "")));
    project.run(&[]).fails_for("output");
    let token = made_up_token();
    project.write("fixtures/f/token", &token);
    project.scenario(
        "case",
        &format!("fixtures = ['f']\n{}", on_terminal("echo key: $(cat token)", "", "visual = 'a.svg'")),
    );
    let outcome = project.run(&[]).fails_for("leak").never_shows(&token[4..20]);
    assert!(outcome.file("pairs/case/f/visuals/01-a.svg").contains("[REDACTED"));
}
