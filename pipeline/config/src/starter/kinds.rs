//! The build systems that `init` knows.

use std::path::{Path, PathBuf};

use proofrun_model::{Problem, shell_words};
use proofrun_source::{Frozen, Tree};
use toml::Table;

use super::template::Template;
use crate::{Error, Result};

/// A project's files that git does not ignore.
struct Files(Tree);

/// Finds out how to build the project in `folder`. The first kind that has a program wins. Make comes last, because the
/// others often have a Makefile too.
pub(super) fn recognise(folder: &Path) -> Result<Template> {
    let repository = proofrun_source::Repository::around(folder);
    let files = Files(Frozen::new(repository, &[folder], &[])?.tree(folder));
    [cargo, go, npm, python, make].iter().find_map(|kind| kind(&files)).ok_or_else(|| {
        let problem = Problem::new(format!(
            "{} has no command-line program that proofrun knows how to build: a Cargo binary, a Go `main` package, \
             `bin` in package.json, a Python script entry, or a Makefile",
            folder.display()
        ));
        Error::Invalid(problem.with_help("write proofrun.toml by hand, as proofrun's docs/configuration.md describes"))
    })
}

impl Files {
    fn has(&self, path: &str) -> bool {
        self.0.get(path).is_some()
    }

    fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        let bytes = self.0.read(self.0.get(path)?).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }

    fn table(&self, path: impl AsRef<Path>) -> Option<toml::Value> {
        self.text(path)?.parse::<Table>().ok().map(Into::into)
    }

    /// Returns the files with a wanted name, the shallowest first. Those of examples, tests and tools are left out.
    fn named(&self, wanted: impl Fn(&str) -> bool) -> Vec<&Path> {
        let aside = [
            "example", "examples", "test", "tests", "testdata", "fixtures", "vendor", "xtask", "fuzz", "benches",
            "internal", "tools", "scripts",
        ];
        let paths = self.0.entries().iter().map(|entry| &*entry.path);
        let mut paths: Vec<&Path> = paths
            .filter(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(&wanted))
            .filter(|path| {
                !path
                    .iter()
                    .any(|part| part.as_encoded_bytes().starts_with(b"_") || part.as_encoded_bytes().starts_with(b"."))
            })
            .filter(|path| !path.iter().any(|part| aside.iter().any(|name| part == *name)))
            .collect();
        paths.sort_by_key(|path| path.iter().count());
        paths
    }

    /// Returns those of `paths` that exist.
    fn present(&self, paths: &[&str]) -> Vec<String> {
        paths.iter().filter(|path| self.has(path)).map(|path| path.to_string()).collect()
    }
}

/// Looks up a dotted key, such as `package.name`.
fn at<'a>(value: &'a toml::Value, keys: &str) -> Option<&'a toml::Value> {
    keys.split('.').try_fold(value, |value, key| value.get(key))
}

/// Writes a relative folder as a shell word that starts with `.`.
fn as_argument(folder: &Path) -> String {
    shell_words(&[Path::new(".").iter().chain(folder).collect::<PathBuf>().to_string_lossy()])
}

/// Returns the folder of the package that `manifest` describes, and the name of its first binary if it has one.
fn cargo_binary(files: &Files, manifest: &Path) -> Option<(PathBuf, String)> {
    let table = files.table(manifest)?;
    let folder = manifest.parent()?;
    let package = at(&table, "package.name")?.as_str();
    let declared = table.get("bin").and_then(|all| all.get(0)?.get("name")?.as_str());
    let in_main = if files.0.get(folder.join("src/main.rs")).is_some() { package } else { None };
    let in_bin = files.0.below(&folder.join("src/bin")).first().and_then(|entry| {
        Path::new(entry.path.strip_prefix(folder.join("src/bin")).ok()?.iter().next()?).file_stem()?.to_str()
    });
    Some((folder.to_owned(), declared.or(in_main).or(in_bin)?.to_owned()))
}

