//! Guarded scripts under the real shells of this machine.

use proofrun_model::{Command, Shell};
use proptest::prelude::*;

use super::with_shell;

/// `sh` is always there. CI has all three.
fn shells() -> Vec<Vec<&'static str>> {
    let is_there =
        |shell: &Vec<&str>| std::process::Command::new(shell[0]).args(&shell[1..]).args(["-c", ":"]).status().is_ok();
    let found: Vec<_> = [vec!["sh"], vec!["bash"], vec!["busybox", "sh"]].into_iter().filter(is_there).collect();
    assert!(found.len() == 3 || std::env::var_os("CI").is_none(), "these tests need bash and busybox");
    found
}

/// The exit code, stdout and stderr.
fn run(shell: &[&str], command: &Command) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let argv = command.argv(folder.path().join(".notes").to_str().unwrap());
    let mut process = std::process::Command::new(shell[0]);
    let output = process.args(&shell[1..]).args(&argv[1..]).current_dir(&folder).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

fn guarded(script: &str) -> Command {
    with_shell(Command::sh(script), &Shell::default()).unwrap()
}

#[test]
fn a_failure_that_nothing_handles_ends_the_script() {
    for (script, code) in [
        ("false && echo built", 1),
        ("true && (exit 3) && true", 3),
        ("false || false && true", 1),
        ("! true", 1),
        ("! echo é | grep -q é", 1),
        ("! no-such-tool | grep ERROR", 127),
        ("! sh -c 'kill -SEGV $$'", 139),
        ("(exit 4) | cat", 4),
        ("echo a | (cat; exit 5) | cat", 5),
        ("no-such-tool --list | sort", 127),
        ("exec false | cat", 1),
        ("{ false; echo hidden; } | cat", 1),
        ("false | cat && true", 1),
        ("</dev/null 2>&1 false >/dev/null | cat", 1),
        ("false <<END | cat\ntext | && !\nEND", 1),
        ("false |\n  # a comment\n  cat # another", 1),
        ("false \\\n  | cat", 1),
        ("for name in a b; do false | cat; echo next; done", 1),
        ("if true; then ! true; echo next; fi", 1),
        ("case a in a | b) false && true; echo next ;; esac", 1),
        ("check() { ! true; echo next; }; check", 1),
        ("(false && true; echo next)", 1),
        ("echo a | while read -r line; do false | cat; done", 1),
        ("lines=$(false | wc -l)", 1),
        ("lines=\"$(echo 'é' | (exit 6) | wc -l)\"", 6),
        ("name=$(false; echo hidden)", 1),
        ("set -Cu; IFS=1; false | cat", 1),
        ("! no-such-tool --bad", 127),
        ("false | cat || exit 7", 7),
        ("(exit 4) | cat && true || exit", 4),
        ("false || (exit 4) | cat || (exit $?)", 4),
        ("true && for name in a b; do test $name = b; done && true", 1),
        ("(false; echo hidden) && true", 1),
        ("check() { false; echo hidden; }; check && true", 1),
        ("echo 'check() { false; echo hidden; }' >lib; . ./lib; check && true", 1),
        ("check() { false; echo hidden; }; name=$(check)", 1),
        ("name=`false | cat`", 1),
        ("first=$(exit 3) second=$(true)", 3),
        ("both=\"$(exit 3)-$(true)\"", 3),
        ("test -z \"$(no-such-tool)\"", 127),
        ("test é = \"é$(sh -c 'kill -SEGV $$' | grep ERROR)\"", 139),
        ("test -z \"$(sh -c 'kill -SEGV $$' | grep ERROR)\" || exit", 139),
        ("echo `no-such-tool` | cat", 127),
        ("echo \"$(basename \"a$(no-such-tool)\")\"", 127),
        ("echo \"$(no-such-tool; echo hidden)\"", 127),
        ("! test -n \"$(no-such-tool)\"", 127),
        ("export name=$(no-such-tool)", 127),
        ("cd . && name=$(false | cat) && true", 1),
        ("name=$(false; echo a) && true", 1),
        ("name=$(false | cat) || exit 7", 7),
        ("! no-such-tool || exit 7", 7),
        ("! no-such-tool | grep ERROR || exit 7", 7),
        ("name=$(case a in a) echo y;; *) ;; esac); false | cat", 1),
        ("list() { no-such-tool | sort; echo; }; test \"$(list)\" = \"$(list)\"", 127),
        ("test -z \"$(for n in 1 2; do if [ $n = 1 ]; then no-such-tool | sort; fi; done)\"", 127),
        ("! (cd . && no-such-tool | grep ERROR)", 127),
        ("has() { no-such-tool | grep \"$1\"; }; ! has ERROR", 127),
        ("list() { no-such-tool | sort; }; list || exit", 127),
        ("(no-such-tool | sort; true) || exit", 127),
        ("{ echo a; } >\"file$(no-such-tool)\"", 127),
        ("for n in 1 2; do no-such-tool && exit 1; done", 127),
        ("for n in 1 2; do no-such-tool | grep -q a && break; done", 127),
        ("for name in $(no-such-tool); do false; done", 127),
        ("case $(no-such-tool) in a) false ;; esac", 127),
        ("show() { sh -c 'kill -SEGV $$'; echo; }; test \"$(show)\" = \"$(show)\"", 139),
        ("show() { for n in 1; do no-such-tool; done; return 0; }; test -z \"$(show)\"", 127),
        ("show() { local text; text=$(no-such-tool); echo $text; }; test -z \"$(show)\"", 127),
        ("refuses() { no-such-tool; false; }; ! refuses", 127),
        ("list() { no-such-tool; true; }; list || exit", 127),
        ("! cat <misspelt", 126),
        ("for n in 1; do [ $n = 1 ] && sh -c 'exit 3' && echo ok; done", 3),
        ("test -z \"$(grep ERROR <misspelt)\"", 126),
        ("! (cd . && grep ERROR <misspelt)", 126),
        ("search() { grep ERROR <misspelt; }; ! search", 126),
        ("! command no-such-tool -v", 127),
        ("test -z \"$(command no-such-tool)\"", 127),
        ("each() { no-such-tool; echo; }; for name in each; do $name || exit; done", 127),
        ("not() { ! \"$@\"; }; has() { no-such-tool | grep ERROR; }; not has", 127),
        ("name='a b'; ! echo a | cat >\"$name\"/out", 126),
    ] {
        for shell in shells() {
            let (seen, stdout, stderr) = run(&shell, &guarded(&format!("{script}\necho reached\n")));
            assert!(seen == code && !stdout.contains("reached"), "{shell:?}: {script}: {seen} {stdout} {stderr}");
            assert_eq!(run(&shell, &guarded(script)).0, code, "{shell:?}, on the last line: {script}");
        }
    }
}

