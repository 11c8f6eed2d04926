#!/bin/sh
# Runs hetsched's GPU tests, examples and benchmarks on this machine's driver.
# Benchmark rows go to standard output as lines of JSON, and everything else to standard error.
set -u
cd "$(dirname "$0")" || exit 2

if ! ./bench-gpu --probe >&2; then
    exit 2
fi

failed=""
for suite in tests/*; do
    # One at a time: each test has a process, and so a context, of its own.
    HETSCHED_TEST_GPU=real "$suite" --test-threads=1 >&2 || failed="$failed $suite"
done
./saxpy >&2 || failed="$failed saxpy"
./cholesky >&2 || failed="$failed cholesky"
./jacobi >&2 || failed="$failed jacobi"
# Peers that are not in the bundle are installed here, where the machine has the means.
export HETSCHED_PEERS="${HETSCHED_PEERS:-$PWD/peers}"
for suite in bench-gpu bench-executor bench-collectives; do
    "./$suite" "$@" || failed="$failed $suite"
done

if [ -n "$failed" ]; then
    echo "failed:$failed" >&2
    exit 1
fi
echo "every test passed" >&2
