//! The build systems that `init` knows.

use std::path::Path;

use proofrun_model::{Problem, shell_words};
use proofrun_source::{Frozen, Tree};
use toml::Table;

use super::Recipe;
use crate::{Error, Result};

/// A project's files that git does not ignore.
struct Files(Tree);

/// The first kind that has a program wins. Make comes last, because the others often have a Makefile too.
pub(super) fn recognise(folder: &Path) -> Result<Recipe> {
    let repository = proofrun_source::Repository::around(folder);
    let files = Files(Frozen::new(repository, &[folder], &[])?.tree(folder));
    [cargo, go, npm, python, make].iter().find_map(|kind| kind(&files)).ok_or_else(|| {
        Error::Invalid(Problem::new(format!("{} has no command-line program that proofrun knows how to build: a Cargo binary, a Go `main` package, `bin` in package.json, \
             a Python script entry, or a Makefile. Write proofrun.toml by hand, as its README shows", folder.display())))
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

    /// The shallowest first, and none that is only an example or a helper.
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

    fn present(&self, paths: &[&str]) -> Vec<String> {
        paths.iter().filter(|path| self.has(path)).map(|path| path.to_string()).collect()
    }
}

fn at<'a>(value: &'a toml::Value, keys: &str) -> Option<&'a toml::Value> {
    keys.split('.').try_fold(value, |value, key| value.get(key))
}

fn as_argument(folder: &Path) -> String {
    shell_words(&[Path::new(".").iter().chain(folder).collect::<std::path::PathBuf>().to_string_lossy()])
}

fn cargo(files: &Files) -> Option<Recipe> {
    let binary_of = |manifest: &Path| {
        let (table, folder) = (files.table(manifest)?, manifest.parent()?);
        let package = at(&table, "package.name")?.as_str();
        let declared = table.get("bin").and_then(|all| all.get(0)?.get("name")?.as_str());
        let in_bin = files.0.below(&folder.join("src/bin")).first().and_then(|entry| {
            Path::new(entry.path.strip_prefix(folder.join("src/bin")).ok()?.iter().next()?).file_stem()?.to_str()
        });
        let name = declared.or(package.filter(|_| files.0.get(folder.join("src/main.rs")).is_some())).or(in_bin)?;
        Some((folder.to_owned(), name.to_owned()))
    };
    files.has("Cargo.toml").then_some(())?;
    let (folder, program) = files.named(|name| name == "Cargo.toml").into_iter().find_map(binary_of)?;
    let channel = files
        .table("rust-toolchain.toml")
        .and_then(|table| Some(at(&table, "toolchain.channel")?.as_str()?.to_owned()));
    let version = channel.filter(|channel| channel.starts_with("1.")).unwrap_or("1".into());
    // rustup cannot add to a read-only image what a toolchain file asks for.
    let toolchain = (!files.present(&["rust-toolchain.toml", "rust-toolchain"]).is_empty())
        .then(|| "export RUSTUP_TOOLCHAIN=$(ls \"$RUSTUP_HOME/toolchains\" 2>/dev/null) # the image's own".to_owned());
    let with_toolchain = |command: String| toolchain.iter().cloned().chain([command]).collect();
    let locked = if files.has("Cargo.lock") { " --locked" } else { "" };
    let install = |profile: &str| {
        with_toolchain(format!(
            "cargo install{profile} --offline --locked --no-track --path {} --root $PREFIX --target-dir target",
            as_argument(&folder)
        ))
    };
    Some(Recipe {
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
        ..Recipe::default()
    })
}

fn go(files: &Files) -> Option<Recipe> {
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
    Some(Recipe {
        kind: "Go",
        image_name: "go",
        image: "golang:1".into(),
        env: &[("GOPATH", "/deps/go"), ("GOFLAGS", "-modcacherw")],
        fetch: Vec::from_iter((!is_vendored).then(|| "go mod download".into())),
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

fn npm(files: &Files) -> Option<Recipe> {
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
    Some(Recipe {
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
        ..Recipe::default()
    })
}

const MORE_REQUIREMENTS: &str = r#"import build; print(*build.ProjectBuilder("copy").get_requires_for_build("wheel"), sep=chr(10), file=open("more.txt", "w"))"#;

fn python(files: &Files) -> Option<Recipe> {
    let table = files.table("pyproject.toml");
    let declared = ["project.scripts", "tool.poetry.scripts"]
        .iter()
        .find_map(|keys| at(table.as_ref()?, keys)?.as_table()?.keys().next().cloned());
    let in_setup = || {
        let entry =
            regex::Regex::new(r#"console_scripts[\s\S]*?([\w.-]+)[ \t]*=[ \t]*[\w.]+:\w"#).expect("a fixed pattern");
        ["setup.cfg", "setup.py"].iter().find_map(|file| Some(entry.captures(&files.text(file)?)?[1].to_owned()))
    };
    let script_in_setup = || {
        let first = regex::Regex::new(r#"\bscripts\s*=\s*\[?\s*["']?(?:[\w.-]+/)*([\w.-]+)(["']|\s*$|\s*\n)"#)
            .expect("a fixed pattern");
        ["setup.cfg", "setup.py"].iter().find_map(|file| Some(first.captures(&files.text(file)?)?[1].to_owned()))
    };
    let program = declared.or_else(in_setup).or_else(script_in_setup)?;
    let requires = table.as_ref().and_then(|table| at(table, "build-system.requires")?.as_array());
    let requires =
        shell_words(&requires.map_or(vec!["setuptools"], |all| all.iter().filter_map(toml::Value::as_str).collect()));
    Some(Recipe {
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
        ..Recipe::default()
    })
}

fn make(files: &Files) -> Option<Recipe> {
    let rules = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| files.text(name));
    let configure = files.text("configure").filter(|_| rules.is_none());
    let configure = configure
        .map(|script| if script.contains("--prefix") { "./configure --prefix=$PREFIX" } else { "./configure" });
    let is_install = |line: &str| line.strip_prefix("install").is_some_and(|rest| rest.trim_start().starts_with(':'));
    let build = match configure.is_some() || rules?.lines().any(is_install) {
        true => configure
            .into_iter()
            .chain(["make PREFIX=$PREFIX prefix=$PREFIX", "make install PREFIX=$PREFIX prefix=$PREFIX"])
            .collect(),
        false => vec![
            "touch /tmp/before",
            "make",
            "find . -type f -perm -u+x -newer /tmp/before ! -name '*.so*' -exec install -D -t $PREFIX/bin {} +",
        ],
    };
    Some(Recipe {
        kind: "Make",
        image_name: "gcc",
        image: "gcc:14".into(),
        usage_exit: 2,
        build: build.into_iter().map(String::from).collect(),
        ..Recipe::default()
    })
}