#[test]
fn a_script_whose_failures_are_handled_does_what_it_would_do_unguarded() {
    for script in [
        "false && echo a || echo b",
        "true | false || echo handled $?; false | cat || true; ! false | false || echo not",
        "for n in 1 0; do (exit $n) | (exit $n) || echo $n; done",
        "set +e; (false) && echo a; echo $?; ready() { false; }; ready && echo b; { :; } && echo c",
        "ready() { false; }; both() { ready && echo a; }; both || echo $?; for n in 1; do ready && break; done",
        "{ cat <<END; } && echo b\na\nEND\nname=`echo a | cat`; echo $name",
        "if false | cat; then echo yes; else echo no; fi",
        "while false && true; do :; done; until ! false; do :; done",
        "! false; ! command -v no-such-tool",
        "yes | head -n 1",
        "false | cat &\nwait",
        "set +e; false | cat; echo $?; false && true; echo $?; ! true; echo $?",
        "set +e; (exit 7); echo $? | cat",
        "quiet() { false | cat; }; if quiet; then echo yes; fi; quiet || echo no",
        "for n in 1 2 3; do [ $n = 2 ] && continue; echo $n; done",
        "for n in 1 2 3; do expr $n = 2 && { echo found; break; }; done",
        "cat <<END | tr a b\na | $((1 | 2)) && ! b\nEND\ncat <<-'A' <<B && echo c\n\ta\n\tA\nb\nB",
        "set -- 'a b' c; echo \"$1\" $# | cat; echo \"$@\"",
        "echo 'é | ü' \"a && b\" \\| a\\  | cat",
        "if true; then (true) && (echo a) fi",
        "n=$(( (1 | 2) + 1 )); m=$(echo a | cat)-$(echo b | cat); echo $n $m",
        "! name=value other=$(false); echo $name",
        "set +e; name=$(false | cat; false; echo a); echo $name",
        "true | true\nno-such-tool || true",
        "! command -v no-such-tool || echo a; ! true || echo b; name=$(yes | head -n 1) || echo c; echo $name",
        "set -u; list() { echo a | grep b | cat; }; list || echo no; ! (false | grep a); { false; } || echo $?; ! { false; }",
        "for n in no-such-tool sh; do command -v $n >/dev/null && break; done; each() { [ -d a ] && echo a; }; each || echo $?",
        "probe() { no-such-tool 2>/dev/null | cat || true; }; probe || echo no; echo $(probe); (if true; then (true) fi) || :",
        "[ \"$(echo a | grep -c b)\" = 0 ]; echo \"$(false; echo a)\" '$(no-such-tool)' \\$a $((1 + 2)) $()",
        "[ -z \"$(command -v no-such-tool)\" ]; echo \"$(no-such-tool 2>/dev/null || echo none)\"",
        "set +e; (exit 7); echo \"$(echo $?)\" $?; echo $(no-such-tool 2>/dev/null); a=$(false) b=$(true); echo $?",
        "echo \"$(cat <<END\na $(echo b)\nEND\n)\" \"$(echo c # comment\n)\" $( (echo d) ) $(exit 3)",
        "cat <<END >\"$(echo file)\"\n$(echo a)\nEND\ncat file; each() { return $(echo 0); }; each",
        "has() { :; \"$1\" 2>/dev/null; }; echo $(has no-such-tool || echo no); show() { false; echo $?; }; show || :",
        "set +e; (exit 3); echo $? >./code; cat <code | cat; cat 2>/dev/null <missing; name='a b'; : >./$name; cat <$name",
        "for n in 1 2; do read -r line 2>/dev/null <later && break; echo a >later; done; cat 2>/dev/null <missing || echo no",
        "not() { ! \"$@\"; }; not false; tool=echo; $tool a && $tool b; $tool c >./d || :; echo \"$(wc -l <d)\"; ! command -pv none",
        "for n in 1 2; do [ $n = 1 ] && test -n a && echo $n && echo ok; [ $n = 3 ] && false && echo no; done; echo $((n)) # a",
        "a=1 b=2 env | grep -c '^[ab]='; env | grep -c proofrun_ || true",
    ] {
        let script = format!("{script}\necho reached\n");
        for shell in shells() {
            assert_eq!(run(&shell, &guarded(&script)), run(&shell, &Command::sh(&script)), "{shell:?}: {script}");
        }
    }
}

