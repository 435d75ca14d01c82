#!/bin/bash
# Process 1 of the control plane, whose network namespace also holds the nodes' bridge.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
record_pid control

# By default the whole cluster would weigh as much as one busy process beside it. The control plane gets
# a large part of that weight, because leases, DNS and the Services' endpoints all wait for it.
join_cgroup control
echo 16384 >"/sys/fs/cgroup/cpu/$CGROUP/cpu.shares"
echo 2048 >"/sys/fs/cgroup/cpu/$CGROUP/control/cpu.shares"

echo control >/proc/sys/kernel/hostname
mount --bind "$STATE/resolv.conf" /etc/resolv.conf
mount_kernel ""

ip link set lo up
ip link add br0 address 02:00:00:00:00:01 type bridge
ip address add "$CONTROL_IP/24" dev br0
ip link set br0 up
add_routes br0
# Traffic between nodes is only switched here; it must not meet this host's kube-proxy.
[[ ! -d /proc/sys/net/bridge ]] || echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables

mkdir -p "$LOGS/control"
cd "$PKI"
daemon "$LOGS/control/etcd.log" etcd --data-dir "$STATE/etcd" --unsafe-no-fsync \
  --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
daemon "$LOGS/control/kube-apiserver.log" kube-apiserver --etcd-servers http://127.0.0.1:2379 \
  --advertise-address "$CONTROL_IP" --bind-address "$CONTROL_IP" --service-cluster-ip-range "$SERVICE_CIDR" \
  --tls-cert-file apiserver.crt --tls-private-key-file apiserver.key --client-ca-file ca.crt \
  --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged \
  --service-account-issuer https://kubernetes.default.svc.cluster.local \
  --service-account-key-file tokens.key --service-account-signing-key-file tokens.key \
  --kubelet-client-certificate admin.crt --kubelet-client-key admin.key \
  --kubelet-certificate-authority ca.crt --kubelet-preferred-address-types InternalIP
await 120 "the API server" "$TOOLS/client/kubectl" --kubeconfig admin.conf --cache-dir /run/kubectl get --raw /readyz

daemon "$LOGS/control/kube-controller-manager.log" kube-controller-manager \
  --kubeconfig kube-controller-manager.conf --leader-elect=false --secure-port 0 \
  --use-service-account-credentials --service-account-private-key-file tokens.key --root-ca-file ca.crt \
  --node-monitor-grace-period 20s --node-monitor-period 2s --pvclaimbinder-sync-period 1s \
  --kube-api-qps 100 --kube-api-burst 200 --flex-volume-plugin-dir /run/flexvolume
daemon "$LOGS/control/kube-scheduler.log" kube-scheduler \
  --kubeconfig kube-scheduler.conf --leader-elect=false --secure-port 0

# Names outside the cluster do not exist; nothing is forwarded.
cat >/run/Corefile <<'END'
cluster.local in-addr.arpa {
  errors
  kubernetes {
    kubeconfig admin.conf local
    pods insecure
  }
}
. {
  template ANY ANY {
    rcode NXDOMAIN
  }
}
END
daemon "$LOGS/control/coredns.log" coredns -conf /run/Corefile

# Makes Service addresses work here, whichever nodes are on. It needs a Node's name to start.
until "$TOOLS/client/kubectl" --kubeconfig admin.conf --cache-dir /run/kubectl get node n1 &>/dev/null; do sleep 1; done
start_kube_proxy "$LOGS/control/kube-proxy.log" n1 kube-proxy.conf
wait
