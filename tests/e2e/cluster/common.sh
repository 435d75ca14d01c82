# shellcheck shell=bash disable=SC2034
# Paths, addresses and functions used both outside and inside the cluster's namespaces.

CLUSTER_DIR=$(realpath -m "${CLUSTER_DIR:-${BASH_SOURCE[0]%/*}/../../../.tools/cluster}")
export CLUSTER_DIR
TOOLS=$CLUSTER_DIR/tools
LOGS=$CLUSTER_DIR/logs
SHARED=$CLUSTER_DIR/shared
STATE=$CLUSTER_DIR/state
PKI=$STATE/pki
CGROUP=tpucache-$(sha256sum <<<"$CLUSTER_DIR" | cut -c1-8)

MAX_NODES=16
CONTROL_IP=10.200.0.1 # API server and DNS; node nI is 10.200.0.(100+I), its pods 10.244.I.0/24
POD_CIDR=10.244.0.0/16
SERVICE_CIDR=10.96.0.0/16
API_SERVICE_IP=10.96.0.1
PAUSE_IMAGE=pause:local
SYSTEM_PATH=/usr/sbin:/usr/bin:/sbin:/bin

say() { echo "cluster: $*" >&2; }
die() { say "$@"; exit 1; }
valid_node() { [[ $1 =~ ^n[1-9][0-9]?$ ]] && ((${1#n} <= MAX_NODES)); }
node_ip() { echo "10.200.0.$((100 + ${1#n}))"; }
is_tpu() { [[ $1 != n1 ]]; }

# retry SECONDS COMMAND...: repeat until it succeeds; on giving up, show its last output.
retry() {
  local deadline=$((SECONDS + $1)) output
  until output=$("${@:2}" 2>&1); do
    ((SECONDS < deadline)) || { echo "$output" >&2; return 1; }
    sleep 0.5
  done
}

# await SECONDS WHAT COMMAND...
await() { retry "$1" "${@:3}" || die "timed out waiting for $2"; }

# The mount point of each cgroup v1 hierarchy.
hierarchies() { findmnt -rn -t cgroup -o TARGET; }

# The rest runs in process 1 of a host (the control plane or a node).

# Record our outside pid and start time. /proc must still be the machine's.
record_pid() {
  local stat
  read -ra stat </proc/self/stat
  echo "${stat[0]} ${stat[21]}" >"$STATE/pids/$1.new"
  mv "$STATE/pids/$1.new" "$STATE/pids/$1"
}

# join_cgroup HOST: move this process into the host's cgroup, in every hierarchy.
join_cgroup() {
  local mount group file
  for mount in $(hierarchies); do
    for group in "$mount/$CGROUP" "$mount/$CGROUP/$1"; do
      mkdir -p "$group"
      for file in cpuset.cpus cpuset.mems; do
        [[ ! -f $group/$file ]] || cat "$group/../$file" >"$group/$file"
      done
    done
    echo 0 >"$group/cgroup.procs"
  done
}

bind_ro() { mount --bind "$1" "$2" && mount -o remount,bind,ro "$2"; }

# Mount /proc, /sys and /run under $1. Only the per-namespace net.* sysctls stay writable;
# those that kubelet insists on are private files holding the values it wants.
mount_kernel() {
  local root=$1 setting file
  mount -t proc proc "$root/proc"
  mount -t sysfs sysfs "$root/sys"
  mount -o remount,bind,ro "$root/sys"
  mount -t tmpfs -o mode=755 run "$root/run"
  bind_ro "$root/proc/sys" "$root/proc/sys"
  mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
  mount -o remount,bind,rw "$root/proc/sys/net"
  mkdir "$root/run/sysctl"
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 "${@:2}"; do
    file=${setting%=*}
    echo "${setting#*=}" >"$root/run/sysctl/${file##*/}"
    mount --bind "$root/run/sysctl/${file##*/}" "$root/proc/sys/$file"
  done
}

# add_routes DEVICE [SELF]: every possible node's pods, and Services. No default route.
add_routes() {
  local i
  for ((i = 1; i <= MAX_NODES; i++)); do
    [[ n$i == "${2:-}" ]] || echo "route add 10.244.$i.0/24 via $(node_ip "n$i")"
  done | ip -batch -
  ip route add "$SERVICE_CIDR" dev "$1"
}

# daemon LOG COMMAND...: keep it running in the background.
daemon() {
  while :; do
    "${@:2}" || echo "exited with $?"
    sleep 1
  done >>"$1" 2>&1 &
}

# start_kube_proxy LOG NODE KUBECONFIG
start_kube_proxy() {
  daemon "$1" kube-proxy --hostname-override "$2" --kubeconfig "$3" --proxy-mode iptables \
    --cluster-cidr "$POD_CIDR" --oom-score-adj 0 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}