#[test]
fn a_trace_shows_nothing_of_the_guard() {
    for shell in shells() {
        let (code, _, trace) = run(&shell, &guarded("set -x\necho $(echo a | cat; :) | cat\n! false\ntrue && true\n:"));
        assert!(code == 0 && trace.contains("cat") && !trace.contains("proofrun"), "{shell:?}: {trace}");
    }
}

#[test]
fn an_error_in_arithmetic_ends_the_script_in_every_shell() {
    for shell in shells() {
        let (code, stdout, _) = run(&shell, &guarded("n='3 items'\ntest $((n + 1)) -eq 99\necho reached\n"));
        assert!(code != 0 && stdout.is_empty(), "{shell:?}: {code} {stdout}");
    }
}

#[test]
fn bash_keeps_its_own_syntax() {
    let script = "a=(x y); [[ $a == x && -n $a ]] && cat <(echo ${a[1]}) |& cat; cat <<<z | cat &>/dev/stdout; b=(1 2) && (( b | 0 ))\n";
    assert_eq!(
        run(&["bash"], &guarded(&format!("{script}false |& cat\necho reached"))),
        (1, "y\nz\n".into(), "".into())
    );
}

#[test]
fn bash_fails_on_a_crash_in_its_own_kinds_of_substitution() {
    for script in [
        "diff <(no-such-tool) <(true)",
        "while read -r line; do false; done < <(no-such-tool | cat)",
        "[[ -z $(no-such-tool) ]]",
        "while read -r line; do :; done <<<\"$(no-such-tool)\"",
        "(( $(no-such-tool | wc -l) == 0 ))",
        "cat <<<\"$(no-such-tool)\"",
    ] {
        assert_eq!(run(&["bash"], &guarded(&format!("{script}\ntrue"))).0, 127, "{script}");
    }
    let script = "shopt -s extglob\nmkdir $(echo d); cd \"$_\"; case a in @(a|b)) ;; esac; echo a >file; echo $(<file); diff <(false) <(echo $(false) | grep b); sleep 5 & kill $(jobs -p)";
    assert_eq!(run(&["bash"], &guarded(script)), (0, "a\n".into(), "".into()));
}