fn cargo(files: &Files) -> Option<Template> {
    if !files.has("Cargo.toml") {
        return None;
    }
    let (folder, program) =
        files.named(|name| name == "Cargo.toml").into_iter().find_map(|manifest| cargo_binary(files, manifest))?;
    let channel = files
        .table("rust-toolchain.toml")
        .and_then(|table| Some(at(&table, "toolchain.channel")?.as_str()?.to_owned()));
    let version = channel.filter(|channel| channel.starts_with("1.")).unwrap_or("1".into());
    // rustup cannot add to a read-only image what a toolchain file asks for.
    let mut toolchain = Vec::new();
    if files.has("rust-toolchain.toml") || files.has("rust-toolchain") {
        toolchain
            .push("export RUSTUP_TOOLCHAIN=$(ls \"$RUSTUP_HOME/toolchains\" 2>/dev/null) # the image's own".to_owned());
    }
    let with_toolchain = |command: String| toolchain.iter().cloned().chain([command]).collect();
    let locked = if files.has("Cargo.lock") { " --locked" } else { "" };
    let install = |profile: &str| {
        with_toolchain(format!(
            "cargo install{profile} --offline --locked --no-track --path {} --root $PREFIX --target-dir target",
            as_argument(&folder)
        ))
    };
    Some(Template {
        kind: "Cargo",
        image_name: "rust",
        image: format!("rust:{version}"),
        env: &[("CARGO_HOME", "/deps/cargo")],
        fetch: with_toolchain(format!("cargo fetch{locked}")),
        fetch_inputs: files.present(&["Cargo.lock"]),
        build: install(""),
        quick_build: install(" --debug"),
        cache: Some("target"),
        program: Some(program),
        ..Template::default()
    })
}

fn go(files: &Files) -> Option<Template> {
    let module = files.text("go.mod")?;
    let module =
        module.lines().find_map(|line| line.strip_prefix("module"))?.split_whitespace().next()?.trim_matches('"');
    let is_main = |path: &&Path| {
        files.text(path).is_some_and(|text| {
            text.lines().any(|line| line.split_whitespace().take(2).eq(["package", "main"]))
                && !text.contains("build ignore")
        })
    };
    let is_version = |part: &&str| part.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
    let own_name = module.rsplit('/').find(|part| !is_version(part))?;
    let sources = files.named(|name| name.ends_with(".go") && !name.ends_with("_test.go"));
    let folders: Vec<&Path> = sources.into_iter().filter(is_main).filter_map(Path::parent).collect();
    let folder = folders
        .iter()
        .min_by_key(|folder| (!folder.ends_with(own_name) && folder.parent().is_some(), !folder.starts_with("cmd")))?;
    let is_vendored = !files.0.below("vendor".as_ref()).is_empty();
    let program = folder.file_name().and_then(|name| name.to_str()).unwrap_or(own_name);
    Some(Template {
        kind: "Go",
        image_name: "go",
        image: "golang:1".into(),
        env: &[("GOPATH", "/deps/go"), ("GOFLAGS", "-modcacherw")],
        fetch: if is_vendored { Vec::new() } else { vec!["go mod download".into()] },
        fetch_inputs: files.present(if is_vendored { &[] } else { &["go.mod", "go.sum"] }),
        build: vec![format!(
            "GOCACHE=$PWD/.go-cache go build{} -o $PREFIX/bin/{} {}",
            if is_vendored { " -mod=vendor" } else { "" },
            shell_words(&[program]),
            as_argument(folder)
        )],
        cache: Some(".go-cache"),
        quick_build: Vec::new(),
        usage_exit: 1,
        suite: None,
        program: Some(program.into()),
    })
}

fn npm(files: &Files) -> Option<Template> {
    let package: serde_json::Value = serde_json::from_str(&files.text("package.json")?).ok()?;
    let name = package["name"].as_str()?;
    let program = match &package["bin"] {
        serde_json::Value::String(_) => name.rsplit('/').next()?,
        programs => programs.as_object()?.keys().next()?,
    };
    let lock = files.present(&["package-lock.json", "npm-shrinkwrap.json"]);
    let builds = ["build", "prepack", "prepare"].iter().any(|script| package["scripts"][script].is_string());
    let install =
        format!("npm {}{}", if lock.is_empty() { "install" } else { "ci" }, if builds { "" } else { " --omit=dev" });
    let folder = format!("$PREFIX/lib/{}", shell_words(&[program]));
    let target = package["bin"].as_str().or(package["bin"][program].as_str())?;
    Some(Template {
        kind: "npm",
        image_name: "node",
        image: "node:lts".into(),
        env: &[("npm_config_update_notifier", "false"), ("npm_config_audit", "false"), ("npm_config_fund", "false")],
        fetch: vec![install],
        build: vec![
            "npm run build --if-present".into(),
            "# From the package, so that a file which it leaves out is missed here too.".into(),
            "npm pack --pack-destination /tmp".into(),
            "npm prune --omit=dev --offline --ignore-scripts".into(),
            format!("mkdir -p $PREFIX/bin {folder} node_modules"),
            format!("tar -xzf /tmp/*.tgz --strip-components 1 -C {folder}"),
            format!("cp -R node_modules {folder}"),
            format!("chmod +x {folder}/{}", shell_words(&[target])),
            format!("ln -s {folder}/{} $PREFIX/bin/{}", shell_words(&[target]), shell_words(&[program])),
        ],
        program: Some(program.into()),
        ..Template::default()
    })
}

