//! Stand-ins for tools. Each call is logged, and one that is refused fails the pair whatever its caller makes of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proofrun_check::record;
use proofrun_model::text::one_line;
use proofrun_model::{CheckKind, CheckRecord, Environment, Found, Layout, Scenario, is_abnormal_exit, shell_words};
use proofrun_sandbox::Sandbox;
use proofrun_step::StageError;

const CALLED: &str = "called";
const REFUSED: &str = "refused";

/// The script that stands in for a tool, and logs each call of it.
///
/// The log holds, for each event, its kind, the number of arguments, the tool and the arguments, each ended by a NUL.
fn wrapper(tool: &str, simulator: Option<&str>, layout: &Layout) -> String {
    let own = layout.own;
    let log = |event| format!(r#"printf '%s\000' {event} "$#" {tool} "$@" >>{own}/calls"#);
    let run = if let Some(simulator) = simulator {
        let path = format!("{own}/simulators/{tool}");
        // A shell exits with 2 for a syntax error, which must not pass for the simulated tool's own failure.
        let syntax_check =
            shell_of(simulator).map(|shell| format!("[ $code != 2 ] || {shell} -n {path} 2>/dev/null || code=126"));
        format!("STUB_STATE={own}/state {path} \"$@\"; code=$?\n{}", syntax_check.unwrap_or_default())
    } else {
        format!("echo '{tool}: this scenario forbids calling it' >&2; code=127")
    };
    let refusals: Vec<String> =
        (126..=255).filter(|code| is_abnormal_exit(*code)).map(|code| code.to_string()).collect();
    format!(
        "#!/bin/sh\n{}\n{run}\ncase $code in {}) {} ;; esac\nexit $code\n",
        log(CALLED),
        refusals.join(" | "),
        log(REFUSED)
    )
}

/// The command that starts the shell which reads a simulator, or `None` if another interpreter does.
fn shell_of(simulator: &str) -> Option<String> {
    let Some(first_line) = simulator.lines().next()?.strip_prefix("#!") else { return Some("/bin/sh".into()) };
    let words: Vec<&str> = first_line.split_whitespace().collect();
    let is_shell = |word: &&str| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash"));
    words.iter().any(is_shell).then(|| shell_words(&words))
}

/// The docker engine itself calls these, so they stay in the image.
const NEEDED_BY_ENGINES: [&str; 3] = ["df", "env", "ln"];

/// The script that must replace each stubbed tool in the image, by name, so that a call by its path is noticed too.
pub(crate) fn replacements(scenario: &Scenario, layout: &Layout) -> BTreeMap<String, String> {
    let mut replacements = BTreeMap::new();
    for (tool, simulator) in &scenario.stubs {
        let is_needed = NEEDED_BY_ENGINES.contains(&tool.as_str())
            || simulator.as_ref().is_some_and(|simulator| may_call_the_real(tool, simulator));
        if !is_needed {
            replacements.insert(tool.clone(), wrapper(tool, simulator.as_deref(), layout));
        }
    }
    replacements
}

/// Whether a simulator has a way to pass a call on to the tool that it stands for.
fn may_call_the_real(tool: &str, simulator: &str) -> bool {
    let code = simulator.lines().filter(|line| line.starts_with("#!") || !line.trim_start().starts_with('#'));
    let in_any_folder = format!("/{tool}");
    let in_bin = format!("bin/{tool}");
    let is_its_path = |word: &str| word.ends_with(&in_bin) || word.starts_with('/') && word.ends_with(&in_any_folder);
    code.into_iter().any(|line| {
        let mut names = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let mut words = line.split(|letter: char| letter.is_whitespace() || "\"'`;()[],=".contains(letter));
        line.contains("command -p") || names.any(|name| name == "PATH") || words.any(is_its_path)
    })
}

/// Puts the scenario's stubs and simulators into the sandbox.
pub(crate) fn put(sandbox: &mut dyn Sandbox, scenario: &Scenario) -> Result<(), StageError> {
    if scenario.stubs.is_empty() {
        return Ok(());
    }
    let layout = sandbox.layout();
    let own = Path::new(layout.own);
    Ok(sandbox.put_with(&mut |tar| {
        tar.folder(&own.join("state"))?;
        tar.bytes(own.join("calls"), "")?;
        let mut add_program = |path: PathBuf, text: &str| tar.file(&path, true, text.len() as u64, text.as_bytes());
        for (tool, simulator) in &scenario.stubs {
            add_program(own.join("bin").join(tool), &wrapper(tool, simulator.as_deref(), layout))?;
            if let Some(simulator) = simulator {
                add_program(own.join("simulators").join(tool), simulator)?;
            }
        }
        Ok(())
    })?)
}

/// Puts the stubs first on `PATH`.
pub(crate) fn add_variables(scenario: &Scenario, layout: &Layout, env: &mut Environment) {
    if !scenario.stubs.is_empty() {
        env.entry("PATH".into()).or_default().insert_str(0, &format!("{}/bin:", layout.own));
        env.insert("STUB_STATE".into(), format!("{}/state", layout.own));
    }
}

/// The calls of a pair's stubs, as far as they have been read from the log.
#[derive(Default)]
pub(crate) struct Calls {
    /// How many bytes of the log have been read.
    read: usize,
    /// The tool and the arguments of each call since the last look.
    recent: Vec<Vec<String>>,
    pub transcript: String,
}

impl Calls {
    /// Takes in the calls since the last look, and returns the check that all were allowed.
    pub fn look(
        &mut self,
        sandbox: &mut dyn Sandbox,
        scenario: &Scenario,
        when: &str,
    ) -> Result<Option<CheckRecord>, StageError> {
        if scenario.stubs.is_empty() {
            return Ok(None);
        }
        let verdict = |passed, seen: String| {
            Ok(Some(record("stub", passed, "only calls that a simulator knows", seen).of_kind(CheckKind::StubCalls)))
        };
        let log = match sandbox.read(&format!("{}/calls", sandbox.layout().own), scenario.limits.output)? {
            Found::File { content: Some(log), .. } if log.len() >= self.read => log,
            _ => return verdict(false, "the log of calls is gone, or past the `output` cap".into()),
        };
        let mut fields = log[self.read..].split(|byte| *byte == 0).map(String::from_utf8_lossy);
        let mut refused = None;
        self.read = log.len();
        self.recent.clear();
        while let Some((event, count)) = fields.next().zip(fields.next()) {
            let Ok(count) = count.parse::<usize>() else { return verdict(false, "the log of calls is damaged".into()) };
            let call: Vec<String> = fields.by_ref().take(count.saturating_add(1)).map(String::from).collect();
            self.transcript += &format!("{when}: {event} {}\n", line(&call));
            match &*event {
                CALLED => self.recent.push(call),
                _ => refused = refused.or(Some(line(&call))),
            }
        }
        verdict(refused.is_none(), refused.unwrap_or_else(|| format!("{} allowed", self.recent.len())))
    }

    /// The arguments of each recent call, as a shell would need them typed.
    pub fn of(&self, tool: &str) -> String {
        let calls = self.recent.iter().filter_map(|call| call.split_first()).filter(|(name, _)| *name == tool);
        calls.map(|(_, arguments)| line(arguments) + "\n").collect()
    }
}

fn line(words: &[String]) -> String {
    one_line(shell_words(words))
}
