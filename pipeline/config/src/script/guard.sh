# shellcheck shell=sh
# The functions that a guarded script calls. They are joined into its first line, so that its own lines keep their
# numbers. They use only what is built into every POSIX shell. `$__proofrun` is set before them.
# proofrun puts the patterns for the exit codes of a command that crashed or never ran in place of ABNORMAL.
# shellcheck disable=SC2154,SC2195

# bash and BusyBox turn `set -e` off within `$( )`. This is called before one, so that it can be turned on again.
__proofrun_remember() {
    __proofrun_status=$? __proofrun_options=$-;
    return "$__proofrun_status";
};

# A member of a pipeline runs in a subshell of its own, so that its end can be seen. This is called before that subshell.
__proofrun_before() {
    __proofrun_status=$? __proofrun_options=$-;
    set +e;
};

# This is called first in either subshell, and gives it the options and the `$?` that it would have had.
__proofrun_within() {
    case $__proofrun_options in *e*) set -e ;; esac;
    return "$__proofrun_status";
};

# __proofrun_note CODE SITE LIST: tells proofrun of a failure, and the check at the end of that list of commands.
__proofrun_note() {
    echo "$2 $1" >>"$__proofrun";
    echo "$1" >>"$__proofrun-$3";
};

# __proofrun_member CODE SITE LIST: a member that SIGPIPE ends was only stopped by a reader that had enough.
__proofrun_member() {
    case $1/$__proofrun_options in 0/* | 141/*) ;; */*e*) __proofrun_note "$@" ;; esac;
    [ "$2" = handled ] || __proofrun_crash "$1";
    return "$1";
};

# __proofrun_negated CODE SITE LIST
__proofrun_negated() {
    case $1/$- in ABNORMAL) __proofrun_note "$@" ;; esac;
    __proofrun_list=;
    return "$1";
};

# __proofrun_watch SITE LIST: from here on, a crash is noted for that list, however deep in functions it happens.
__proofrun_watch() {
    set -- "$?" "$@";
    case $__proofrun_options in *e*) __proofrun_site=$2 __proofrun_list=$3 ;; esac;
    return "$1";
};

# __proofrun_crash CODE: notes a command that crashed or never ran, if something watches for that.
__proofrun_crash() {
    case $1/${__proofrun_list:+e} in ABNORMAL) __proofrun_note "$1" "$__proofrun_site" "$__proofrun_list" ;; esac;
    return "$1";
};

# __proofrun_at_exit FUNCTION [SITE LIST]: has one of the functions above look at the exit code of this subshell.
__proofrun_at_exit() {
    set -- "$?" "$@";
    # shellcheck disable=SC2064
    trap "{ __proofrun_$2 \$? ${3-} ${4-} || :; } 2>/dev/null" EXIT;
    return "$1";
};

# __proofrun_handled CODE LIST: stands before `||`, and fails if an early member of a pipeline did, so that the handler runs.
__proofrun_handled() {
    __proofrun_list=;
    [ -s "$__proofrun-$2" ] || return "$1";
    IFS= read -r __proofrun_status <"$__proofrun-$2";
    : >|"$__proofrun-$2";
    [ "$1" = 0 ] || return "$1";
    return "$__proofrun_status";
};

# __proofrun_condition CODE LIST SITE: follows an `a && b` that stands for an `if`. There `a` may fail, but not crash.
__proofrun_condition() {
    __proofrun_status=$1;
    [ ! -s "$__proofrun-$2" ] || { IFS= read -r __proofrun_status <"$__proofrun-$2"; : >|"$__proofrun-$2"; };
    case $__proofrun_status/$- in ABNORMAL) echo "$3 $__proofrun_status" >>"$__proofrun"; (exit "$__proofrun_status") ;; esac;
    __proofrun_status=$1;
};

# __proofrun_redirects NEED [SITE LIST]: notes 126 if `$__proofrun_path` or its folder is missing, as the command cannot run.
__proofrun_redirects() {
    set -- "$?" "$@";
    case $2/$__proofrun_path in folder/*) __proofrun_path=${__proofrun_path%/*}/ ;; esac;
    case $__proofrun_path in /dev/*) return "$1" ;; esac;
    [ ! -e "$__proofrun_path" ] || return "$1";
    case ${3:+$-} in *e*) __proofrun_note 126 "$3" "$4" ;; esac;
    __proofrun_crash 126 || return "$1";
};

# Gives `$?` the value that the last of these functions found.
__proofrun_restore() {
    return "$__proofrun_status";
};

# __proofrun_check CODE LIST SITE LAST: fails as a plain command does, so `set -e` decides whether that ends the script.
# Where it does not, as in a function that `if` calls, the list keeps its own exit code. SITE may be empty.
# LAST is bash's `$_`, which keeps its value by being the last argument.
__proofrun_check() {
    if [ -s "$__proofrun-$2" ]; then
        IFS= read -r __proofrun_status <"$__proofrun-$2";
        : >|"$__proofrun-$2";
        (exit "$__proofrun_status");
    elif [ "$1" != 0 ] && [ -n "$3" ]; then
        case $- in *e*) echo "$3 $1" >>"$__proofrun" ;; esac;
    fi;
    return "$1";
};
