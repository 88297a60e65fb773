//! `proofrun completions` and `manual`.

use std::io::Write;

use clap_mangen::Man;
use proofrun_model::{Doing, Exit};

use crate::arguments::Completions;
use crate::failure::Failure;
use crate::help;
use crate::terminal::Terminal;

fn print(text: &[u8]) -> Result<Exit, Failure> {
    Terminal::new(&Default::default()).write(String::from_utf8_lossy(text).trim_end());
    Ok(Exit::Passed)
}

pub fn completions(Completions { shell }: Completions) -> Result<Exit, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::command(), "proofrun", &mut script);
    print(&script)
}

/// One page, with a section for each command.
pub fn manual() -> Result<Exit, Failure> {
    let mut whole = help::command().disable_help_subcommand(true);
    whole.build();
    let render = |out: &mut Vec<u8>| {
        let top = Man::new(whole.clone());
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
            .iter()
            .try_for_each(|section| section(&top, out))?;
        verbatim(&whole, out)?;
        for command in whole.get_subcommands().filter(|command| !command.is_hide_set()) {
            let (page, mut text) = (Man::new(command.clone()), Vec::new());
            [Man::render_description_section, Man::render_synopsis_section, Man::render_options_section]
                .iter()
                .try_for_each(|section| section(&page, &mut text))?;
            writeln!(out, ".SH PROOFRUN {}", command.get_name().to_uppercase())?;
            for line in String::from_utf8_lossy(&text).lines() {
                writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
            }
            verbatim(command, out)?;
        }
        std::io::Result::Ok(())
    };
    let mut page = Vec::new();
    render(&mut page).doing("make", "the manual")?;
    print(&page)
}

fn verbatim(command: &clap::Command, out: &mut Vec<u8>) -> std::io::Result<()> {
    let escaped = command.get_after_help().map(|text| text.to_string().replace('-', "\\-").replace('\'', "\\(aq"));
    escaped.map_or(Ok(()), |text| writeln!(out, ".PP\n.nf\n{text}\n.fi"))
}
