#!/bin/sh
# Writes a root file system with the proofrun that is named as the argument to $OUT: Debian 12, git and certificates.
# It is for Kubernetes pods, and for running proofrun where there is only a container engine. It needs what debian.sh does.
set -eu
proofrun=${1:?name a proofrun for Linux, such as target/release/proofrun}

"$(dirname "$0")/debian.sh" git ca-certificates
tar --append --file "$OUT" --dereference --transform 's|.*|./usr/local/bin/proofrun|' --absolute-names \
    --owner=0 --group=0 --numeric-owner --mode=755 --mtime=@0 "$proofrun"
