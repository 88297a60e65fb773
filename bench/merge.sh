#!/usr/bin/env bash
# Slow: times `merge` on 10 and on 100 shards of 1,000 pairs each.
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
mkdir "$work/project"
cd "$work/project"

printf '[image.host]\ntools = []\n' >proofrun.toml
printf 'shards\nmerged\n' >.gitignore
mkdir scenarios fixtures{,/{1..1000}}
touch fixtures/{1..1000}/file
for count in 10 100; do
    for number in $(seq "$count"); do
        printf 'fixtures = ["*"]\n[[step]]\nrun = ["true"]\n' >"scenarios/case-$number.toml"
    done
    for number in $(seq "$count"); do
        "$proofrun" run --shard "$number/$count" --out "shards/$count/$number" >/dev/null
    done
    # Away from the project, so that only the merge is timed.
    measure "$count shards, $(du --summarize --apparent-size --block-size MB "shards/$count" | cut -f 1)" -C / merge "shards/$count"/* --out "merged/$count"
done
