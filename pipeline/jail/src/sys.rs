//! The system calls that have no safe wrapper.

use std::ffi::{CStr, CString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// Turns a system call's result of -1 into the error that `errno` holds.
fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Proof that this process has one thread, which is what makes it sound to fork and carry on in Rust.
#[derive(Clone, Copy)]
pub(crate) struct SingleThreaded(());

impl SingleThreaded {
    /// Fails unless this process has one thread. Only the relay starts a thread, and it never calls this, so the answer
    /// holds from here on.
    pub fn check() -> io::Result<SingleThreaded> {
        match std::fs::read_dir("/proc/self/task")?.count() {
            1 => Ok(SingleThreaded(())),
            _ => Err(io::Error::other("the helper must start before any thread")),
        }
    }

    /// Runs `child` in a copy of this process, in new namespaces and perhaps in a cgroup v2 group.
    pub fn fork(
        self,
        namespaces: UnshareFlags,
        cgroup: Option<BorrowedFd>,
        child: impl FnOnce() -> i32,
    ) -> io::Result<Pid> {
        let flags = u64::from(namespaces.bits());
        let signal = libc::SIGCHLD as u64;
        let result = match cgroup {
            // SAFETY: with no stack and no sharing flags, clone is fork, and no other thread can hold a lock.
            None => unsafe { libc::syscall(libc::SYS_clone, flags | signal, 0, 0, 0, 0) },
            Some(cgroup) => {
                // `struct clone_args`: flags first, the exit signal fifth, the cgroup last.
                let arguments: [u64; 11] =
                    [flags | CLONE_INTO_CGROUP, 0, 0, 0, signal, 0, 0, 0, 0, 0, cgroup.as_raw_fd() as u64];
                // SAFETY: as above, and the kernel reads only the array, whose size it is given.
                unsafe { libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) }
            }
        };
        match Pid::from_raw(checked(result)? as i32) {
            Some(pid) => Ok(pid),
            // A panic must not unwind into the parent's frames.
            None => exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(101)),
        }
    }

    pub fn unshare(self, namespaces: UnshareFlags) -> io::Result<()> {
        // SAFETY: unsharing is unsound only for a descriptor table that other threads use, and there are none.
        Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
    }

    /// Closes whatever the caller's own parent left open.
    pub fn close_inherited(self) -> io::Result<()> {
        let names = std::fs::read_dir("/proc/self/fd")?.map(|entry| entry.map(|entry| entry.file_name()));
        for name in names.collect::<io::Result<Vec<_>>>()? {
            if let Some(fd @ 3..) = name.to_str().and_then(|name| name.parse::<RawFd>().ok()) {
                // SAFETY: the helper has opened nothing yet, so no Rust value owns a descriptor past 2.
                unsafe { libc::close(fd) };
            }
        }
        Ok(())
    }
}

/// Ends the process at once, without the exit handlers that a fork shares with its parent.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointer and does not return.
    unsafe { libc::_exit(code) }
}

/// Gives every signal its default action. Ignored ones would otherwise be inherited from whoever started proofrun.
pub(crate) fn default_signal_actions() {
    // The C library hides its own two real-time signals, so ask the kernel. All zeroes is SIG_DFL with no flags.
    let action = [0u64; 4];
    for signal in 1..=64 {
        // SAFETY: the action is as large as the kernel's, and installs no handler.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, action.as_ptr(), 0, 8) };
    }
}

/// Ignores a signal, or gives it its default action again.
pub(crate) fn ignore_signal(signal: i32, ignore: bool) {
    // SAFETY: neither action is a handler.
    unsafe { libc::signal(signal, if ignore { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Makes `signals` the whole set of blocked signals.
pub(crate) fn block_only(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before the other calls read it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut());
        set.assume_init()
    }
}

/// Returns a descriptor that is readable when a child has exited.
pub(crate) fn child_exits() -> io::Result<OwnedFd> {
    let set = block_only(&[libc::SIGCHLD]);
    // SAFETY: the set is initialised, and a descriptor that signalfd returns is new.
    unsafe {
        let fd = checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}

/// Kills every process of this pid namespace but its pid 1, which must be the caller.
pub(crate) fn kill_all_others() {
    assert!(rustix::process::getpid().is_init());
    // SAFETY: `kill` takes no pointer.
    unsafe { libc::kill(-1, libc::SIGKILL) };
}

/// Sends a signal to one process. The signal 0 does nothing, and a process that has just ended is no error.
pub(crate) fn send_signal(pid: i32, signal: u8) {
    assert!(pid > 0);
    // SAFETY: `kill` takes no pointer.
    unsafe { libc::kill(pid, signal.into()) };
}

/// A child that has ended.
pub(crate) struct Reaped {
    pub pid: i32,
    /// The exit code. Death by signal n is 128 + n.
    pub code: i32,
    /// The most memory that it had resident, in bytes.
    pub peak_resident: u64,
}

/// Collects one dead child. Returns `None` where there is no child or, unless `block` is set, none has died.
pub(crate) fn reap(block: bool) -> Option<Reaped> {
    let mut status = 0;
    // SAFETY: all zeroes is a valid `rusage`, and both pointers outlive the call.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::__WALL | if block { 0 } else { libc::WNOHANG }, &mut usage), usage)
    };
    let code = if libc::WIFSIGNALED(status) { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) };
    if pid > 0 { Some(Reaped { pid, code, peak_resident: usage.ru_maxrss as u64 * 1024 }) } else { None }
}

/// Replaces this process with `program`. It returns only on failure.
pub(crate) fn execute(program: &CStr, argv: &[CString], env: &[CString]) -> io::Error {
    let pointers = |strings: &[CString]| strings.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect::<Vec<_>>();
    // SAFETY: both arrays end with a null pointer, and their strings outlive the call.
    unsafe { libc::execve(program.as_ptr(), pointers(argv).as_ptr(), pointers(env).as_ptr()) };
    io::Error::last_os_error()
}

/// Switches on the loopback interface of the network namespace that `socket` is in.
pub(crate) fn bring_up_loopback(socket: BorrowedFd) -> io::Result<()> {
    // SAFETY: all zeroes is a valid `ifreq`, which is what this request reads.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

/// Lets go of the caller's session keyring. A kernel without keyrings has nothing to leak.
pub(crate) fn leave_session_keyring() {
    const KEYCTL_JOIN_SESSION_KEYRING: libc::c_long = 1;
    // SAFETY: a null name asks for a new, anonymous keyring.
    unsafe { libc::syscall(libc::SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, 0) };
}

/// Counts the CPUs that a process could ask for, whatever its affinity is now.
pub fn online_cpus() -> usize {
    // SAFETY: `sysconf` takes no pointer.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}
