//! A sealed bundle as GitHub shows it.

use proofrun_model::Status;
use proofrun_model::text::{one_line, printable};
use proofrun_scan::{Place, Role};
use pulldown_cmark::{Event, Parser, Tag};

use super::explain::explain;
use super::model::ReportModel;
use crate::{Publishable, Result};

/// GitHub shows no more than this many errors of one step.
const MAX_ANNOTATIONS: usize = 10;
const MAX_MESSAGE: usize = 2000;

/// Renders the summary in at most `limit` bytes. Its pictures point into `files`, the address of the bundle's folder.
/// Without that address they are left out.
///
/// It is rendered again from the manifest. The bundle may come from a fork, whose `summary.md` could say anything.
pub fn for_github(bundle: &Publishable, files: Option<&str>, limit: usize) -> String {
    let manifest = bundle.manifest();
    let summary =
        super::markdown::summary(&ReportModel::new(&manifest.run, &bundle.folder, &manifest.artifacts, &bundle.gate));
    let cleared =
        bundle.gate.clear(Place::output("summary.md").with_role(Role::Report), summary.as_bytes(), usize::MAX).cleared;
    let summary = cleared.map(|cleared| cleared.into_string()).unwrap_or_default();
    let mut text = String::new();
    let mut copied = 0;
    for (event, range) in Parser::new(&summary).into_offset_iter() {
        if let (Event::Start(Tag::Image { dest_url, .. }), Some(before)) = (event, summary.get(copied..range.start)) {
            text += before;
            if let Some(folder) = files {
                text += &format!("![a picture](<{}/{dest_url}>)", folder.trim_end_matches('/'));
            }
            copied = range.end;
        }
    }
    text += &summary[copied..];
    // A fence that this leaves open runs to the end, so what is in it stays text.
    if text.len() > limit {
        text.truncate(text[..text.floor_char_boundary(limit)].rfind('\n').map_or(0, |end| end + 1));
    }
    text
}

/// Makes the workflow commands that annotate what failed or was blocked. Each is one line.
pub fn annotations(bundle: &Publishable) -> Result<Vec<String>> {
    let run = &bundle.manifest().run;
    let mut commands = Vec::new();
    if let Some(build) = run.build.as_ref().filter(|build| build.status != Status::Pass) {
        commands.push(error("the build", None, build.cause.as_deref().unwrap_or_default()));
    }
    let failed = run.pairs.iter().filter(|pair| pair.status == Status::Fail);
    // What blocks one pair mostly blocks them all.
    let blocked = if commands.is_empty() { run.pairs.iter().find(|pair| pair.status == Status::Blocked) } else { None };
    for pair in failed.chain(blocked).take(MAX_ANNOTATIONS - commands.len()) {
        let summary = bundle.summary_of(pair)?;
        let blocks = summary.iter().flat_map(|summary| explain(&summary.steps, &summary.findings));
        let explanation: String = blocks.map(|block| format!("\n\n{}:\n{}", block.label, block.text)).collect();
        let title = format!("{} {}", pair.status, pair.id);
        let cause = pair.cause.clone().unwrap_or_default();
        commands.push(error(&title, summary.and_then(|summary| summary.file).as_deref(), &(cause + &explanation)));
    }
    Ok(commands)
}

/// Makes one `::error` command. Its escapes only look like a URL's: the runner decodes just these few, so a library for
/// percent-encoding, which also encodes all that is not ASCII, would garble the text.
fn error(title: &str, file: Option<&str>, message: &str) -> String {
    let data = |text: String| text.replace('%', "%25").replace('\n', "%0A").replace("##[", "##\\[");
    let property = |text: &str| data(one_line(text)).replace(':', "%3A").replace(',', "%2C");
    let place = file.map(|file| format!("file={},line=1,", property(file))).unwrap_or_default();
    let message = data(printable(&message[..message.floor_char_boundary(MAX_MESSAGE)]));
    format!("::error {place}title={}::{message}", property(&format!("proofrun: {title}")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn no_text_adds_a_command_or_a_property(text in "([a:,%=\r\n]|::|%0A|##\\[|\u{2028}){0,12}") {
            let command = super::error(&text, Some(&text), &text);
            prop_assert!(!command.contains(proofrun_model::text::is_invisible) && !command.contains("##["));
            let (properties, _) = command["::error ".len()..].split_once("::").unwrap();
            let names: Vec<&str> = properties.split(',').filter_map(|property| property.split('=').next()).collect();
            prop_assert_eq!(names, ["file", "line", "title"]);
        }
    }
}
