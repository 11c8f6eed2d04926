#!/bin/sh
# Runs hetsched's GPU tests, examples and benchmarks on this machine's driver, and goes on after a failure.
#
#   run [FILTER]   everything; FILTER picks among the benchmarks
#   run --quick    one of everything, most important first, in under three minutes
#   run --check    the same without the measurements and the longest tests
#
# Benchmark rows go to standard output as lines of JSON, and everything else to standard error.
set -u
cd "$(dirname "$0")" || exit 2

QUICK_SECONDS=170
export HETSCHED_TEST_GPU=real
# Peers that are not in the bundle are installed here, where the machine has the means.
export HETSCHED_PEERS="${HETSCHED_PEERS:-$PWD/peers}"

deadline=""
passed=0
failed=""
skipped=""

# step SECONDS COMMAND...: only the quick mode holds the command to that time.
step() {
    limit=$1
    shift
    if [ -z "$deadline" ]; then
        limit=0
    else
        left=$((deadline - $(date +%s)))
        if [ "$left" -le 0 ]; then
            skipped="$skipped
  $*"
            return
        fi
        if [ "$left" -lt "$limit" ]; then
            limit=$left
        fi
    fi
    echo "== $*" >&2
    if timeout --kill-after 2 "$limit" "$@"; then
        passed=$((passed + 1))
    else
        failed="$failed
  $* (status $?)"
    fi
}

# tests SECONDS SUITE [FILTER]: one at a time, so that each has the card to itself.
tests() {
    if ! "tests/$2" --list ${3:+"$3"} | grep -q ': test$'; then
        failed="$failed
  tests/$2 has no test ${3:-}"
        return
    fi
    step "$1" "tests/$2" --test-threads=1 ${3:+"$3"} >&2
}

# wgpu_tests SECONDS [ARGUMENT...]: each has a process and devices of its own, so several run at once.
wgpu_tests() {
    seconds=$1
    shift
    step "$seconds" tests/wgpu --ignored --skip software_with_no_memory --test-threads=8 "$@" >&2
}

quick_cuda() {
    step 15 ./saxpy >&2
    step 15 ./hetsched map --gpu 'test -n "$CUDA_VISIBLE_DEVICES" && echo {item} had a card' ::: a b >&2
    tests 25 executor random_graphs_on_cpus_and_gpus
    # Every benchmark's code at a tiny size: forks, copies, replay, cuBLAS, and processes that share a card.
    step 30 ./bench-gpu --check >&2
    tests 15 nvml any_nvml
    tests 30 driver
    tests 15 executor a_kernel_that_faults
    tests 15 executor eviction_keeps_results_right
    tests 15 executor source_is_compiled
    tests 15 executor a_resident_value_survives_eviction
    tests 15 stream-pool children_follow_the_parent
}

quick() {
    deadline=$(($(date +%s) + QUICK_SECONDS))
    if $has_cuda; then
        quick_cuda
    fi
    if $has_wgpu; then
        step 20 ./bench-wgpu --check >&2
        wgpu_tests 60 "$@"
    fi
}

quick_measurements() {
    if $has_wgpu; then
        step 20 ./bench-wgpu
    fi
    if $has_cuda; then
        for case in overhead/chain replay fork/8-threads copy/pinned jacobi; do
            step 20 ./bench-gpu "$case"
        done
    fi
    step 20 ./bench-executor nested/fib
}

everything() {
    if $has_cuda; then
        for suite in driver nvml executor stream-pool; do
            tests 0 "$suite"
        done
        for example in saxpy cholesky jacobi; do
            step 0 "./$example" >&2
        done
    fi
    if $has_wgpu; then
        wgpu_tests 0
    fi
    for suite in bench-gpu bench-wgpu bench-executor bench-collectives; do
        step 0 "./$suite" "$@"
    done
}

for packed in tests/*.gz; do
    if [ -e "$packed" ]; then
        gunzip --force "$packed" || exit 2
    fi
done
has_cuda=true
has_wgpu=true
./bench-gpu --probe >&2 || has_cuda=false
./bench-wgpu --probe >&2 || has_wgpu=false
$has_cuda || $has_wgpu || exit 2
$has_cuda || echo "skipped: all that needs CUDA" >&2
$has_wgpu || echo "skipped: all that needs wgpu" >&2
case "${1:-}" in
--quick)
    quick
    quick_measurements
    ;;
--check)
    $has_cuda || exit 2
    quick handles_are_bound
    ;;
*) everything "$@" ;;
esac

if [ -n "$skipped" ]; then
    echo "no time was left for:$skipped" >&2
fi
if [ -n "$failed" ]; then
    echo "failed:$failed" >&2
fi
echo "$passed steps passed" >&2
[ -z "$failed$skipped" ]
