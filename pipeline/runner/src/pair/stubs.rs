//! Stand-ins for tools. Each call is logged, and one that is refused fails the pair whatever its caller makes of it.

use std::collections::BTreeMap;
use std::path::Path;

use proofrun_check::record;
use proofrun_model::inside::OWN;
use proofrun_model::text::one_line;
use proofrun_model::{CheckKind, CheckRecord, Environment, Found, Scenario, shell_words};
use proofrun_sandbox::Sandbox;

use crate::Halt;

const CALLED: &str = "called";
const REFUSED: &str = "refused";

/// The log holds, for each event, its kind, the number of arguments, the tool and the arguments, each ended by a NUL.
fn wrapper(tool: &str, has_simulator: bool) -> String {
    let log = |event| format!(r#"printf '%s\000' {event} "$#" {tool} "$@" >>{OWN}/calls"#);
    let run = match has_simulator {
        true => format!(r#"STUB_STATE={OWN}/state {OWN}/simulators/{tool} "$@"; code=$?"#),
        false => format!("echo '{tool}: this scenario forbids calling it' >&2; code=127"),
    };
    format!("#!/bin/sh\n{}\n{run}\ncase $code in 126 | 127) {} ;; esac\nexit $code\n", log(CALLED), log(REFUSED))
}

/// The docker engine itself calls these, so they stay in the image.
const NEEDED_BY_ENGINES: [&str; 3] = ["df", "env", "ln"];

/// By name, what must stand in place of each stubbed tool in the image, so that a call by its path is noticed too.
pub(crate) fn replacements(scenario: &Scenario) -> BTreeMap<String, String> {
    let mut replacements = BTreeMap::new();
    for (tool, simulator) in &scenario.stubs {
        let is_needed = NEEDED_BY_ENGINES.contains(&tool.as_str())
            || simulator.as_ref().is_some_and(|simulator| may_call_the_real(tool, simulator));
        if !is_needed {
            replacements.insert(tool.clone(), wrapper(tool, simulator.is_some()));
        }
    }
    replacements
}

/// Whether a simulator has a way to pass a call on to the tool that it stands for.
fn may_call_the_real(tool: &str, simulator: &str) -> bool {
    let code = simulator.lines().filter(|line| line.starts_with("#!") || !line.trim_start().starts_with('#'));
    let (in_any_folder, in_bin) = (format!("/{tool}"), format!("bin/{tool}"));
    let is_its_path = |word: &str| word.ends_with(&in_bin) || word.starts_with('/') && word.ends_with(&in_any_folder);
    code.into_iter().any(|line| {
        let mut names = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let mut words = line.split(|letter: char| letter.is_whitespace() || "\"'`;()[],=".contains(letter));
        line.contains("command -p") || names.any(|name| name == "PATH") || words.any(is_its_path)
    })
}

pub(super) fn put(sandbox: &mut dyn Sandbox, scenario: &Scenario) -> Result<(), Halt> {
    if scenario.stubs.is_empty() {
        return Ok(());
    }
    Ok(sandbox.put_with(&mut |tar| {
        let own = Path::new(OWN);
        tar.folder(&own.join("state"))?;
        tar.bytes(own.join("calls"), "")?;
        for (tool, simulator) in &scenario.stubs {
            let wrapper = wrapper(tool, simulator.is_some());
            for (folder, text) in
                [("bin", &wrapper)].into_iter().chain(simulator.iter().map(|text| ("simulators", text)))
            {
                tar.file(&own.join(folder).join(tool), true, text.len() as u64, text.as_bytes())?;
            }
        }
        Ok(())
    })?)
}

pub(super) fn add_variables(scenario: &Scenario, env: &mut Environment) {
    if !scenario.stubs.is_empty() {
        env.entry("PATH".into()).or_default().insert_str(0, &format!("{OWN}/bin:"));
        env.insert("STUB_STATE".into(), format!("{OWN}/state"));
    }
}

#[derive(Default)]
pub(super) struct Calls {
    /// Of the log, in bytes.
    read: usize,
    /// Each tool and its arguments, since the last look.
    recent: Vec<Vec<String>>,
    pub transcript: String,
}

impl Calls {
    /// Takes in the calls since the last look, and says whether all were allowed.
    pub fn look(
        &mut self,
        sandbox: &mut dyn Sandbox,
        scenario: &Scenario,
        when: &str,
    ) -> Result<Option<CheckRecord>, Halt> {
        if scenario.stubs.is_empty() {
            return Ok(None);
        }
        let verdict = |passed, seen: String| {
            Ok(Some(record("stub", passed, "only calls that a simulator knows", seen).of_kind(CheckKind::StubCalls)))
        };
        let log = match sandbox.read(&format!("{OWN}/calls"), scenario.limits.output)? {
            Found::File { content: Some(log), .. } if log.len() >= self.read => log,
            _ => return verdict(false, "the log of calls is gone, or past the `output` cap".into()),
        };
        let (mut fields, mut refused) = (log[self.read..].split(|byte| *byte == 0).map(String::from_utf8_lossy), None);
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
