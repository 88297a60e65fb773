#!/usr/bin/env bash
# Times how long Chromium takes to open and draw the report of 10,000 pairs, as a grid of 500 by 20 and as one column.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
need chromium
cd "$work"

open() {
    median "$runs" "chromium --headless --no-sandbox --disable-gpu --user-data-dir=$work/profile --window-size=1280,900 \
        --host-resolver-rules='MAP * ~NOTFOUND' --screenshot=$work/shot.png file://$work/$1"
}

echo >empty.html
empty=$(open empty.html)
row "an empty page: Chromium's own start" "$empty" "$empty"
for fixtures in 20 1; do
    mkdir -p "$fixtures/scenarios"
    printf '[image.host]\ntools = []\n' >"$fixtures/proofrun.toml"
    for i in $(seq "$fixtures"); do install -D /dev/null "$fixtures/fixtures/fixture-$i/file"; done
    for i in $(seq $((10000 / fixtures))); do
        # One in a hundred fails.
        printf 'fixtures = ["*"]\n[[step]]\nrun = "seq 20; test %s != 0"\n' $((i % 100)) >"$fixtures/scenarios/case-$i.toml"
    done
    "$proofrun" -C "$fixtures" run >/dev/null || test $? = 1
    time=$(open "$fixtures/.proofrun/proof/index.html")
    row "10,000 pairs on $fixtures fixtures, $(du --human-readable "$fixtures/.proofrun/proof/index.html" | cut -f1)" "$time" "$empty"
done
