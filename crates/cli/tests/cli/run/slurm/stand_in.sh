#!/bin/sh
# Plays sbatch, squeue, scancel or sinfo, by the name that it is called by, for jobs that are not arrays.
#
# The file `site` beside it may define two functions, which see the job's number as $job and its options as
# $minutes and $mebibytes. `admit` fails to refuse the job, and `life` is all that happens to it afterwards.
here=$(dirname "$0")

case $(basename "$0") in
squeue) find "$here" -name '*.listed' -exec cat {} + && exit ;;
scancel | sinfo) exit ;;
esac

admit() { true; }
life() { list RUNNING; work; list COMPLETED; }
list() { echo "$job|N/A|$1|${2:-None}|$name" >"$here/$job.new" && mv "$here/$job.new" "$here/$job.listed"; }
work() { SLURM_JOB_ID=$job SLURM_MEM_PER_NODE=$mebibytes sh -c "$script" >>"$output" 2>&1; }
refuse() { printf 'sbatch: error: %s\n' "$1" "Batch job submission failed: $2" >&2 && exit 1; }
. "$here/site"

echo "$*" >>"$here/calls"
job=$(wc -l <"$here/calls")
mebibytes=100
for option; do
    value=${option#*=}
    case $option in
    --job-name=*) name=$value ;;
    --mem=*) mebibytes=${value%M} ;;
    --output=*) output=$value ;;
    --time=*) minutes=$value ;;
    --wrap=*) script=$value ;;
    esac
done
admit
list PENDING
(exec </dev/null >/dev/null 2>&1 && life) &
echo "$job"
