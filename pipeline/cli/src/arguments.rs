//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use proofrun_model::{EngineChoice, Overrides, Shard};
use proofrun_publish::Target;

/// Builds a command-line program in a pinned image, runs each scenario on each fixture in a fresh sandbox,
/// and seals the evidence in a bundle that anyone can verify.
#[derive(Parser)]
#[command(name = "proofrun", version)]
pub struct Arguments {
    /// Look for proofrun.toml from this folder upwards, not from the current one
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub start: Option<PathBuf>,
    /// Show each stage, cache decision and engine call on standard error
    #[arg(short, long, global = true)]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a configuration and a first scenario for a Cargo, Go, npm, Python or Make project
    Init(Init),
    /// Build the subject, run the pairs, and write a proof bundle
    Run(Run),
    /// Open a shell in a pair's sandbox, as it is just before a step
    Shell(Shell),
    /// Say whether this commit is proven, failed or unproven, from the history
    Status(Status),
    /// Print earlier runs, or one pair's results
    History(History),
    /// Run today's scenarios on the subject of another commit and on this one, and say what was fixed and broken
    Compare(Compare),
    /// Build the subject once, for shards to share
    Build(Build),
    /// Join the bundles of all shards into one proof
    Merge(Merge),
    /// Run a share of another machine's plan. `--host` and `--kubernetes` start this
    #[command(hide = true)]
    Serve,
    /// Print the pairs that `run` would run
    List(List),
    /// Check that a bundle is whole and that its verdict is `proven`
    Verify(Verify),
    /// Check a bundle, scan it again, and copy it to a target
    Publish(Publish),
    /// Write a key pair for `attest`: NAME.key and NAME.pub
    Keygen(Keygen),
    /// Sign in-toto statements about a proven bundle and its subject
    Attest(Attest),
    /// Run a proof again from its commit, and say whether the result is the same
    Replay(Replay),
    /// Look for secrets in files, folders or standard input
    Scan(Scan),
    /// Pin images in proofrun.lock to what their sources give now
    Lock(Lock),
    /// Say what would stop a run, and how to mend it. Changes nothing
    Doctor(Doctor),
    /// Print the JSON Schema of a file that you write, for your editor
    Schema(Schema),
    /// Shrink the cache, and spare what is in use
    Gc(Gc),
    /// Print a shell's completions
    Completions(Completions),
    /// Print the manual page
    Manual,
}

#[derive(Args)]
pub struct Selection {
    /// A scenario's name, or a glob on pair ids such as 'status@*'
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Only pairs on this fixture (a name or a glob); may be repeated
    #[arg(long = "fixture", value_name = "NAME")]
    pub fixtures: Vec<String>,
    /// Only scenarios with this tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
    /// Also run live scenarios: all, or those with these labels
    #[arg(long, value_name = "LABELS", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    pub live: Option<Vec<String>>,
}

