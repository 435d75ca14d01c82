#!/bin/bash
# Process 1 of a node. Usage: init-node.sh NAME CONTROL_PID
set -euo pipefail
umask 022
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
name=$1 control_net=/proc/$2/ns/net index=${1#n} root=$STATE/disks/$1
address=$(node_ip "$name")

# Join the node's cgroup and make it the top of all that the node can see.
if [[ ${3:-} != confined ]]; then
  join_cgroup "$name"
  exec unshare --cgroup bash "$0" "$1" "$2" confined
fi
record_pid "$name"

echo "$name" >/proc/sys/kernel/hostname
ip link set lo up
ip link add eth0 address "$(printf 02:00:00:00:01:%02x "$index")" type veth peer name "$name" netns "$control_net"
nsenter --net="$control_net" ip link set "$name" master br0 up
ip address add "$address/24" dev eth0
ip link set eth0 up
add_routes eth0 "$name"
echo 1 >/proc/sys/net/ipv4/ip_forward

# The node's root is a folder of its own, with the machine's programs lent read-only.
mount --bind "$root" "$root"
cd "$root"
mkdir -p proc sys run dev root mnt opt/shared var/log/node etc/{kubernetes,cni/net.d,containerd} var/lib/kubelet/device-plugins
install -d -m 1777 tmp
ln -sfn /run var/run
for dir in usr bin sbin lib lib64; do
  if [[ -L /$dir ]]; then
    cp -PT "/$dir" "$dir"
  elif [[ -d /$dir ]]; then
    mkdir -p "$dir"
    bind_ro "/$dir" "$dir"
  fi
done
mkdir -p ".$TOOLS"
bind_ro "$TOOLS" ".$TOOLS" # same path: runc has its library folder built in
bind_ro "$SHARED" opt/shared
mount --bind "$LOGS/$name" var/log/node
mount_kernel "$root" "kernel/random/boot_id=$(</proc/sys/kernel/random/uuid)"

mount -t tmpfs -o mode=755 cgroups sys/fs/cgroup
findmnt -rn -t cgroup -o TARGET,FS-OPTIONS | while read -r mount options; do
  mkdir ".$mount"
  mount -t cgroup -o "$options" cgroup ".$mount"
done

mount -t tmpfs -o mode=755 dev dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev
[[ ! -e /dev/fuse ]] || cp -a /dev/fuse dev
mkdir dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
mount -t tmpfs shm dev/shm
ln -s pts/ptmx dev/ptmx
ln -s null dev/kmsg

cp -a /etc/alternatives etc
cp -L /etc/{passwd,group,os-release} etc
ln -sfn /proc/self/mounts etc/mtab
[[ -f etc/machine-id ]] || tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
printf '%s\n' "127.0.0.1 localhost" "$address $name" >etc/hosts
echo "nameserver $CONTROL_IP" >etc/resolv.conf
cp "$PKI"/{ca.crt,kube-proxy.conf,"$name".{conf,crt,key}} etc/kubernetes
# With this folder empty, a starting kubelet zeroes google.com/tpu and rejects pods that use it.
touch var/lib/kubelet/device-plugins/keep-extended-resources

cat >etc/cni/net.d/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam",
    "subnet": "10.244.$index.0/24", "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
cat >etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "$TOOLS/conda/lib/cni"
END
cat >etc/kubernetes/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: ca.crt}}
tlsCertFile: $name.crt
tlsPrivateKeyFile: $name.key
clusterDNS: [$CONTROL_IP]
clusterDomain: cluster.local
cgroupDriver: cgroupfs
cgroupRoot: /
enforceNodeAllocatable: []
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
nodeLeaseDurationSeconds: 20
volumePluginDir: /var/lib/kubelet/volume-plugins
END

labels=topology.kubernetes.io/zone=us-central1-a taints=()
if is_tpu "$name"; then
  labels+=,cloud.google.com/gke-nodepool=slice-$((index / 2))
  labels+=,cloud.google.com/gke-tpu-accelerator=tpu-v5-lite-podslice,cloud.google.com/gke-tpu-topology=2x4
  taints=(--register-with-taints google.com/tpu=present:NoSchedule)
else
  labels+=,cloud.google.com/gke-nodepool=default-pool
fi

pivot_root . mnt
cd /
umount --lazy /mnt
mount --make-rshared /

mkdir /run/node
touch /run/node/booted
daemon /var/log/node/containerd.log containerd
until [[ -e /run/node/images-ready ]]; do sleep 0.2; done
daemon /var/log/node/kubelet.log kubelet --config /etc/kubernetes/kubelet.yaml --housekeeping-interval 1m \
  --kubeconfig "/etc/kubernetes/$name.conf" --node-ip "$address" --node-labels "$labels" "${taints[@]}"
start_kube_proxy /var/log/node/kube-proxy.log "$name" /etc/kubernetes/kube-proxy.conf
wait
