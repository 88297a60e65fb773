#!/usr/bin/env bash
# A slow check: time and peak memory on large inputs and on a tenth of each, and one digest from twenty runs under load.
# It fails if a run takes 200 MB or more.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
tar=$(debian_tar)
cd "$work"

bounded() {
    measure "$@" | awk '{ print; exit $(NF - 2) >= 200 }'
}

project one "$tar" 1
"$proofrun" -C one run >/dev/null
for scale in 1 10; do
    project pairs "$tar" $((scale * 1000))
    bounded "$((scale * 1000)) pairs" -C pairs run
    bounded "the same, reused" -C pairs run --reuse
    rm -rf pairs

    project tree "$tar" 1
    # shellcheck disable=SC2016
    printf '[subject]\nbuild = "install -D /bin/true $PREFIX/bin/tool"\n' >>tree/proofrun.toml
    for folder in $(seq $((scale * 100))); do
        mkdir -p "tree/src/$folder"
        seq "${folder}00000" "${folder}09999" | split --lines 100 - "tree/src/$folder/file-"
    done
    commit tree
    bounded "a source of $((scale * 10000)) files, built" -C tree run
    bounded "the same, warm" -C tree run
    rm -rf tree

    text="seq 120000000 | head -c ${scale}00000000"
    caps='output = "2GiB"\ndisk = "2GiB"\nmemory = "3GiB"\ntimeout = "5m"\n'
    printf '%b[[step]]\nrun = "%s; echo end"\nstdout.contains = "end"\n' "$caps" "$text" >one/scenarios/case-1.toml
    bounded "${scale}00 MB of output" -C one run
    printf '%bartifacts = ["big"]\n[[step]]\nrun = "%s >big"\n' "$caps" "$text" >one/scenarios/case-1.toml
    bounded "an artifact of ${scale}00 MB" -C one run
    bounded "publish of it to a folder" publish one/.proofrun/proof --to published
done

project pairs "$tar" 1000
loads=()
stop_loads() { kill "${loads[@]}"; }
cleanups+=(stop_loads)
for _ in $(seq "$(nproc)"); do
    timeout 30m sha256sum /dev/zero &
    loads+=($!)
done
digests=$(for _ in $(seq 20); do "$proofrun" -C pairs run | grep '^digest'; done | uniq --count)
echo "$digests"
[[ $digests =~ ^\ +20\  ]]
