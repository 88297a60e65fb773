#!/usr/bin/env bash
# Times `proofrun scan` beside Kingfisher, which never validates a secret or checks for updates here.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
need kingfisher awk

cd "$work"
# logs KIND BYTES: made-up output with what slows a scanner: hashes, ids, paths, URLs, escapes, colours and base64.
logs() {
    awk -v kind="$1" -v bytes="$2" '
        function pick(from, count,    text) {
            while (count-- > 0) text = text substr(from, int(rand() * length(from)) + 1, 1)
            return text
        }
        function word() { return words[int(rand() * count) + 1] }
        function hex(count) { return pick("0123456789abcdef", count) }
        BEGIN {
            srand(kind + 1)
            count = split("request handler cache session update worker queue schema token payload retry commit socket " \
                "parser index account status report config password upload render stream module compile", words)
            base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
            while (written < bytes) {
                time = sprintf("2026-03-%02dT%02d:%02d:%02d.%03dZ", 1 + rand() * 28, rand() * 24, rand() * 60, rand() * 60, rand() * 1000)
                id = hex(8) "-" hex(4) "-" hex(4) "-" hex(4) "-" hex(12)
                path = "/work/src/" word() "/" word() "_" word() ".rs"
                if (kind == 0)
                    line = time " INFO " word() ": " word() " " word() " done in " int(rand() * 900) " ms id=" id " at " path ":" int(rand() * 500)
                else if (kind == 1)
                    line = "\033[32m   Compiling\033[0m " word() "-" word() " v1." int(rand() * 30) ".0 (https://example.com/" word() "?rev=" hex(40) ")"
                else if (kind == 2)
                    line = "{\"time\":\"" time "\",\"level\":\"info\",\"msg\":\"" word() " \\\"" word() "\\\" failed\\n  at " path "\",\"traceId\":\"" hex(32) "\",\"ms\":" rand() * 99 "}"
                else
                    line = "  {\n    \"name\": \"" word() "-" word() "\",\n    \"resolved\": \"https://example.com/" word() "%2F" word() ".tgz\",\n    \"integrity\": \"sha512-" pick(base64, 86) "==\",\n    \"dev\": true\n  },"
                print line
                written += length(line) + 1
            }
        }'
}

mkdir large bundle
for kind in 0 1 2 3; do
    logs "$kind" 10000000 >part
    for copy in 1 2 3 4 5; do
        # Kingfisher skips a file that it has seen.
        { echo "$copy"; cat part; } >"large/$kind-$copy.log"
    done
    head --bytes 250000 part | split --bytes 2500 - "bundle/$kind-"
done

for folder in large bundle; do
    echo "$(du --summarize --bytes "$folder" | awk '{ printf "%.0f", $1 / 1e6 }') MB in $(find "$folder" -type f | wc -l) files; times, and ratios to proofrun"
    ours=$(median $((runs * 2)) "$proofrun scan $folder")
    row "proofrun scan" "$ours" "$ours"
    # Its exit code says whether it found anything.
    time=$(median "$runs" "kingfisher scan $folder --no-validate --no-update-check" --ignore-failure 2>/dev/null)
    row "kingfisher scan" "$time" "$ours"
done

for _ in $(seq 10); do cat large/*; done >huge.log
echo "proofrun's peak memory on a file of 2 GB: $(peak_memory "$proofrun" scan huge.log) MB"
