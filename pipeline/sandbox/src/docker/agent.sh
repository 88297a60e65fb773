# shellcheck shell=sh
# Runs steps inside a container, on lines that proofrun sends. It needs nothing but the shell and `env`, and uses `df` if
# there is one. Descriptors 3 and 4 are the real stdout and stderr; the shell's own go nowhere, so it cannot add to them.

umask 022
# A step may signal its whole process group. Children get the default actions back.
trap : HUP INT QUIT TERM USR1 USR2

# Adds the lines of those cgroup files that exist to $facts. Each is given under its v2 and its v1 name.
gather() {
    for file; do
        [ -r "/sys/fs/cgroup/$file" ] || continue
        while read -r row; do facts="$facts;${file##*/} $row"; done <"/sys/fs/cgroup/$file"
    done
}

# tell MARKER: marks the end of both streams, each in one write.
tell() {
    printf '%s\n' "$1" >&4
    printf '%s%s\n' "$1" "$facts" >&3
}

caps() {
    facts=
    gather memory.max memory/memory.limit_in_bytes memory.swap.max memory/memory.memsw.limit_in_bytes \
        pids.max pids/pids.max cpu.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us
    while read -r row; do case $row in SwapTotal:*) facts="$facts;$row" && break ;; esac done </proc/meminfo
    command -v env && facts="$facts;env 1"
    tell "$1"
}

# report MARKER EXIT-CODE
report() {
    facts=";exit $2"
    gather memory.events memory/memory.oom_control memory.peak memory/memory.max_usage_in_bytes pids.events pids/pids.events
    for process in /proc/[0-9]*; do
        case " $before " in *" $process "*) ;; *) facts="$facts;background 1" && break ;; esac
    done
    # Out of memory or processes, a fork could end this shell.
    case $facts in *"oom_kill "[1-9]* | *"pids.events max "[1-9]*) ;; *)
        # shellcheck disable=SC2154 # The first line that proofrun sends sets $writable.
        command eval 'facts="$facts;df $(df -Pk $writable | while read -r _ _ used free _; do printf "%s %s " "$used" "$free"; done)"'
        ;;
    esac
    tell "$1"
}

launch() {
    # When memory runs out, the kernel must pick the step's processes and not this shell.
    echo 1000 >/proc/self/oom_score_adj
    exec >&3 2>&"${errors:-4}" 3>&- 4>&- 5<&-
    cd "$folder" 2>/dev/null || { printf 'proofrun: cannot enter %s\n' "$folder" >&2 && exit 126; }
    # The step's first shell reads them from here.
    [ -z "$secrets" ] || exec 6<<END
$secrets
END
    exec env -i "$@"
}

# step MARKER FOLDER STDIN SECRETS VARIABLE=VALUE... PROGRAM ARGUMENT...
step() {
    marker=$1 folder=$2 input=$3 secrets=$4 guard=
    shift 4
    # While pid 1 waits for a step, a guard takes the next line in its place: one that kills everything, or `:`.
    if [ $$ = 1 ]; then
        exec 5<&0
        (trap '' HUP INT QUIT TERM USR1 USR2 && { read -r line || line='kill -9 -1'; } && eval "$line") <&5 3>&- 4>&- &
        guard=$!
    fi
    before=
    for process in /proc/[0-9]*; do before="$before $process"; done
    # In the foreground, because a shell starts background commands with SIGINT ignored.
    if [ -z "$input" ]; then (launch "$@") </dev/null; else printf %b "$input" | (launch "$@"); fi
    report "$marker" $?
    # Waiting also reaps the orphans of later steps.
    while [ -n "$guard" ] && kill -0 "$guard"; do wait "$guard"; done
}

# The same in a shell whose own input and output are a terminal: on_terminal MARKER FOLDER '' SECRETS VARIABLE=VALUE... PROGRAM...
# With nothing in $before, the report says that this shell is taken.
on_terminal() {
    marker=$1 folder=$2 secrets=$4 errors=3 before=
    shift 4
    (launch "$@")
    report "$marker" $? 4>/dev/null
}

# serve MARKER FOLDER '' SECRETS VARIABLE=VALUE... PROGRAM ARGUMENT...: answers with the process id, and then waits for
# the end. The line before it has set $log. A call of `ended` is read, and so answered, only after that end.
serve() {
    marker=$1 folder=$2 secrets=$4
    shift 4
    (
        read -r pid _ </proc/self/stat
        facts=";pid $pid"
        tell "$marker"
        # shellcheck disable=SC2154
        exec 3>>"$log" 4>&3
        launch "$@"
    ) </dev/null
    code=$?
}

ended() {
    facts=";exit $code"
    tell "$1"
}

# send MARKER PID SIGNAL: answers whether that process was there.
send() {
    if kill -s "$3" "$2"; then facts=";there 1"; else facts=; fi
    tell "$1"
}

# look MARKER PATH
look() {
    if [ -e "$2" ]; then facts=";there 1"; elif [ -L "$2" ]; then facts=";broken 1"; else facts=; fi
    tell "$1"
}