#[derive(Args)]
pub struct Compare {
    /// The commit to build the other subject from, such as `main`
    pub base: String,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Workers {
    /// What makes the sandboxes [default: auto]
    #[arg(long, value_parser = engine())]
    pub engine: Option<EngineChoice>,
    /// How many pairs run at once [default: one for each CPU]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

/// What `run` and `compare` share.
#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub workers: Workers,
    /// The bundle's folder [default: .proofrun/proof]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Run a registry image in place of a declared one; may be repeated
    #[arg(long = "image", value_name = "NAME=REF", value_parser = name_and_reference)]
    pub images: Vec<(String, String)>,
    /// Build the subject from this commit, not from the working tree
    #[arg(long, value_name = "REV")]
    pub rev: Option<String>,
    /// Run nothing, and exit 0, unless what changed since this commit requires a proof
    #[arg(long, value_name = "REV", conflicts_with = "rev")]
    pub changed_since: Option<String>,
    /// Build with `[subject] build` on no `cache` folder, as `verify --commit` and `attest` demand
    #[arg(long)]
    pub fresh: bool,
    /// The release lane: a clean commit, pinned images, kernel-enforced caps, and nothing from an earlier build
    #[arg(long)]
    pub strict: bool,
    /// Print events as JSON, one on each line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub common: Common,
    /// Record snapshots from pairs that otherwise pass
    #[arg(long, conflicts_with = "strict")]
    pub update: bool,
    /// Succeed only if this step (a name or number) is the first to fail in each pair, with this in its failure or output
    #[arg(long, value_name = "STEP:REGEX", conflicts_with_all = ["update", "strict"])]
    pub expect: Option<String>,
    /// Build the subject from a clone of this remote. Without --rev, it must be at the same commit as HEAD here
    #[arg(long, value_name = "URL", conflicts_with = "changed_since")]
    pub from: Option<String>,
    /// Test this ready $PREFIX, bound to no commit, and build nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["rev", "from", "strict", "changed_since"])]
    pub candidate: Option<PathBuf>,
    /// Build the subject twice from nothing, and fail if the two differ
    #[arg(long, conflicts_with = "candidate")]
    pub reproducible: bool,
    /// Copy the subject that is tested to this new folder
    #[arg(long, value_name = "DIR")]
    pub save_subject: Option<PathBuf>,
    /// Run only this share of the selected pairs, for `merge` to join
    #[arg(long, value_name = "I/N", conflicts_with = "update")]
    pub shard: Option<Shard>,
    /// Take the subject from this file of `proofrun build`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["candidate", "reproducible", "from"])]
    pub built: Option<PathBuf>,
    /// Run on this [host.NAME], or `local`. Several share the pairs
    #[arg(long = "host", value_name = "NAME", value_delimiter = ',', conflicts_with = "update")]
    pub hosts: Vec<String>,
    /// Run as a Kubernetes Job of this many pods
    #[arg(long, value_name = "PODS", value_parser = clap::value_parser!(u16).range(1..=200), conflicts_with_all = ["hosts", "update"])]
    pub kubernetes: Option<u16>,
    /// Only the pairs that failed or were blocked when they last ran here
    #[arg(long, conflicts_with_all = ["shard", "watch"])]
    pub failed: bool,
    /// Do not run a pair again that has passed here on the same inputs
    #[arg(long, conflicts_with_all = NOT_WITH_REUSE)]
    pub reuse: bool,
    /// Run with --reuse whenever an input changes
    #[arg(long, conflicts_with_all = NOT_WITH_REUSE, conflicts_with_all = ["candidate", "save_subject"])]
    pub watch: bool,
    /// Run each pair this many times. One that fails once has failed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000), conflicts_with = "update")]
    pub repeat: Option<u32>,
    /// Save the files of each pair that fails, unscanned, beside the bundle
    #[arg(long, conflicts_with_all = ["hosts", "kubernetes", "repeat"])]
    pub keep: bool,
}

const NOT_WITH_REUSE: [&str; 6] = ["strict", "update", "expect", "repeat", "reproducible", "kubernetes"];

#[derive(Args)]
pub struct Init {
    /// The registry image to build and test in [default: the language's official one]
    #[arg(long, value_name = "REF")]
    pub image: Option<String>,
    /// Also write a pull-request workflow that uses the action of this proofrun repository
    #[arg(long, value_name = "OWNER/REPOSITORY@COMMIT", num_args = 0..=1, default_missing_value = UNNAMED_ACTION)]
    pub workflow: Option<String>,
}

pub const UNNAMED_ACTION: &str = "OWNER/proofrun@COMMIT";

#[derive(Args)]
pub struct Shell {
    /// A pair's id
    pub pair: String,
    /// A step's name or number. Those before it run first
    #[arg(long, value_name = "STEP", default_value = "1")]
    pub before: String,
    /// Allow a live pair, with its network and secrets
    #[arg(long)]
    pub live: bool,
    /// What makes the sandbox [default: auto]
    #[arg(long, value_parser = engine())]
    pub engine: Option<EngineChoice>,
}

#[derive(Args)]
pub struct Status {
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct History {
    /// A pair's id
    pub pair: Option<String>,
    /// How many to print, the newest first
    #[arg(short = 'n', long, value_name = "N", default_value = "20", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Gc {
    /// What the cache may still take up
    #[arg(long, value_name = "SIZE", default_value = "10GiB")]
    pub max_size: bytesize::ByteSize,
    /// Only say what would be freed
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Completions {
    pub shell: clap_complete::Shell,
}

#[derive(Args)]
pub struct Build {
    /// The file to write, for `run --built`
    #[arg(long, value_name = "FILE")]
    pub to: PathBuf,
    /// What makes the sandboxes [default: auto]
    #[arg(long, value_parser = engine())]
    pub engine: Option<EngineChoice>,
    /// Build in a registry image in place of a declared one; may be repeated
    #[arg(long = "image", value_name = "NAME=REF", value_parser = name_and_reference)]
    pub images: Vec<(String, String)>,
    /// Build for `run --strict`
    #[arg(long)]
    pub strict: bool,
    /// Build twice from nothing, and fail if the two differ
    #[arg(long)]
    pub reproducible: bool,
}

#[derive(Args)]
pub struct Merge {
    /// Each shard's folder, .tar or .tar.gz
    #[arg(value_name = "BUNDLE", required = true)]
    pub bundles: Vec<PathBuf>,
    /// The merged bundle's folder
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

impl From<Selection> for Overrides {
    fn from(Selection { filters, fixtures, tags, live }: Selection) -> Overrides {
        Overrides { filters, fixtures, tags, live, ..Overrides::default() }
    }
}

#[derive(Args)]
pub struct Schema {
    #[arg(default_value = "scenario", value_parser = proofrun_config::SCHEMAS)]
    pub file: String,
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    pub selection: Selection,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Verify {
    /// A bundle's folder, .tar or .tar.gz. With --key, also the folder that `attest` wrote, or one statement
    pub bundle: PathBuf,
    /// Also demand this commit, clean, with the subject built from it: a full name, or any revision inside its repository
    #[arg(long, value_name = "REV")]
    pub commit: Option<String>,
    /// Accept the suite of this other commit, as a run with --rev has
    #[arg(long, value_name = "REV", requires = "commit")]
    pub suite: Option<String>,
    /// Accept any verdict
    #[arg(long, conflicts_with = "key")]
    pub integrity_only: bool,
    /// Also demand statements that are signed with this key: a file, or env://VARIABLE
    #[arg(long, value_name = "PUBLIC")]
    pub key: Option<String>,
    /// Where a bundle's statements are: a folder, or one file [default: beside the bundle]
    #[arg(long, value_name = "PATH", requires = "key")]
    pub attestation: Option<PathBuf>,
    /// Also demand that this file is part of the subject; may be repeated
    #[arg(long = "subject", value_name = "FILE")]
    pub subjects: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Keygen {
    /// The two files' path, without their endings
    pub name: PathBuf,
    #[arg(long, default_value = "p256", value_parser = ["p256", "ed25519"])]
    pub algorithm: String,
}

#[derive(Args)]
pub struct Attest {
    /// A bundle's folder, .tar or .tar.gz
    pub bundle: PathBuf,
    /// The private key: a file, or env://VARIABLE
    #[arg(long, required_unless_present = "unsigned")]
    pub key: Option<String>,
    /// Write only the checksums and the bare predicates, for keyless signing by actions/attest
    #[arg(long, conflicts_with = "key")]
    pub unsigned: bool,
    /// A file of the subject under the name that it is released with; may be repeated [default: all, by their paths in $PREFIX]
    #[arg(long = "subject", value_name = "FILE")]
    pub subjects: Vec<PathBuf>,
    /// The folder for the statements, the checksums and the packed bundle
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct Replay {
    /// A bundle's folder, .tar or .tar.gz
    pub bundle: PathBuf,
    #[command(flatten)]
    pub workers: Workers,
    /// The new bundle's folder [default: .proofrun/replay]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Publish {
    /// A bundle's folder, .tar or .tar.gz
    pub bundle: PathBuf,
    /// A FILE.tar.gz, a folder, s3://BUCKET/PATH, oci://REGISTRY/REPOSITORY:TAG or `github`; may be repeated
    #[arg(long, value_name = "TARGET", required = true)]
    pub to: Vec<Target>,
    /// Check and scan, but send nothing. For `github`, write the comment's draft beside the bundle
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub github: ForGithub,
}

#[derive(Args)]
#[command(next_help_heading = "For `github`")]
pub struct ForGithub {
    /// The pull request to comment on [default: the job's]
    #[arg(long, value_name = "NUMBER")]
    pub pr: Option<u64>,
    /// Where the bundle's folder is served, to show its pictures and link to its report
    #[arg(long, value_name = "URL")]
    pub link: Option<String>,
    /// Keeps this proof's comment apart from others on the same pull request
    #[arg(long)]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct Scan {
    /// Files and folders; `-` is standard input
    #[arg(value_name = "PATH", default_value = "-")]
    pub paths: Vec<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    /// Print a SARIF 2.1.0 log
    #[arg(long, conflicts_with = "json")]
    pub sarif: bool,
}

#[derive(Args)]
pub struct Lock {
    /// The images to pin [default: all]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
}

#[derive(Args)]
pub struct Doctor {
    /// The engine that a run would ask for [default: auto]
    #[arg(long, value_parser = engine())]
    pub engine: Option<EngineChoice>,
    /// The bundle's folder [default: .proofrun/proof]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Check for `run --strict`
    #[arg(long)]
    pub strict: bool,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

fn engine() -> impl TypedValueParser<Value = EngineChoice> {
    PossibleValuesParser::new(["auto", "native", "docker", "nested"])
        .try_map(|name| serde_json::from_value(name.into()))
}

fn name_and_reference(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, reference)| (name.into(), reference.into()))
        .ok_or("expected NAME=REF, such as rust=rust:1.95")
}
