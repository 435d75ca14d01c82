# shellcheck shell=bash
# A job that has had to compile.
tpucache job nightly &>/dev/null ||
  TPUCACHE_JOB=nightly TPUCACHE_MODE=refresh tpucache run -- python train.py
