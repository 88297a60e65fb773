//! `proofrun publish`.

use std::path::PathBuf;

use proofrun_config::PullRequestEvent;
use proofrun_evidence::{Publishable, report};
use proofrun_model::text::counted;
use proofrun_model::{Doing, Exit, Problem};
use proofrun_publish::Target;
use proofrun_publish::github::{Commented, Destination, Post};

use crate::arguments::{ForGithub, Publish};
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near, shown};

/// Checks a bundle, and sends it to each target.
pub fn publish(
    start: Option<PathBuf>,
    Publish { bundle: path, to, dry_run, github }: Publish,
) -> Result<Exit, Failure> {
    if !to.contains(&Target::Github) && (github.pr.is_some() || github.link.is_some() || github.name.is_some()) {
        return Err(Failure::new(Exit::Usage, "--pr, --link and --name are for `--to github`"));
    }
    let gate = gate_near(start.as_deref());
    let terminal = Terminal::new(&gate);
    if !path.exists() && to.contains(&Target::Github) && !dry_run {
        say_there_is_no_proof(&github, &terminal)?;
    }
    let (policy, _) = proofrun_config::policy_near(start.as_deref())?;
    let bundle = Publishable::check(&path, policy)?;
    for target in &to {
        match target {
            Target::Store(store) => {
                if !dry_run {
                    proofrun_publish::publish(&bundle, store)?;
                }
                let verb = if dry_run { "would publish" } else { "published" };
                let files = counted(bundle.files().count(), "file");
                terminal.line(&format!("{verb} {files} to {store}; the verdict is {}", bundle.manifest().verdict));
            }
            Target::Github if dry_run => {
                let draft = path.canonicalize().doing("find", &path)?.with_added_extension("comment.md");
                std::fs::write(&draft, post(&bundle, &github)?.text).doing("write", &draft)?;
                terminal.line(&format!("wrote the comment's draft to {}, and sent nothing", shown(&draft)));
            }
            Target::Github => to_github(&bundle, &github, &terminal)?,
        }
    }
    Ok(Exit::Passed)
}

/// Reads an environment variable. An empty one counts as not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Makes the text about a bundle for GitHub.
fn post(bundle: &Publishable, options: &ForGithub) -> Result<Post, Failure> {
    let job = || {
        Some(format!(
            "{}/{}/actions/runs/{}",
            variable("GITHUB_SERVER_URL")?,
            variable("GITHUB_REPOSITORY")?,
            variable("GITHUB_RUN_ID")?
        ))
    };
    Ok(Post::new(bundle, options.name.as_deref().unwrap_or_default(), options.link.as_deref(), job().as_deref())?)
}

/// Posts that the run left no bundle. In the job of a pull request, the comment on an earlier commit must not stay as
/// if it were about this one.
fn say_there_is_no_proof(options: &ForGithub, terminal: &Terminal) -> Result<(), Failure> {
    let Some(PullRequestEvent { pull_request, .. }) = PullRequestEvent::of_this_job() else { return Ok(()) };
    let post = Post::of_no_proof(options.name.as_deref().unwrap_or_default(), &pull_request.head);
    if let Some(file) = variable("GITHUB_STEP_SUMMARY") {
        post.add_to_job_summary(file.as_ref())?;
    }
    comment(&post, Some(&pull_request.head), options, terminal)
}

/// Writes the job summary and the annotations, and comments on the pull request.
fn to_github(bundle: &Publishable, options: &ForGithub, terminal: &Terminal) -> Result<(), Failure> {
    let post = post(bundle, options)?;
    let run = &bundle.manifest().run;
    if let Some(file) = variable("GITHUB_STEP_SUMMARY") {
        post.add_to_job_summary(file.as_ref())?;
        for command in report::annotations(bundle)? {
            terminal.write(&command);
        }
        terminal.line("wrote the job summary");
    }
    // A fork can put any number into its bundle.
    if run.pull_request.is_some() && options.pr.is_none() && PullRequestEvent::of_this_job().is_none() {
        return Err(Failure::new(
            Exit::Usage,
            "cannot comment, because this job is for no pull request, and the number in a bundle is not trusted",
        )
        .with_help("name one with --pr"));
    }
    let head = run.pull_request.as_ref().map(|request| &request.head).or(run.source.commit.as_ref());
    comment(&post, head.map(String::as_str), options, terminal)
}

/// Comments on the pull request, or says why not. `head` is the commit that the post is about.
fn comment(post: &Post, head: Option<&str>, options: &ForGithub, terminal: &Terminal) -> Result<(), Failure> {
    let event = PullRequestEvent::of_this_job();
    let has_job_summary = variable("GITHUB_STEP_SUMMARY").is_some();
    let number = options.pr.or(event.as_ref().map(|event| event.pull_request.number));
    let to = match destination(number) {
        Ok(to) => to,
        Err(missing) if has_job_summary && options.pr.is_none() => {
            terminal.line(&format!("no comment, because {missing}"));
            return Ok(());
        }
        Err(missing) => {
            let problem = Problem { message: format!("cannot comment, because {}", missing.message), ..missing };
            return Err(Failure::of(Exit::Blocked, problem));
        }
    };

    let waiting =
        |pause: std::time::Duration| terminal.line(&format!("asking GitHub again in {:.1} s", pause.as_secs_f64()));
    let request = format!("pull request {}", to.number);
    terminal.line(&match post.comment(&to, head, &waiting)? {
        Commented::Created => format!("commented on {request}"),
        Commented::Updated => format!("updated the comment on {request}"),
        Commented::Unchanged => format!("the comment on {request} is up to date"),
        Commented::Outdated(now) => {
            format!("no comment, because {request} is at commit {now}, and this proof is of another")
        }
        Commented::Denied(_) if event.is_some_and(|event| event.is_untrusted) => {
            "no comment, because GitHub gives a fork or Dependabot a token that cannot write".into()
        }
        Commented::Denied(why) => {
            let help = "check the token, and give the job the permission `pull-requests: write`";
            return Err(Failure::new(Exit::Blocked, format!("cannot comment on {request} ({why})")).with_help(help));
        }
    });
    Ok(())
}

/// Reads from the environment where a comment on the pull request `number` goes. `Err` says what is missing.
fn destination(number: Option<u64>) -> Result<Destination, Problem> {
    let missing = |what: &str, help: &str| Problem::new(format!("there is no {what}")).with_help(help);
    let token = variable("GITHUB_TOKEN").or_else(|| variable("GH_TOKEN"));
    Ok(Destination {
        number: number.ok_or_else(|| missing("pull request", "name one with --pr"))?,
        token: token.ok_or_else(|| missing("token", "set GITHUB_TOKEN"))?,
        repository: variable("GITHUB_REPOSITORY")
            .ok_or_else(|| missing("repository", "set GITHUB_REPOSITORY to OWNER/NAME"))?,
        api: variable("GITHUB_API_URL").unwrap_or("https://api.github.com".into()),
    })
}
