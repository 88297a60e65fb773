#!/usr/bin/env bash
# Times what is typed all day: one warm pair beside one bats test, --reuse, and verify beside sha256sum.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
need bats
tar=$(debian_tar)
cd "$work"

project one "$tar" 1
# shellcheck disable=SC2016
printf '@test "case" {\n  run jq --version\n  [[ $output == *jq-* ]]\n}\n' >one.bats
ours=$(median $((runs * 6)) "$proofrun -C one run")
row "one pair" "$ours" "$ours"
row "one bats test" "$(median $((runs * 6)) "bats one.bats")" "$ours"
for engine in nested docker; do
    row "one pair, --engine $engine" "$(median "$runs" "$proofrun -C one run --engine $engine")" "$ours"
done
row "one pair, with an empty cache" "$(median "$runs" "$proofrun -C one run" --prepare "rm -rf $PROOFRUN_CACHE")" "$ours"

project many "$tar" 1000
full=$(median "$runs" "$proofrun -C many run")
ours=$(median $((runs * 2)) "$proofrun -C many run --reuse")
jq --exit-status '[.pairs[].reused] | all' many/.proofrun/proof/proof-manifest.json >/dev/null
row "1,000 pairs, reused" "$ours" "$ours"
row "1,000 pairs, run" "$full" "$ours"
for command in list status history doctor "verify many/.proofrun/proof" "publish many/.proofrun/proof --to many.tar.gz" "gc --dry-run"; do
    row "${command%% many*}, on those" "$(median "$runs" "$proofrun -C many $command")" "$ours"
done

printf 'output = "2GiB"\ntimeout = "5m"\n[[step]]\nrun = "seq 120000000 | head -c 1000000000"\n' >one/scenarios/case-1.toml
"$proofrun" -C one run >/dev/null
cd one/.proofrun/proof
jq --raw-output '.artifacts[] | "\(.sha256)  \(.path)"' proof-manifest.json >"$work/sums"
ours=$(median "$runs" "$proofrun verify .")
row "verify of 1 GB" "$ours" "$ours"
row "sha256sum --check" "$(median "$runs" "sha256sum --quiet --check $work/sums")" "$ours"
