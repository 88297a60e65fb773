//! The files that some tools need beside their libraries. Each tool is asked where its own files are.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proofrun_model::Doing;

use super::gather::Gathered;
use super::search::find_on_path;
use crate::{Error, Result};

/// What the linker reads to make a program against the C library. A toolchain has only some of these.
const LINKER_INPUTS: &str = "crt1.o Scrt1.o crti.o crtn.o crtbegin.o crtbeginS.o crtend.o crtendS.o libgcc.a libgcc_eh.a \
    libgcc_s.so libgcc_s.so.1 liblto_plugin.so libc.so libc.so.6 libc_nonshared.a libm.so libm.so.6 libmvec.so.1 \
    libpthread.a libpthread.so libdl.a libdl.so librt.a librt.so libutil.a libutil.so libssp_nonshared.a";

/// Returns the real program where `program` is a version manager's shim. A shim would not work without the host's home
/// folder.
pub(super) fn behind_shim(name: &str, program: PathBuf, project: &Path) -> Result<PathBuf> {
    let rustup = program.with_file_name("rustup");
    let manager = if name != "rustup" && same_program(&program, &rustup) {
        Some(rustup)
    } else {
        // `~/.pyenv/shims/python3` is explained by `pyenv which python3`, and likewise rbenv, asdf and mise.
        let home = program.parent().filter(|folder| folder.ends_with("shims")).and_then(Path::parent);
        home.and_then(|home| find_on_path(home.file_name()?.to_str()?.trim_start_matches('.')))
    };
    match manager {
        Some(manager) => Ok(ask(Command::new(manager).args(["which", name]).current_dir(project))?.into()),
        None => Ok(program),
    }
}

fn same_program(a: &Path, b: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    a.metadata().ok().zip(b.metadata().ok()).is_some_and(|(a, b)| (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

/// Adds what the tool `name` needs, if it is one that is known here.
pub(super) fn add(gathered: &mut Gathered, name: &str, program: &Path) -> Result<()> {
    if is_python(name) {
        return add_python(gathered, program);
    }
    match name {
        "git" => add_git(gathered, program)?,
        "cargo" => relocate_rust_toolchain(gathered, program),
        "rustc" => add_rustc(gathered, program)?,
        "cc" | "gcc" => add_c_compiler(gathered, name, program)?,
        _ => {}
    }
    Ok(())
}

fn add_git(gathered: &mut Gathered, git: &Path) -> Result<()> {
    let helpers = PathBuf::from(ask_tool(git, &["--exec-path"])?);
    gathered.add(&helpers)?;
    gathered.add_if_present(&helpers.join("../../share/git-core/templates"))
}

/// Moves a toolchain that rustup installed to `/opt/rust`, because its own path would name the user.
fn relocate_rust_toolchain(gathered: &mut Gathered, program: &Path) {
    if let Some(root) = program.ancestors().nth(2)
        && root.join("lib/rustlib/multirust-channel-manifest.toml").exists()
    {
        gathered.relocate(root, Path::new("/opt/rust"));
    }
}

fn add_rustc(gathered: &mut Gathered, rustc: &Path) -> Result<()> {
    relocate_rust_toolchain(gathered, rustc);
    let libraries = PathBuf::from(ask_tool(rustc, &["--print", "target-libdir"])?);
    gathered.add(&libraries)?;
    gathered.add_if_present(&libraries.with_file_name("bin"))
}

fn add_c_compiler(gathered: &mut Gathered, name: &str, compiler: &Path) -> Result<()> {
    for part in ["collect2", "lto-wrapper", "ld", "as"] {
        let answer = ask_tool(compiler, &[&format!("-print-prog-name={part}")])?;
        if answer.starts_with('/') {
            gathered.add(Path::new(&answer))?;
        } else if let Some(program) = find_on_path(&answer) {
            gathered.add_command(&answer, &program)?;
        }
    }
    // Rust asks for `cc` only to link, and the compiler proper would double such an image.
    if name == "gcc" {
        gathered.add(Path::new(&ask_tool(compiler, &["-print-prog-name=cc1"])?))?;
        gathered.add(Path::new(&ask_tool(compiler, &["-print-file-name=include"])?))?;
        gathered.add(Path::new("/usr/include"))?;
    }
    for input in LINKER_INPUTS.split_whitespace() {
        let path = ask_tool(compiler, &[&format!("-print-file-name={input}")])?;
        if path.starts_with('/') {
            gathered.add_linker_input(Path::new(&path))?;
        }
    }
    Ok(())
}

/// Whether `name` is `python`, with or without a version.
fn is_python(name: &str) -> bool {
    name.strip_prefix("python").is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

fn add_python(gathered: &mut Gathered, python: &Path) -> Result<()> {
    let library = ask_tool(python, &["-I", "-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"])?;
    // Packages that the user has installed are host state, and compiled files come and go.
    gathered.add_except(Path::new(&library), &["site-packages", "test", "__pycache__"])
}

fn ask_tool(program: &Path, arguments: &[&str]) -> Result<String> {
    ask(Command::new(program).args(arguments).env_remove("GIT_EXEC_PATH"))
}

/// Runs a command that must succeed, and returns what it printed.
fn ask(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().doing("start", command.get_program())?;
    if !output.status.success() {
        let problem = format!("`{}` could not say where its files are", command.get_program().display());
        return Err(Error::Command { problem, output: output.stderr });
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}
