# shellcheck shell=bash
# Image archives are kept in $STATE/images and imported into each node that lacks them.

image_names() { tar -xOf "$1" manifest.json | "$TOOLS/bin/jq" -er '.[].RepoTags[]'; }

# Keep a copy, in place of any earlier archive with the same names.
store_image() {
  local names
  names=$(image_names "$1")
  cp "$1" "$STATE/images/new"
  mv "$STATE/images/new" "$STATE/images/$(sha256sum <<<"$names" | cut -c1-16).tar"
}

# import_image NODE ARCHIVE
import_image() { on_node "$1" ctr images import - <"$2" >/dev/null; }

# Import, oldest first, the archives stored since the node last did so.
sync_images() {
  local marker=$STATE/disks/$1/.images-synced archive
  while read -r _ archive; do
    [[ $marker -nt $archive ]] || import_image "$1" "$archive" || die "$1 could not import $archive"
  done < <(find "$STATE/images" -name '*.tar' -printf '%T@ %p\n' | sort -n)
  touch "$marker"
}

load_image() {
  local disk
  [[ -f $1 ]] || die "no such file: $1"
  image_names "$1" >/dev/null || die "$1 is not a docker-archive of an image named NAME:TAG"
  # Stored last, so that a damaged archive cannot stop nodes from starting.
  for disk in "$STATE"/disks/*; do
    ! running "${disk##*/}" || import_image "${disk##*/}" "$1" || die "${disk##*/} could not import $1"
  done
  store_image "$1"
}

# The image that holds a pod's namespaces open: busybox, asleep.
store_pause_image() {
  local work=$STATE/pause digest
  install -D "$TOOLS/bin/busybox" "$work/root/sleep"
  tar -C "$work/root" -cf "$work/layer.tar" sleep
  digest=$(sha256sum <"$work/layer.tar" | cut -c1-64)
  cat >"$work/config.json" <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": {"Cmd": ["/sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$PAUSE_IMAGE\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
  tar -C "$work" -cf "$work/image.tar" manifest.json config.json layer.tar
  store_image "$work/image.tar"
}
