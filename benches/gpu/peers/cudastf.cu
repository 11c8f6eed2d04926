// The Jacobi and Cholesky cases on CUDASTF's stream back end.
//
//   cudastf jacobi CELLS BATCHES RUNS
//   cudastf cholesky TILES SIDE RUNS
//
// It prints the seconds of each run, and fails if a result is wrong.
#include <cublas_v2.h>
#include <cusolverDn.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cuda/experimental/stf.cuh>
#include <map>
#include <string>
#include <vector>

using namespace cuda::experimental::stf;

template <class Work> void print_seconds(Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    std::printf("%.9f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

__global__ void sweep(const float* old, float* next, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) next[i] = i == 0 || i + 1 == n ? old[i] : (old[i - 1] + old[i + 1]) * 0.5f;
}

__global__ void change(const float* a, const float* b, float* total, unsigned n) {
    float sum = 0;
    for (unsigned i = 0; i < n; i += (n + 63) / 64) sum += (a[i] - b[i]) * (a[i] - b[i]);
    *total = sum;
}

bool jacobi(unsigned cells, int batches, int runs) {
    std::vector<float> start(cells);
    for (unsigned cell = 0; cell < cells; ++cell) start[cell] = cell % 7;
    stream_ctx ctx;
    auto rod = ctx.logical_data(make_slice(start.data(), size_t{cells}));
    auto next = ctx.logical_data(rod.shape());
    auto total = ctx.logical_data(shape_of<scalar_view<float>>());
    const auto launch_sweep = [=](cudaStream_t stream, auto from, auto to) {
        sweep<<<(cells + 255) / 256, 256, 0, stream>>>(from.data_handle(), to.data_handle(), cells);
    };
    float residual = NAN;
    for (int run = 0; run < runs; ++run) {
        print_seconds([&] {
            for (int batch = 0; batch < batches; ++batch) {
                for (int pair = 0; pair < 4; ++pair) {
                    ctx.task(rod.read(), next.write())->*launch_sweep;
                    ctx.task(next.read(), rod.write())->*launch_sweep;
                }
                ctx.task(rod.read(), next.read(), total.write())->*[=](cudaStream_t stream, auto a, auto b, auto sum) {
                    change<<<1, 1, 0, stream>>>(a.data_handle(), b.data_handle(), sum.addr, cells);
                };
                residual = ctx.wait(total);
            }
        });
    }
    ctx.finalize();
    return residual < 1e-3;
}

// What each stream has for itself.
struct Libraries {
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    double* workspace;
    int workspace_size;
    int* status;
};

const Libraries& libraries(cudaStream_t stream, int side) {
    static std::map<cudaStream_t, Libraries> all;
    auto [entry, is_new] = all.try_emplace(stream);
    Libraries& own = entry->second;
    if (is_new) {
        cublasCreate(&own.blas);
        cublasSetStream(own.blas, stream);
        cusolverDnCreate(&own.solver);
        cusolverDnSetStream(own.solver, stream);
        cusolverDnDpotrf_bufferSize(own.solver, CUBLAS_FILL_MODE_LOWER, side, nullptr, side, &own.workspace_size);
        cudaMalloc(&own.workspace, sizeof(double) * own.workspace_size);
        cudaMalloc(&own.status, sizeof(int));
    }
    return own;
}

void factor(async_resources_handle& resources, double* matrix, int tiles, int n) {
    constexpr auto lower = CUBLAS_FILL_MODE_LOWER;
    static const double one = 1, minus_one = -1;
    stream_ctx ctx(resources);
    std::vector<std::vector<logical_data<slice<double>>>> a(tiles);
    for (int i = 0; i < tiles; ++i) {
        for (int j = 0; j <= i; ++j, matrix += n * n) a[i].push_back(ctx.logical_data(make_slice(matrix, size_t(n) * n)));
    }
    for (int k = 0; k < tiles; ++k) {
        ctx.task(a[k][k].rw())->*[=](cudaStream_t stream, auto tile) {
            const Libraries& own = libraries(stream, n);
            cusolverDnDpotrf(own.solver, lower, n, tile.data_handle(), n, own.workspace, own.workspace_size, own.status);
        };
        for (int i = k + 1; i < tiles; ++i) {
            ctx.task(a[k][k].read(), a[i][k].rw())->*[=](cudaStream_t stream, auto l, auto b) {
                cublasDtrsm(libraries(stream, n).blas, CUBLAS_SIDE_RIGHT, lower, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT, n, n, &one,
                            l.data_handle(), n, b.data_handle(), n);
            };
            ctx.task(a[i][k].read(), a[i][i].rw())->*[=](cudaStream_t stream, auto b, auto c) {
                cublasDsyrk(libraries(stream, n).blas, lower, CUBLAS_OP_N, n, n, &minus_one, b.data_handle(), n, &one,
                            c.data_handle(), n);
            };
            for (int j = k + 1; j < i; ++j) {
                ctx.task(a[i][k].read(), a[j][k].read(), a[i][j].rw())->*[=](cudaStream_t stream, auto x, auto y, auto c) {
                    cublasDgemm(libraries(stream, n).blas, CUBLAS_OP_N, CUBLAS_OP_T, n, n, n, &minus_one, x.data_handle(), n,
                                y.data_handle(), n, &one, c.data_handle(), n);
                };
            }
        }
    }
    ctx.finalize();
}

// The matrix whose element (i, j) is min(i, j) + 1 has a factor of all ones.
bool cholesky(int tiles, int side, int runs) {
    const size_t count = size_t(tiles) * (tiles + 1) / 2 * side * side;
    double* matrix = nullptr;
    if (cudaMallocHost(&matrix, sizeof(double) * count) != cudaSuccess) return false;
    const auto each = [&](auto visit) {
        double* element = matrix;
        for (int i = 0; i < tiles; ++i) {
            for (int j = 0; j <= i; ++j) {
                for (int at = 0; at < side * side; ++at) visit(i * side + at % side, j * side + at / side, *element++);
            }
        }
    };
    async_resources_handle resources;
    bool is_right = true;
    for (int run = 0; run < runs; ++run) {
        each([](int row, int column, double& value) { value = std::min(row, column) + 1; });
        print_seconds([&] { factor(resources, matrix, tiles, side); });
        each([&](int row, int column, double value) { is_right &= row < column || std::abs(value - 1) < 1e-6; });
    }
    return is_right;
}

int main(int count, char** arguments) {
    if (count != 5) return 2;
    const int first = std::stoi(arguments[2]), second = std::stoi(arguments[3]), runs = std::stoi(arguments[4]);
    return !(std::string(arguments[1]) == "jacobi" ? jacobi(first, second, runs) : cholesky(first, second, runs));
}
