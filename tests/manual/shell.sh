# shellcheck shell=bash
# The shell in which a block of the manual is typed. Any command that fails ends it.
set -euo pipefail

# Notes a command for aside.py to check, in place of running it.
aside() {
  printf '%s\n' "${*@Q}" >>~/aside
  cat >/dev/null
}

for program in buildah cargo docker gcloud helm kind kubectl make pip srun sudo .venv/bin/python tests/workload/without_network.sh; do
  eval "$program() { aside $program \"\$@\"; }"
done

scontrol() { printf 'host-%s\n' 1 2 3; }

target/release/tpucache() { tpucache "$@"; }

tpucache() {
  case " $* " in
    *" gs://"* | *" s3://"*) aside tpucache "$@" ;;
    " serve "*) serve_in_another_terminal "$@" ;;
    *) command tpucache "$@" ;;
  esac
}

# Returns once the node is ready. If it never is, that ends the block even from the background.
serve_in_another_terminal() {
  local log
  log=$(mktemp)
  setsid --fork bash -c 'tpucache "$@"; echo "the node has exited"' - "$@" &>"$log"
  until grep -qE ' ready |"ready"' "$log"; do
    if grep -q 'the node has exited' "$log"; then
      cat "$log"
      kill $$
      return 1
    fi
    sleep 0.05
  done
}

# People type more slowly than a node starts.
trap 'wait "%?tpucache serve" 2>/dev/null || true' DEBUG

leave() { export -p >~/variables; }
# shellcheck disable=SC1090
[[ ! -e ~/variables ]] || source ~/variables
set -a
