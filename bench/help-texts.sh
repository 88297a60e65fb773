#!/usr/bin/env bash
# Runs `--help` and a wrong option of each program in a Debian image as a pair, and lists the pairs that the gate fails.
# Arguments are further packages for the image.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

cd "$work"
OUT=$work/debian.tar "$root/images/debian.sh" git curl wget openssh-client openssl gnupg rsync jq sqlite3 postgresql-client mariadb-client \
    redis-tools ldap-utils skopeo python3-pip iproute2 "$@" >&2
mkdir -p project/scenarios
cd project
printf '[image.debian]\narchive = "%s"\n' "$work/debian.tar" >proofrun.toml
# shellcheck disable=SC2016 # The step's own shell expands it.
for program in $(tar --list --file ../debian.tar | sed -En 's,^(\./)?(usr/)?bin/([a-z][a-z0-9._-]*)$,\3,p' | sort --unique); do
    printf '[[step]]\nrun = "for flag in --help --no-such-option; do { timeout -s KILL 1 %s $flag || true; } 2>&1 | head -c 300000; done"\n' \
        "$program" >"scenarios/$program.toml"
done
"$proofrun" run >/dev/null || true
jq --raw-output '(.scan.findings[] | "\(.rule) in \(.path), line \(.line)"), "\(.pairs | length) programs: \(.counts)"' .proofrun/proof/proof-manifest.json
