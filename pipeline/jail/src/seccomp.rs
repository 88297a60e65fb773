//! The filter that refuses system calls which reach past namespaces. The template installs it once, and every sandbox
//! inherits it.

use std::collections::BTreeMap;
use std::io;

use proofrun_system::confinement::{REFUSED_CALLS, SOCKET_FAMILIES};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Installs the filter in this process, which also sets `no_new_privs`.
pub(crate) fn install() -> io::Result<()> {
    seccompiler::apply_filter(&program().map_err(io::Error::other)?).map_err(io::Error::other)
}

fn program() -> Result<BpfProgram, seccompiler::BackendError> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> =
        REFUSED_CALLS.iter().map(|call| (call.number, Vec::new())).collect();
    let is_not = |family| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family);
    let other_family = SeccompRule::new(SOCKET_FAMILIES.into_iter().map(is_not).collect::<Result<_, _>>()?)?;
    rules.insert(libc::SYS_socket, vec![other_family]);
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}
