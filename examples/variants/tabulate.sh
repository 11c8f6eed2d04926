#!/usr/bin/env bash
# tabulate.sh QUALITY CONDITION.vcf...: one table of the calls with at least that quality.
set -euo pipefail
quality=$1
shift

printf 'condition\tchromosome\tposition\tref\talt\tdepth\n'
for calls in "$@"; do
    bcftools query --include "QUAL >= $quality" --format '%CHROM\t%POS\t%REF\t%ALT\t%DP\n' "$calls" |
        CONDITION=$(basename "$calls" .vcf) awk '{ print ENVIRON["CONDITION"] "\t" $0 }'
done
