# shellcheck shell=bash
# Starting, entering and stopping hosts. A host ("control" or a node) is a set of namespaces
# whose process 1 is recorded in $STATE/pids; ending that process ends all the others.

# Print the pid of a host's process 1, unless it has ended or the pid was reused.
pid_of() {
  local pid started stat
  { read -r pid started <"$STATE/pids/$1" && read -ra stat <"/proc/$pid/stat"; } 2>/dev/null || return 1
  [[ ${stat[21]} == "$started" && ${stat[2]} != Z ]] && echo "$pid"
}
running() { pid_of "$1" >/dev/null; }
stopped() { ! running "$1"; }

# boot HOST SCRIPT ARGUMENT...: GOGC trades memory for CPU, of which the hosts have little.
boot() {
  (cd / && exec env -i PATH="$TOOLS/bin:$SYSTEM_PATH" CLUSTER_DIR="$CLUSTER_DIR" GOGC=300 \
    setsid -f unshare --net --mount --pid --uts --ipc --fork --kill-child bash "$HERE/$2" "${@:3}") \
    </dev/null >>"$LOGS/$1.log" 2>&1 9>&-
  await 20 "$1 to boot" running "$1"
}

halt() {
  local pid
  pid=$(pid_of "$1") || return 0
  kill -KILL "$pid"
  # A frozen container would never exit.
  find "/sys/fs/cgroup/freezer/$CGROUP/$1" -name freezer.state \
    -exec sh -c 'for f; do echo THAWED >"$f"; done' sh {} + 2>/dev/null || :
  await 60 "$1 to stop" stopped "$1"
}

remove_cgroups() {
  local mount
  for mount in $(hierarchies); do
    [[ ! -d $mount/$1 ]] || await 30 "cgroup $1 to empty" find "$mount/$1" -depth -type d -delete
  done
}

# Become COMMAND, with the caller's files and processes but the cluster's network and DNS.
exec_in_cluster() {
  export KUBECONFIG=$PKI/admin.conf KUBECACHEDIR=$STATE/cache/kubectl PATH=$TOOLS/client:$PATH
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  # shellcheck disable=SC2016
  exec nsenter --target "$(pid_of control)" --net unshare --mount --propagation slave \
    bash -c 'mount --bind "$1" /etc/resolv.conf && exec "${@:2}"' cluster "$STATE/resolv.conf" "$@"
}
in_cluster() (exec_in_cluster "$@")
kc() { in_cluster kubectl --request-timeout 10s "$@"; }

on_node() {
  local pid
  pid=$(pid_of "$1") || die "$1 is powered off"
  nsenter --target "$pid" --net --mount --pid --uts --ipc --cgroup \
    env -i PATH="$TOOLS/bin:$SYSTEM_PATH" HOME=/root TERM="${TERM:-dumb}" CONTAINERD_NAMESPACE=k8s.io "${@:2}"
}

# credentials NAME SUBJECT [ALT_NAMES]: a key, a certificate and a self-contained kubeconfig.
credentials() {
  local base=$PKI/$1
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj "$2" \
    -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -keyout "$base.key" -out "$base.crt" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    -addext "subjectAltName=${3:-DNS:$1}" 2>>"$LOGS/openssl.log"
  install -m 600 /dev/stdin "$base.conf" <<END
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: $1}}]
clusters:
- name: local
  cluster:
    server: https://$CONTROL_IP:6443
    certificate-authority-data: $(base64 -w0 "$PKI/ca.crt")
users:
- name: $1
  user:
    client-certificate-data: $(base64 -w0 "$base.crt")
    client-key-data: $(base64 -w0 "$base.key")
END
}

control_start() {
  local name
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=cluster-ca \
    -addext keyUsage=keyCertSign,digitalSignature -keyout "$PKI/ca.key" -out "$PKI/ca.crt" 2>>"$LOGS/openssl.log"
  openssl ecparam -name prime256v1 -genkey -noout -out "$PKI/tokens.key"
  credentials admin /O=system:masters/CN=admin
  credentials apiserver /CN=kube-apiserver "IP:$CONTROL_IP,IP:$API_SERVICE_IP$(
    printf ,DNS:%s kubernetes{,.default{,.svc{,.cluster.local}}})"
  for name in kube-{controller-manager,scheduler,proxy}; do credentials "$name" "/CN=system:$name"; done
  printf '%s\n' "nameserver $CONTROL_IP" "search default.svc.cluster.local svc.cluster.local cluster.local" \
    "options ndots:5" >"$STATE/resolv.conf"
  boot control init-control.sh
  await 120 "the API server" kc get --raw /readyz
}

# Ready in this boot, not as left over from the last one, and open for scheduling.
node_ready() {
  local boot_id
  boot_id=$(on_node "$1" cat /proc/sys/kernel/random/boot_id)
  # shellcheck disable=SC2016
  kc get node "$1" -o json | "$TOOLS/bin/jq" -e --arg boot "$boot_id" '.status.nodeInfo.bootID == $boot
    and any(.status.conditions[]; .type == "Ready" and .status == "True")
    and all(.spec.taints[]?; .key | test("^node.kubernetes.io/(not-ready|unreachable)") | not)'
}

nodes_start() {
  local name
  for name; do
    stopped "$name" || continue
    nodes_kill "$name" # clears up after a node that died by itself
    mkdir -p "$STATE/disks/$name" "$LOGS/$name"
    credentials "$name" "/O=system:nodes/CN=system:node:$name" "DNS:$name,IP:$(node_ip "$name")"
    boot "$name" init-node.sh "$name" "$(pid_of control)"
  done
  for name; do
    await 60 "$name to boot" test -e "/proc/$(pid_of "$name")/root/run/node/booted"
    await 60 "containerd on $name" on_node "$name" ctr version
    sync_images "$name"
    on_node "$name" touch /run/node/images-ready
  done
  for name; do
    await 120 "$name to be Ready" node_ready "$name"
    is_tpu "$name" || continue
    kc patch node "$name" --subresource status --type merge \
      -p '{"status": {"capacity": {"google.com/tpu": "4"}, "allocatable": {"google.com/tpu": "4"}}}' >/dev/null
  done
}

nodes_kill() {
  local name
  # Pull the cables first, so that peers see silence and not closed connections.
  for name; do ! running control || in_cluster ip link delete "$name" 2>/dev/null || :; done
  for name; do
    halt "$name"
    remove_cgroups "$CGROUP/$name"
  done
}
