#!/usr/bin/env bash
# trim.sh LENGTH READS.fq...: writes each file to trimmed/, with its reads cut to that length.
set -euo pipefail
length=$1
shift

for reads in "$@"; do
    awk -v kept="$length" 'NR % 2 == 0 { $0 = substr($0, 1, kept) } { print }' "$reads" >"trimmed/${reads#data/}"
done
