#include <algorithm>
#include <atomic>
#include <taskflow/taskflow.hpp>
#include <taskflow/algorithm/for_each.hpp>
#include <taskflow/algorithm/pipeline.hpp>
#include <thread>
#include <vector>

#include "dynamic.hpp"

uint64_t fibonacci(tf::Executor& executor, uint64_t n) {
    if (n < 2) return n;
    uint64_t second = 0;
    tf::TaskGroup group = executor.task_group();
    group.silent_async([&] { second = fibonacci(executor, n - 2); });
    const uint64_t first = fibonacci(executor, n - 1);
    group.corun();
    return first + second;
}

void sort(tf::Executor& executor, uint64_t* begin, uint64_t* end) {
    if (end - begin <= 1024) return std::sort(begin, end);
    uint64_t* middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end);
    tf::TaskGroup group = executor.task_group();
    group.silent_async([&] { sort(executor, middle + 1, end); });
    sort(executor, begin, middle);
    group.corun();
}

uint64_t for_each(tf::Executor& executor, std::vector<uint64_t>& values) {
    tf::Taskflow flow;
    flow.for_each_index(0, 64, 1, [&](int row) {
        tf::Taskflow inner;
        const auto begin = values.begin() + row * (values.size() / 64);
        inner.for_each(begin, begin + values.size() / 64, [](uint64_t& value) { value = churn(value, 8); });
        executor.corun(inner);
    });
    executor.run(flow).wait();
    return values[values.size() / 3];
}

uint64_t concurrent(tf::Executor& executor, uint32_t steps) {
    std::atomic<uint64_t> total{0};
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 8; ++thread) {
        threads.emplace_back([&] {
            uint64_t sum = 0;
            for (uint64_t round = 0; round < 300; ++round) {
                uint64_t root = 0, leaves[8];
                tf::Taskflow flow;
                tf::Task first = flow.emplace([&] { root = churn(round, steps); });
                tf::Task last = flow.emplace([&] {
                    for (const uint64_t leaf : leaves) sum += leaf;
                });
                for (uint64_t leaf = 0; leaf < 8; ++leaf) {
                    flow.emplace([&, leaf] { leaves[leaf] = churn(root ^ leaf, steps); }).succeed(first).precede(last);
                }
                executor.run(flow).wait();
            }
            total += sum;
        });
    }
    threads.clear();
    return total;
}

uint64_t pipeline(tf::Executor& executor, const Pipeline& work) {
    struct alignas(128) Line {
        uint64_t value;
    };
    std::vector<Line> lines(8 * executor.num_workers());
    uint64_t sum = 0;
    const auto read = [&](tf::Pipeflow& item) {
        if (item.token() == work.items) return item.stop();
        lines[item.line()].value = work.read(item.token());
    };
    const auto transform = [&](tf::Pipeflow& item) { lines[item.line()].value = work.transform(lines[item.line()].value); };
    const auto write = [&](tf::Pipeflow& item) { sum = work.write(sum, lines[item.line()].value); };
    tf::Pipeline stages(lines.size(), tf::Pipe{tf::PipeType::SERIAL, std::ref(read)},
                        tf::Pipe{tf::PipeType::PARALLEL, std::ref(transform)},
                        tf::Pipe{tf::PipeType::PARALLEL, std::ref(transform)},
                        tf::Pipe{tf::PipeType::SERIAL, std::ref(write)});
    tf::Taskflow flow;
    flow.composed_of(stages);
    executor.run(flow).wait();
    return sum;
}

int main() {
    size_t workers = 0;
    uint32_t pace = 0;
    std::cin >> workers >> pace;
    tf::Executor executor(workers);
    std::vector<uint64_t> values(1 << 21);
    for (std::string name; std::cin >> name;) {
        for (size_t index = 0; index < values.size(); ++index) values[index] = churn(index, 2);
        answer([&]() -> uint64_t {
            if (name == "nested/fib") return executor.async([&] { return fibonacci(executor, 30); }).get();
            if (name == "nested/for-each") return for_each(executor, values);
            if (name == "concurrent") return concurrent(executor, pace);
            if (name == "concurrent/10us") return concurrent(executor, 10 * pace);
            if (name != "nested/sort") return pipeline(executor, Pipeline(name, pace));
            executor.async([&] { sort(executor, values.data(), values.data() + values.size()); }).get();
            return values[values.size() / 3];
        });
    }
}
