#!/usr/bin/env bash
# What `.ci/kubernetes` runs inside the node's container.
set -Eeuo pipefail
export PATH=/check:/usr/sbin:/usr/bin:/tools/bin HOME=/tmp
trap 'tail -n 8 /tmp/cluster/*.log | cut -c -500; kubectl get events' ERR

eventually() {
    for _ in {1..80}; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.5
    done
    "$@"
}
holds() { jq --exit-status "$@" .proofrun/proof/proof-manifest.json >/dev/null; }
exits() {
    local code=0
    "${@:2}" || code=$?
    ((code == $1))
}
is_empty() { [[ -z $(kubectl get jobs,pods --output name) ]]; }
is_sleeping() { grep --quiet --text --no-messages '^sleep.4\.321' /proc/[0-9]*/cmdline; }

# shellcheck source=.ci/cluster/node.sh
source /check/node.sh

mkdir -p /tmp/project/scenarios
cd /tmp/project
cat >proofrun.toml <<'EOF'
[image.host]
tools = []
[subject]
build = 'mkdir $PREFIX/bin && cp /bin/echo $PREFIX/bin/tool'
[run]
memory = "128MiB"
cpus = 1
[kubernetes]
image = "localhost/proofrun-runner:check"
proofrun = "proofrun"
cpus = 0.5
memory = "512MiB"
disk = "500MiB"
timeout = "8s"
EOF
for number in {1..9}; do printf '[[step]]\nrun = "tool %s"\nstdout.contains = "%s"\n' "$number" "$number" >"scenarios/case-$number.toml"; done

echo "== The API server takes the default Job, which this runtime cannot start: it has no user namespaces for pods"
exits 3 proofrun run --kubernetes 2
holds '.counts.blocked == 9 and (.pairs[0].cause | test("no pod that runs"))'
eventually is_empty

sed -i '/^timeout/d' proofrun.toml
cat >>proofrun.toml <<'EOF'
pod.hostUsers = true
container.securityContext = { privileged = true, allowPrivilegeEscalation = true, procMount = "Default" }
EOF
echo "== Three pods give the digest of one machine"
proofrun run
digest=$(jq --raw-output .evidence_digest .proofrun/proof/proof-manifest.json)
proofrun run --kubernetes 3
# shellcheck disable=SC2016
holds --arg digest "$digest" '.verdict == "proven" and .evidence_digest == $digest and (.hosts | length) == 3'
proofrun verify .proofrun/proof
is_empty

echo "== A pod that is lost is replaced"
printf '[[step]]\nrun = "sleep 4.321"\n' >scenarios/slow.toml
proofrun run --kubernetes 1 slow | tee ../log &
eventually is_sleeping
kubectl delete pods --all --grace-period 1 --wait=false
wait $!
grep --quiet 'was lost' ../log
holds '.counts.pass == 1'

echo "== One that is lost for good blocks its pairs, and the rest are kept"
proofrun run --kubernetes 2 slow case-1 >../log &
eventually is_sleeping
eventually grep --quiet PASS ../log
kubectl delete jobs --all --wait=false
kubectl delete pods --all --grace-period 1 --wait=false
exits 3 wait $!
holds '.counts.pass == 1 and .counts.blocked == 1'
eventually is_empty
echo "Kubernetes: all passed"
