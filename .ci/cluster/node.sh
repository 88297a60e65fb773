# shellcheck shell=bash
# Starts a control plane and a kubelet in this container, and sets KUBECONFIG.

# The kubelet would change settings that are the whole machine's, so it is shown the values that it wants.
mount --bind /proc/sys /proc/sys
mount -o remount,ro,bind /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,rw,bind /proc/sys/net
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    echo "${setting#*=}" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/${setting%=*}"
done
# A sandbox can mount /proc only where a whole one is in view.
mkdir /run/proc
mount -t proc proc /run/proc
mount --make-rshared /
ln -s null /dev/kmsg
# These are the container's own groups, not the machine's.
findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET | xargs -n 1 mount -o remount,rw,bind
address=10.77.0.1
ip link add node type bridge
ip address add "$address/24" dev node
ip link set node up
ip route add default dev node

mkdir -p /tmp/cluster /etc/cni/net.d
cd /tmp/cluster || exit
for phase in "certs all" "kubeconfig all"; do
    # shellcheck disable=SC2086
    kubeadm init phase $phase --apiserver-advertise-address "$address" --kubernetes-version 1.34.3 >>kubeadm.log 2>&1
done
pki=/etc/kubernetes/pki
export KUBECONFIG=/etc/kubernetes/super-admin.conf

cat >/etc/cni/net.d/pods.conflist <<EOF
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.78.0.0/24"}}]}
EOF
cat >containerd.toml <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/proofrun-runner:check"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
EOF
cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $pki/ca.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
# It goes on where a setting cannot be changed.
featureGates: {KubeletInUserNamespace: true}
EOF

serve() { "$@" >"$1.log" 2>&1 & }
serve containerd --config containerd.toml
serve etcd --data-dir /var/lib/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380
serve kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$address" --service-cluster-ip-range 10.96.0.0/12 \
    --client-ca-file $pki/ca.crt --tls-cert-file $pki/apiserver.crt --tls-private-key-file $pki/apiserver.key --allow-privileged \
    --kubelet-client-certificate $pki/apiserver-kubelet-client.crt --kubelet-client-key $pki/apiserver-kubelet-client.key \
    --kubelet-preferred-address-types InternalIP --service-account-issuer https://cluster.invalid \
    --service-account-key-file $pki/sa.pub --service-account-signing-key-file $pki/sa.key
eventually kubectl get --raw /readyz
ctr --namespace k8s.io images import /check/runner.tar
serve kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --service-account-private-key-file $pki/sa.key --root-ca-file $pki/ca.crt
serve kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
serve kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$address"
eventually kubectl wait node/node --for condition=Ready --timeout 1s
eventually kubectl get serviceaccount default
