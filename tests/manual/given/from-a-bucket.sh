# shellcheck shell=bash
# A directory that plain JAX has filled.
JAX_COMPILATION_CACHE_DIR=$HOME/bucket
[[ -d $JAX_COMPILATION_CACHE_DIR ]] || python train.py
