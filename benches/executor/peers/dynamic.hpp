// What the C++ peers share for the cases of src/dynamic.rs, whose work and sizes these repeat.
//
// Standard input has "WORKERS STEPS_PER_MICROSECOND" and then names of cases. Each is answered with
// "SECONDS CHECKSUM".
#pragma once

#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>

inline uint64_t churn(uint64_t seed, uint32_t steps) {
    uint64_t state = seed + 1;
    for (uint32_t step = 0; step < steps; ++step) state = (state ^ state >> 29) * 0x9e3779b97f4a7c15;
    return state;
}

struct Pipeline {
    uint64_t items;
    uint32_t unit;

    Pipeline(const std::string& name, uint32_t pace)
        : items(name == "pipeline/uneven" ? 4000 : 60000), unit(name == "pipeline/uneven" ? 4 * pace : pace / 4) {}

    uint64_t read(uint64_t item) const { return churn(item, unit); }
    uint64_t transform(uint64_t value) const { return churn(value, unit * (value >> 60 == 0 ? 40 : 2)); }
    uint64_t write(uint64_t sum, uint64_t value) const { return churn(sum ^ value, 2 * unit); }
};

template <class Work> void answer(Work work) {
    const auto start = std::chrono::steady_clock::now();
    const uint64_t checksum = work();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    std::cout << took.count() << ' ' << checksum << std::endl;
}
