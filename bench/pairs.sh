#!/usr/bin/env bash
# Times 200 one-step pairs beside the same 200 commands under docker run, bubblewrap and bats.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
need docker bwrap bats

pairs=${PAIRS:-200}
jobs=$(nproc)
tar=$(debian_tar)
cd "$work"

mkdir rootfs
project project "$tar" "$pairs"
for i in $(seq "$pairs"); do
    # shellcheck disable=SC2016
    printf '@test "case %s" {\n  run jq --version\n  [ "$status" -eq 0 ]\n  [[ $output == *jq-* ]]\n}\n' "$i" >>cases.bats
done

tar --extract --file "$tar" --directory rootfs --exclude './dev/*'
image=$(docker import "$tar")
remove_image() { docker rmi "$image" >/dev/null; }
cleanups+=(remove_image)

each="seq $pairs | xargs -P$jobs -I{}"
docker_run="docker run --rm --network none --read-only --cap-drop ALL --user 1000:1000 --memory 2g --memory-swap 2g \
    --cpus $((jobs < 2 ? jobs : 2)) --pids-limit 1024 --tmpfs /tmp:size=1g $image sh -ec 'jq --version'"
bubblewrap="bwrap --unshare-all --die-with-parent --new-session --clearenv --ro-bind rootfs / --proc /proc --dev /dev \
    --tmpfs /tmp sh -ec 'jq --version'"

ours=$(median $((runs * 4)) "$proofrun -C project run")
"$proofrun" verify project/.proofrun/proof --commit "$(git -C project rev-parse HEAD)" >/dev/null
echo "$pairs pairs, $jobs CPUs, $(jq -r .engine.caps project/.proofrun/proof/proof-manifest.json) caps; times, and ratios to proofrun"
row "proofrun" "$ours" "$ours"
time=$(median $((runs * 2)) "$each $bubblewrap")
row "bubblewrap, $jobs at a time: no caps or evidence" "$time" "$ours"
time=$(median "$runs" "bats cases.bats")
row "bats: no sandbox" "$time" "$ours"
side_by_side=$(median 1 "$each $docker_run")
row "docker run, $jobs at a time" "$side_by_side" "$ours"
peak=$(peak_memory "$proofrun" -C project run)

ours=$(median "$runs" "$proofrun -C project run --engine nested")
row "proofrun --engine nested" "$ours" "$ours"
row "docker run, $jobs at a time" "$side_by_side" "$ours"

"$proofrun" -C project run --engine docker case-1 >/dev/null
ours=$(median 1 "$proofrun -C project run --engine docker")
row "proofrun --engine docker" "$ours" "$ours"
time=$(median 1 "for _ in \$(seq $pairs); do $docker_run || exit; done")
row "docker run, in a loop" "$time" "$ours"
echo "proofrun's peak memory on the native engine: $peak MB"
