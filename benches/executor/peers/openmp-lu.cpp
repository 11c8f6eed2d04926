// The tiled LU of the executor's example, as OpenMP tasks. It is a shared library, so that its tasks
// call the very kernels that ours do.

#include <cstddef>

struct Kernels {
    void (*factor)(double* a);
    void (*solve_lower)(double* lu, double* a);
    void (*solve_upper)(double* lu, double* a);
    void (*update)(double* a, double* b, double* c);
};

// A tile is named by its first element.
extern "C" void tiled_lu(double* matrix, size_t order, size_t side, int threads, const Kernels* kernels) {
    const size_t tiles = order / side;
    const auto tile = [=](size_t row, size_t column) { return matrix + (row * order + column) * side; };
#pragma omp parallel num_threads(threads)
#pragma omp single
    for (size_t k = 0; k < tiles; ++k) {
        double* diagonal = tile(k, k);
#pragma omp task depend(inout : diagonal[0])
        kernels->factor(diagonal);
        for (size_t i = k + 1; i < tiles; ++i) {
            double* right = tile(k, i);
            double* below = tile(i, k);
#pragma omp task depend(in : diagonal[0]) depend(inout : right[0])
            kernels->solve_lower(diagonal, right);
#pragma omp task depend(in : diagonal[0]) depend(inout : below[0])
            kernels->solve_upper(diagonal, below);
        }
        for (size_t i = k + 1; i < tiles; ++i) {
            for (size_t j = k + 1; j < tiles; ++j) {
                double* a = tile(i, k);
                double* b = tile(k, j);
                double* c = tile(i, j);
#pragma omp task depend(in : a[0], b[0]) depend(inout : c[0])
                kernels->update(a, b, c);
            }
        }
    }
}
