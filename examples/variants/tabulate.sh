#!/usr/bin/env bash
# tabulate.sh QUALITY LABEL... CALLS.vcf...: a row for each call with at least that quality, and a column of depths for each file.
set -euo pipefail
quality=$1
shift
labels=("${@:1:$#/2}")
files=("${@:$#/2+1}")

printf 'chromosome\tposition\tref\talt'
printf '\t%s' "${labels[@]}"
printf '\n'
for column in "${!files[@]}"; do
    bcftools query --include "QUAL >= $quality" --format "%CHROM\t%POS\t%REF\t%ALT\t%DP\t$column\n" "${files[column]}"
done | awk -F '\t' -v columns=${#files[@]} '
    { variant = $1 FS $2 FS $3 FS $4; variants[variant]; depth[variant, $6] = $5 }
    END {
        for (variant in variants) {
            row = variant
            for (i = 0; i < columns; i++) row = row FS ((variant, i) in depth ? depth[variant, i] : ".")
            print row
        }
    }' | LC_ALL=C sort -k1,1 -k2,2n -k4,4
