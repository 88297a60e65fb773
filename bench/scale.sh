#!/usr/bin/env bash
# A slow check: time and peak memory on large inputs and on a tenth of each, and one digest from twenty runs under load.
# It fails if a run takes 200 MB or more.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
tar=$(debian_tar)
cd "$work"

measure() {
    /usr/bin/time --format '%e %M' --output measured "$proofrun" "${@:2}" >/dev/null
    awk -v name="$1" '{ printf "| %-44s | %7.2f s | %4.0f MB |\n", name, $1, $2 / 1024; exit $2 >= 200000 }' measured
}

project one "$tar" 1
"$proofrun" -C one run >/dev/null
for scale in 1 10; do
    project pairs "$tar" $((scale * 1000))
    measure "$((scale * 1000)) pairs" -C pairs run
    measure "the same, reused" -C pairs run --reuse

    mkdir -p shards
    for shard in $(seq $((scale * 10))); do
        "$proofrun" -C pairs run --reuse --shard "$shard/$((scale * 10))" --out "shards/$shard" >/dev/null
    done
    measure "merge of them, from $((scale * 10)) shards" merge shards/* --out merged
    rm -rf pairs shards merged

    project tree "$tar" 1
    # shellcheck disable=SC2016
    printf '[subject]\nbuild = "install -D /bin/true $PREFIX/bin/tool"\n' >>tree/proofrun.toml
    for folder in $(seq $((scale * 100))); do
        mkdir -p "tree/src/$folder"
        seq "${folder}00000" "${folder}09999" | split --lines 100 - "tree/src/$folder/file-"
    done
    commit tree
    measure "a source of $((scale * 10000)) files, built" -C tree run
    measure "the same, warm" -C tree run
    rm -rf tree

    text="seq 120000000 | head -c ${scale}00000000"
    caps='output = "2GiB"\ndisk = "2GiB"\nmemory = "3GiB"\ntimeout = "5m"\n'
    printf '%b[[step]]\nrun = "%s; echo end"\nstdout.contains = "end"\n' "$caps" "$text" >one/scenarios/case-1.toml
    measure "${scale}00 MB of output" -C one run
    printf '%bartifacts = ["big"]\n[[step]]\nrun = "%s >big"\n' "$caps" "$text" >one/scenarios/case-1.toml
    measure "an artifact of ${scale}00 MB" -C one run
    measure "publish of it to a folder" publish one/.proofrun/proof --to published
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
