//! What some tools need beside their libraries. Each is asked where its own parts are.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proofrun_model::Doing;

use super::find_on_path;
use super::gather::Gathered;
use crate::{Error, Result};

/// What the linker reads to make a program against the C library. A toolchain has only some of these.
const LINKER_INPUTS: &str = "crt1.o Scrt1.o crti.o crtn.o crtbegin.o crtbeginS.o crtend.o crtendS.o libgcc.a libgcc_eh.a \
    libgcc_s.so libgcc_s.so.1 liblto_plugin.so libc.so libc.so.6 libc_nonshared.a libm.so libm.so.6 libmvec.so.1 \
    libpthread.a libpthread.so libdl.a libdl.so librt.a librt.so libutil.a libutil.so libssp_nonshared.a";

/// A version manager puts a stand-in on `PATH`, which would be lost without the host's home folder.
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

pub(super) fn add(gathered: &mut Gathered, name: &str, program: &Path) -> Result<()> {
    let answer = |arguments: &[&str]| ask(Command::new(program).args(arguments).env_remove("GIT_EXEC_PATH"));
    match name {
        "git" => {
            let helpers = PathBuf::from(answer(&["--exec-path"])?);
            gathered.add(&helpers)?;
            gathered.add_if_present(&helpers.join("../../share/git-core/templates"))
        }
        "cargo" | "rustc" => {
            // A toolchain that rustup installed can be moved. Elsewhere, its path would name the user.
            let toolchain = program
                .ancestors()
                .nth(2)
                .filter(|root| root.join("lib/rustlib/multirust-channel-manifest.toml").exists());
            toolchain.inspect(|root| gathered.relocate(root, Path::new("/opt/rust")));
            if name == "cargo" {
                return Ok(());
            }
            let libraries = PathBuf::from(answer(&["--print", "target-libdir"])?);
            gathered.add(&libraries)?;
            gathered.add_if_present(&libraries.with_file_name("bin"))
        }
        "cc" | "gcc" => {
            for part in ["collect2", "lto-wrapper", "ld", "as"] {
                match answer(&[&format!("-print-prog-name={part}")])? {
                    path if path.starts_with('/') => gathered.add(Path::new(&path))?,
                    name => find_on_path(&name).map_or(Ok(()), |program| gathered.add_command(&name, &program))?,
                }
            }
            // Rust asks for `cc` only to link, and the compiler proper would double such an image.
            if name == "gcc" {
                gathered.add(Path::new(&answer(&["-print-prog-name=cc1"])?))?;
                gathered.add(Path::new(&answer(&["-print-file-name=include"])?))?;
                gathered.add(Path::new("/usr/include"))?;
            }
            for input in LINKER_INPUTS.split_whitespace() {
                let path = answer(&[&format!("-print-file-name={input}")])?;
                if path.starts_with('/') {
                    gathered.add_linker_input(Path::new(&path))?;
                }
            }
            Ok(())
        }
        _ if name
            .strip_prefix("python")
            .is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.')) =>
        {
            let library = answer(&["-I", "-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"])?;
            // Packages that the user has installed are host state, and compiled files come and go.
            gathered.add_except(Path::new(&library), &["site-packages", "test", "__pycache__"])
        }
        _ => Ok(()),
    }
}

fn ask(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().doing("start", command.get_program())?;
    if !output.status.success() {
        let problem = format!("`{}` could not say where its files are", command.get_program().display());
        return Err(Error::Command { problem, output: output.stderr });
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}
