#!/bin/sh
# Writes a minimal Debian 12 root file system to $OUT, with the packages that are named as arguments.
# It needs mmdebstrap, and either root or subordinate ids (Debian's uidmap package).
set -eu

if ! command -v mmdebstrap >/dev/null; then
    echo "mmdebstrap is not installed; on Debian or Ubuntu: sudo apt-get install mmdebstrap debian-archive-keyring" >&2
    exit 1
fi

# A fixed date makes the tar the same for as long as Debian's packages are.
export SOURCE_DATE_EPOCH=1700000000
# The hooks are expanded by mmdebstrap, which passes the root as $1.
# shellcheck disable=SC2016
mmdebstrap --variant=essential --format=tar --include="$*" \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='rm -f "$1/etc/hostname" "$1/etc/resolv.conf"' \
    bookworm - >"$OUT"