const MORE_REQUIREMENTS: &str = r#"import build; print(*build.ProjectBuilder("copy").get_requires_for_build("wheel"), sep=chr(10), file=open("more.txt", "w"))"#;

/// Finds the name of the first `console_scripts` entry of setuptools.
const ENTRY_POINT: &str = r#"console_scripts[\s\S]*?([\w.-]+)[ \t]*=[ \t]*[\w.]+:\w"#;
/// Finds the file name of the first of setuptools' `scripts`.
const FIRST_SCRIPT: &str = r#"\bscripts\s*=\s*\[?\s*["']?(?:[\w.-]+/)*([\w.-]+)(["']|\s*$|\s*\n)"#;

/// Returns the first group of `pattern` in `setup.cfg`, or else in `setup.py`.
fn in_setup_files(files: &Files, pattern: &str) -> Option<String> {
    let regex = regex::Regex::new(pattern).expect("a fixed pattern");
    ["setup.cfg", "setup.py"].iter().find_map(|file| Some(regex.captures(&files.text(file)?)?[1].to_owned()))
}

fn python(files: &Files) -> Option<Template> {
    let table = files.table("pyproject.toml");
    let declared = ["project.scripts", "tool.poetry.scripts"]
        .iter()
        .find_map(|keys| at(table.as_ref()?, keys)?.as_table()?.keys().next().cloned());
    let program =
        declared.or_else(|| in_setup_files(files, ENTRY_POINT)).or_else(|| in_setup_files(files, FIRST_SCRIPT))?;
    let requires = table.as_ref().and_then(|table| at(table, "build-system.requires")?.as_array());
    let requires =
        shell_words(&requires.map_or(vec!["setuptools"], |all| all.iter().filter_map(toml::Value::as_str).collect()));
    Some(Template {
        kind: "Python",
        image_name: "python",
        image: "python:3".into(),
        // setuptools would take a folder named `scenarios` for a package.
        suite: Some("tests/e2e"),
        env: &[("PIP_DISABLE_PIP_VERSION_CHECK", "1")],
        fetch: vec![
            "cp -R . /tmp/copy && cd /tmp".into(),
            format!("python3 -m pip install --target backend build {requires}"),
            "# What else the backend needs in order to build without a network.".into(),
            format!("PYTHONPATH=/tmp/backend python3 -c '{MORE_REQUIREMENTS}'"),
            format!("python3 -m pip wheel --wheel-dir /deps/wheels wheel {requires} --requirement more.txt ./copy"),
        ],
        fetch_inputs: files.present(&["pyproject.toml", "setup.cfg", "setup.py", "requirements.txt"]),
        build: vec![
            "python=$(command -v python3)".into(),
            "$python -m venv --without-pip $PREFIX".into(),
            "$python -m pip --python $PREFIX/bin/python install --no-index --find-links /deps/wheels .".into(),
        ],
        program: Some(program),
        ..Template::default()
    })
}

fn make(files: &Files) -> Option<Template> {
    let rules = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| files.text(name));
    let configure = if rules.is_none() { files.text("configure") } else { None };
    let configure = configure
        .map(|script| if script.contains("--prefix") { "./configure --prefix=$PREFIX" } else { "./configure" });
    let is_install = |line: &str| line.strip_prefix("install").is_some_and(|rest| rest.trim_start().starts_with(':'));
    let build = if configure.is_some() || rules?.lines().any(is_install) {
        configure
            .into_iter()
            .chain(["make PREFIX=$PREFIX prefix=$PREFIX", "make install PREFIX=$PREFIX prefix=$PREFIX"])
            .collect()
    } else {
        vec![
            "touch /tmp/before",
            "make",
            "find . -type f -perm -u+x -newer /tmp/before ! -name '*.so*' -exec install -D -t $PREFIX/bin {} +",
        ]
    };
    Some(Template {
        kind: "Make",
        image_name: "gcc",
        image: "gcc:14".into(),
        usage_exit: 2,
        build: build.into_iter().map(String::from).collect(),
        ..Template::default()
    })
}
