//! The seccomp profile of a container. It refuses what the native engine does, so that a pair behaves alike on both.

use proofrun_system::confinement::{REFUSED_CALLS, SOCKET_FAMILIES};
use serde_json::{Value, json};

use super::role::Role;

const EPERM: u32 = 1;
const ENOSYS: u32 = 38;
const CLONE_NEWUSER: u64 = 0x1000_0000;

/// Calls that act only with a capability, which a relay has in its own namespaces. It needs none of them but `mount`,
/// `umount2`, `pivot_root`, `sethostname` and `setdomainname`.
const PRIVILEGED: &str = "acct chroot clock_settime delete_module fanotify_init finit_module fsconfig fsmount fsopen fspick \
    init_module ioperm iopl kexec_file_load kexec_load mount_setattr move_mount open_by_handle_at open_tree quotactl reboot setns \
    settimeofday swapoff swapon vhangup";

/// Returns the profile as JSON. `userns` says whether steps may make user namespaces.
pub(super) fn profile(userns: bool, role: Role) -> String {
    let calls = REFUSED_CALLS.map(|call| call.name);
    let mut rules = vec![refuse(&calls, EPERM, json!([]))];

    // A rule can compare an argument only once, so the other families are listed.
    let last = SOCKET_FAMILIES[SOCKET_FAMILIES.len() - 1];
    let others = (0..last)
        .filter(|family| !SOCKET_FAMILIES.contains(family))
        .map(|family| first_argument("SCMP_CMP_EQ", family));
    rules.extend(others.chain([first_argument("SCMP_CMP_GT", last)]).map(|family| refuse(&["socket"], EPERM, family)));
    if !userns && role == Role::Relay {
        rules.push(refuse(&PRIVILEGED.split_whitespace().collect::<Vec<_>>(), EPERM, json!([])));
    } else if !userns {
        rules.push(refuse(&["clone", "unshare"], EPERM, first_argument("SCMP_CMP_MASKED_EQ", CLONE_NEWUSER)));
        // Its flags are behind a pointer. C libraries fall back to `clone` on this error.
        rules.push(refuse(&["clone3"], ENOSYS, json!([])));
    }
    json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules }).to_string()
}

/// Returns a rule that fails the calls `names` with `errno`, where their `arguments` match.
fn refuse(names: &[&str], errno: u32, arguments: Value) -> Value {
    json!({ "names": names, "action": "SCMP_ACT_ERRNO", "errnoRet": errno, "args": arguments })
}

/// Returns a condition on a call's first argument.
fn first_argument(operator: &str, value: u64) -> Value {
    json!([{ "index": 0, "op": operator, "value": value, "valueTwo": value }])
}
