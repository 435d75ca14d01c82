# shellcheck shell=bash
# A job whose learning rate has changed between two runs.
if ! tpucache job nightly &>/dev/null; then
  for rate in 0.01 0.02; do TPUCACHE_JOB=nightly tpucache run -- python train.py "$rate"; done
fi
