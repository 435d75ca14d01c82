# shellcheck shell=bash
# A job that has run.
tpucache job nightly &>/dev/null || TPUCACHE_JOB=nightly tpucache run -- python train.py
