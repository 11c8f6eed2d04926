#!/usr/bin/env bash
# Makes up a genome, plants variants in it for each condition of samples.csv, and simulates the
# reads of each row of lanes.csv. Files that exist are left alone, so run it again after adding a row.
set -euo pipefail
cd "$(dirname "$0")"
bases=20000
variants=10
pairs=2000

seed_of() {
    echo $(($(printf %s "$1" | cksum | cut -d' ' -f1) % 1000000))
}

make_genome() {
    awk -v bases=$bases 'BEGIN {
        srand(1)
        print ">chr1"
        while (bases--) printf "%s", substr("ACGT", 1 + int(rand() * 4), 1)
        print ""
    }' >data/genome.fa
}

# Changes one base in each stretch of the genome, away from its ends, where few reads fall.
plant_variants() {
    awk -v seed="$(seed_of "$1")" -v variants=$variants -v list="data/planted/$1.tsv" '
        /^>/ { print; next }
        {
            srand(seed)
            stretch = int(length($0) / (variants + 2))
            for (i = 1; i <= variants; i++) {
                at = i * stretch + int(rand() * stretch)
                ref = substr($0, at, 1)
                alt = substr("CGTA", index("ACGT", ref), 1)
                $0 = substr($0, 1, at - 1) alt substr($0, at + 1)
                print "chr1\t" at "\t" ref "\t" alt > list
            }
            print
        }' data/genome.fa >"data/planted/$1.fa"
}

mkdir -p data/planted
[[ -e data/genome.fa ]] || make_genome
declare -A conditions
while IFS=, read -r sample condition || [[ $sample ]]; do
    [[ $sample ]] && conditions[$sample]=$condition
done < <(tail -n +2 samples.csv | tr -d '\r')
tail -n +2 lanes.csv | tr -d '\r' | while IFS=, read -r sample lane read1 read2 || [[ $sample ]]; do
    [[ $sample && ! -e data/$read1 ]] || continue
    condition=${conditions[$sample]}
    [[ -e data/planted/$condition.fa ]] || plant_variants "$condition"
    mates=${read2:+data/$read2}
    # Reads of 100 bases, with errors of reading but no mutations of wgsim's own.
    said=$(wgsim -S "$(seed_of "$sample-$lane")" -N $pairs -1 100 -2 100 -e 0.005 -r 0 \
        "data/planted/$condition.fa" "data/$read1" "${mates:-/dev/null}" 2>&1) || { echo "$said" >&2; exit 1; }
done
