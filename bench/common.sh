# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this use its variables.
# Shared by the benchmarks: a release build, a scratch folder, and timing side by side.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
proofrun=$root/target/release/proofrun
runs=${RUNS:-5}

need() {
    for tool; do
        command -v "$tool" >/dev/null || { echo "this benchmark needs $tool" >&2; exit 2; }
    done
}

need cargo hyperfine jq /usr/bin/time
cargo build --quiet --release --manifest-path "$root/Cargo.toml"
work=$(mktemp -d)
export PROOFRUN_CACHE=$work/cache
cleanups=()
finish() {
    for cleanup in "${cleanups[@]}"; do "$cleanup" || true; done
    chmod -R u+rwX "$work"
    rm -rf "$work"
}
trap finish EXIT

# The Debian root file system that every contender runs in. It is kept, because it takes half a minute to make.
debian_tar() {
    local tar=$root/target/bench/debian.tar
    if [[ ! -s $tar ]]; then
        mkdir -p "$(dirname "$tar")"
        OUT=$tar.part "$root/images/debian.sh" git jq sqlite3 >&2
        mv "$tar.part" "$tar"
    fi
    echo "$tar"
}

commit() {
    git -C "$1" init --quiet
    git -C "$1" add .
    git -C "$1" -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit --quiet --message cases
}

# project FOLDER TAR PAIRS: a committed project of one-step pairs.
project() {
    mkdir -p "$1/scenarios"
    printf '[image.debian]\narchive = "%s"\n' "$2" >"$1/proofrun.toml"
    for i in $(seq "$3"); do
        printf '[[step]]\nrun = "jq --version"\nstdout.contains = "jq-"\n' >"$1/scenarios/case-$i.toml"
    done
    commit "$1"
}

# median RUNS COMMAND [OPTION...]: seconds for the whole process. A command that fails ends the benchmark.
median() {
    hyperfine --style none --warmup "$(($1 > 1))" --runs "$1" --export-json "$work/times.json" "${@:3}" "$2" >&2
    jq '.results[0].median' "$work/times.json"
}

# peak_memory COMMAND...: MB resident in the largest of its processes.
peak_memory() {
    /usr/bin/time --format %M --output "$work/peak" "$@" >/dev/null || true
    tail -n 1 "$work/peak" | awk '{ printf "%.0f", $1 / 1024 }'
}

# row NAME SECONDS OURS: a line of the results table.
row() {
    awk -v name="$1" -v time="$2" -v ours="$3" 'BEGIN { printf "| %-44s | %8.3f s | %5.1f |\n", name, time, time / ours }'
}

# measure NAME ARGUMENT...: a line with the time and peak memory of one call of proofrun.
measure() {
    /usr/bin/time --format '%e %M' --output "$work/measured" "$proofrun" "${@:2}" >/dev/null
    awk -v name="$1" '{ printf "| %-44s | %7.2f s | %4.0f MB |\n", name, $1, $2 / 1024 }' "$work/measured"
}
