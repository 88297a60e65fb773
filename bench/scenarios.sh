#!/usr/bin/env bash
# Times a cram suite beside prysk, a pair of 20 steps, and pairs on a fixture of 5,000 files.
# usage: scenarios.sh SOURCE, where SOURCE is the unpacked source of the_silver_searcher.
set -euo pipefail
shopt -s inherit_errexit
suite=$(realpath "${1:?name the source folder of the_silver_searcher}")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
need ag git prysk
cd "$work"

cp -R "$suite" cram
rm -rf cram/tests/big cram/tests/fail cram/.gitignore
ln -sf "$(command -v ag)" cram/ag
printf '[image.host]\ntools = ["ag", "git"]\n[paths]\nscenarios = "tests"\n' >cram/proofrun.toml
echo "$(find cram/tests -name '*.t' | wc -l) cram files; times, and ratios to proofrun"
ours=$(median $((runs * 2)) "$proofrun -C cram run")
row "proofrun" "$ours" "$ours"
time=$(median "$runs" "prysk cram/tests")
row "prysk: no sandbox" "$time" "$ours"

mkdir -p project/scenarios project/fixtures/large
printf '[image.host]\ntools = []\n' >project/proofrun.toml
for _ in $(seq 20); do printf '[[step]]\nrun = "echo a"\nstdout.contains = "a"\n'; done >project/scenarios/steps.toml
time=$(median $((runs * 2)) "$proofrun -C project run")
row "one pair of 20 steps" "$time" "$time"

for folder in $(seq 50); do
    mkdir "project/fixtures/large/$folder"
    seq 50000 | split --lines 500 - "project/fixtures/large/$folder/"
done
for i in $(seq 20); do printf 'fixtures = "large"\n[[step]]\nrun = "test -d 50"\n' >"project/scenarios/large-$i.toml"; done
for filter in large-1 'large-*'; do
    time=$(median "$runs" "$proofrun -C project run '$filter'")
    row "proofrun run $filter" "$time" "$time"
done
