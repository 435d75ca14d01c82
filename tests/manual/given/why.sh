# shellcheck shell=bash
# A job that has had to compile.
TPUCACHE_JOB=nightly TPUCACHE_MODE=refresh tpucache run -- python train.py
