#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_pipeline.h>

#include "dynamic.hpp"

uint64_t pipeline(size_t workers, const Pipeline& work) {
    using tbb::filter_mode;
    uint64_t next = 0, sum = 0;
    const auto read = tbb::make_filter<void, uint64_t>(filter_mode::serial_in_order, [&](tbb::flow_control& input) {
        if (next < work.items) return work.read(next++);
        input.stop();
        return uint64_t{0};
    });
    const auto transform =
        tbb::make_filter<uint64_t, uint64_t>(filter_mode::parallel, [&](uint64_t value) { return work.transform(value); });
    const auto write =
        tbb::make_filter<uint64_t, void>(filter_mode::serial_in_order, [&](uint64_t value) { sum = work.write(sum, value); });
    tbb::parallel_pipeline(8 * workers, read & transform & transform & write);
    return sum;
}

int main() {
    size_t workers = 0;
    uint32_t pace = 0;
    std::cin >> workers >> pace;
    // The limit counts the calling thread, which works while it waits.
    tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers);
    for (std::string name; std::cin >> name;) answer([&] { return pipeline(workers, Pipeline(name, pace)); });
}