#[test]
fn bash_keeps_the_codes_of_a_pipeline_for_a_script_that_reads_them_and_can_export_a_function() {
    for script in [
        "(exit 3) | cat; echo ${PIPESTATUS[*]}",
        "(exit 3) | cat\n\n# Why.\necho \"${PIPESTATUS[0]}\" | cat",
        "(exit 3) | false || echo ${PIPESTATUS[0]}",
        "show() { echo ${PIPESTATUS[0]}; }; (exit 3) | cat; show",
        "enter() { mkdir d; cd \"$_\"; true | false; echo ${PIPESTATUS[*]}; }; enter || :",
        "each() { echo a | cat && echo b; }; export -f each; bash -uc each",
        "each() { echo a | cat; ! false; }; bash -ec \"$(declare -f each); each\"",
    ] {
        assert_eq!(run(&["bash"], &guarded(script)), run(&["bash"], &Command::sh(script)), "{script}");
    }
    assert_eq!(run(&["bash"], &guarded("false | cat; true | cat; echo ${PIPESTATUS[0]}")).0, 1);
}

#[test]
fn a_script_that_cannot_be_parsed_or_nests_without_end_is_refused() {
    for script in
        ["if true | cat".to_owned(), "echo 'a | b".into(), "(".repeat(5000) + "a | b", "{ ".repeat(5000) + "a | b"]
    {
        assert!(with_shell(Command::sh(script), &Shell::default()).unwrap_err().contains("not a valid shell script"));
    }
}

/// A command, and whether it must end the script.
fn command() -> impl Strategy<Value = (String, bool)> {
    let simple =
        prop::sample::select(vec![("true", false), ("2>&1 : 'é'", false), ("false", true), ("false <&-", true)]);
    let pipeline = prop::collection::vec(simple, 1..4).prop_map(|members| {
        (members.iter().map(|member| member.0).collect::<Vec<_>>().join(" | "), members.iter().any(|member| member.1))
    });
    let line = prop::collection::vec(pipeline, 1..3).prop_map(|parts| {
        (parts.iter().map(|part| &*part.0).collect::<Vec<_>>().join(" && "), parts.iter().any(|part| part.1))
    });
    line.prop_recursive(3, 8, 2, |inner| {
        let shapes = [
            ("{ @; }", true),
            ("( @ )", true),
            ("for n in 1; do\n@\ndone", true),
            ("if true; then @; fi", true),
            ("{ @; } | cat", true),
            ("if false; then :; else @; fi 2>&1 | cat", true),
            ("if true; then @; fi && true", true),
            ("if true; then @; fi || true", false),
            (": \"$( @ )\"", false),
            ("value=$( @ )", true),
            ("{ @; } && true", true),
            ("{ @; } || true", false),
            ("if @; then :; fi", false),
        ];
        (inner.clone(), inner, prop::sample::select(shapes.to_vec())).prop_map(|(first, second, (shape, passes_on))| {
            (shape.replace('@', &format!("{}\n{}", first.0, second.0)), passes_on && (first.1 || second.1))
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, ..ProptestConfig::default() })]
    #[test]
    fn a_script_fails_exactly_where_an_unhandled_command_does((script, fails) in command()) {
        for shell in shells() {
            let (code, _, stderr) = run(&shell, &guarded(&format!("{script}\ntrue")));
            prop_assert_eq!((code, &*stderr), (i32::from(fails), ""), "{:?}", shell);
        }
    }
}
