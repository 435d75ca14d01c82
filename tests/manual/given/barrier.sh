# shellcheck shell=bash
# The other members of the group.
RANK=0
for rank in {1..15}; do tpucache barrier start --rank "$rank" --size 16 & done
