#!/usr/bin/env bash
# Gives made-up credentials to real programs, and runs their verbose, debug, dump and error paths. Counts the outputs
# whose credential reaches a bundle, and those in which Kingfisher does not find it. A program that is missing is named.
# It needs root: the programs run in a network namespace that has only loopback.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
need kingfisher busybox unshare ip

mkdir -p "$work"/{project/{fixtures,scenarios},credentials,home}
OUT=$work unshare --net "$root/bench/credentials-programs.sh"
cd "$work/project"
printf '[image.host]\ntools = ["cat"]\n' >proofrun.toml
printf 'fixtures = ["*"]\n[[step]]\nrun = "cat output"\n' >scenarios/print.toml
"$proofrun" run >/dev/null || true
kingfisher scan fixtures --no-validate --no-update-check --format json >../kingfisher.json 2>/dev/null || true
echo "Kingfisher searched $(jq --slurp --exit-status '.[0].audit.repositories[0].stats.blobs_scanned' ../kingfisher.json) files."

printed=0 stored=0 missed=0
for file in ../credentials/*; do
    name=${file##*/}
    grep --quiet --fixed-strings --file "$file" "fixtures/$name/output" || { echo "printed no credential: $name"; continue; }
    printed=$((printed + 1))
    if grep --quiet --recursive --fixed-strings --file "$file" .proofrun/proof; then
        stored=$((stored + 1))
        echo "reached the bundle: $name"
        grep --fixed-strings --file "$file" ".proofrun/proof/pairs/print/$name/01-step.stdout" | cut -c -200 || true
    fi
    grep --quiet --fixed-strings --file "$file" ../kingfisher.json || missed=$((missed + 1))
    echo "${name%%--*}" >>../programs
done
echo "$printed outputs of $(sort --unique ../programs | wc -l) programs held a credential."
echo "$stored reached the bundle. Kingfisher missed $missed."
[[ $stored == 0 ]]
