#!/usr/bin/env bash
# Times a cold pull and unpack of a Debian image from a registry on loopback, beside docker pull.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
need docker docker-registry curl

tar=$(debian_tar)
cd "$work"
address=127.0.0.1:${PORT:-5719}
reference=$address/debian:bench
printf 'version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: data\nhttp:\n  addr: %s\n' "$address" >registry.yml
docker-registry serve registry.yml >registry.log 2>&1 &
registry=$!
stop_registry() { kill "$registry"; }
cleanups+=(stop_registry)
curl --silent --retry 20 --retry-connrefused --retry-delay 1 "http://$address/v2/" >/dev/null

# Padded to 200 MB, which also makes it a layer that the daemon does not hold under another name.
cp "$tar" root.tar
head --bytes $((200000000 - $(stat --format %s root.tar))) "$tar" >padding
tar --append --file root.tar padding
docker import root.tar "$reference" >/dev/null
remove_image() { docker rmi "$reference" >/dev/null; }
cleanups+=(remove_image)
docker push --quiet "$reference" >/dev/null

mkdir -p project/scenarios
printf '[image.debian]\nref = "%s"\n' "$reference" >project/proofrun.toml
printf '[[step]]\nrun = "jq --version"\n' >project/scenarios/case.toml

echo "an image of $(($(stat --format %s root.tar) / 1000000)) MB; times, and ratios to proofrun"
ours=$(median "$runs" "$proofrun -C project run" --prepare "rm -rf $PROOFRUN_CACHE; sync")
row "proofrun: pull, unpack and one pair" "$ours" "$ours"
time=$(median "$runs" "docker pull $reference" --prepare "docker rmi $reference; sync")
row "docker pull" "$time" "$ours"
