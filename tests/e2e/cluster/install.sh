# shellcheck shell=bash
# Unpacks the tools into $TOOLS; installs nothing on the machine.

CONDA_PACKAGES=(kubernetes-{server,node,client}'=1.34' etcd runc cni-plugins coredns jq)
DEBIAN_PACKAGES=(containerd busybox-static iptables libxtables12 libnftnl11 libmnl0
  libnfnetlink0 libnetfilter-conntrack3)

install_tools() {
  local stamp tool apt
  stamp="$TOOLS $(sha256sum <"$HERE/install.sh")"
  [[ $(cat "$TOOLS/stamp" 2>/dev/null) != "$stamp" ]] || return 0
  ! running control || die "the tools are out of date: run 'cluster down' first"
  for tool in micromamba apt-get dpkg ip openssl unshare nsenter; do
    command -v "$tool" >/dev/null || die "$tool is missing"
  done
  say "fetching tools into $TOOLS"
  rm -rf "$TOOLS"
  mkdir -p "$TOOLS"/{bin,client,debian,download/lists/partial}

  CONDA_PKGS_DIRS=$TOOLS/download/conda \
    micromamba create -y -q -p "$TOOLS/conda" -c conda-forge "${CONDA_PACKAGES[@]}"
  apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::State::Lists=$TOOLS/download/lists"
    -o "Dir::Cache=$TOOLS/download")
  "${apt[@]}" update
  (cd "$TOOLS/download" && "${apt[@]}" download "${DEBIAN_PACKAGES[@]}")
  for tool in "$TOOLS"/download/*.deb; do dpkg -x "$tool" "$TOOLS/debian"; done
  rm -rf "$TOOLS/download"

  ln -sr "$TOOLS"/conda/bin/{etcd,coredns,runc,jq,kubelet,kube-{apiserver,controller-manager,scheduler,proxy}} \
    "$TOOLS"/debian/usr/bin/{containerd,containerd-shim-runc-v2,ctr} \
    "$(find "$TOOLS/debian" -type f -path '*/bin/busybox')" "$TOOLS/bin"
  ln -sr "$TOOLS"/conda/bin/kubectl "$TOOLS/client"
  cat >"$TOOLS/bin/iptables" <<'END'
#!/bin/sh
usr=${0%/*}/../debian/usr
for lib in "$usr"/lib/*-linux-gnu; do :; done
LD_LIBRARY_PATH=$lib XTABLES_LIBDIR=$lib/xtables exec "$usr/sbin/xtables-nft-multi" "${0##*/}" "$@"
END
  chmod +x "$TOOLS/bin/iptables"
  for tool in iptables-{save,restore} ip6tables{,-save,-restore}; do ln -s iptables "$TOOLS/bin/$tool"; done
  echo "$stamp" >"$TOOLS/stamp"
}
