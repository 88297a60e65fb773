//! `proofrun completions` and `manual`.

use std::io::{self, Write};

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

/// Prints the manual as one page, with a section for each command.
pub fn manual() -> Result<Exit, Failure> {
    let mut whole = help::command().disable_help_subcommand(true);
    whole.build();

    let mut page = Vec::new();
    render_manual(&whole, &mut page).doing("make", "the manual")?;
    print(&page)
}

fn render_manual(whole: &clap::Command, out: &mut Vec<u8>) -> io::Result<()> {
    let top = Man::new(whole.clone());
    top.render_title(out)?;
    top.render_name_section(out)?;
    top.render_synopsis_section(out)?;
    top.render_options_section(out)?;
    render_examples(whole, out)?;
    for command in whole.get_subcommands().filter(|command| !command.is_hide_set()) {
        render_command(command, out)?;
    }
    Ok(())
}

/// Writes the section of one command. The headings of its own page become paragraph breaks.
fn render_command(command: &clap::Command, out: &mut Vec<u8>) -> io::Result<()> {
    let page = Man::new(command.clone());
    let mut text = Vec::new();
    page.render_description_section(&mut text)?;
    page.render_synopsis_section(&mut text)?;
    page.render_options_section(&mut text)?;
    writeln!(out, ".SH PROOFRUN {}", command.get_name().to_uppercase())?;
    for line in String::from_utf8_lossy(&text).lines() {
        writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
    }
    render_examples(command, out)
}

/// Writes the text that follows a command's help, with its lines as they are.
fn render_examples(command: &clap::Command, out: &mut Vec<u8>) -> io::Result<()> {
    let Some(text) = command.get_after_help() else { return Ok(()) };
    let text = text.to_string().replace('-', "\\-").replace('\'', "\\(aq");
    writeln!(out, ".PP\n.nf\n{text}\n.fi")
}
