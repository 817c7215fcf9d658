#include <cooperative_groups.h>

// Reverses x through `staged`. Every block must have written before any reads, so launch it cooperatively.
extern "C" __global__ void reverse_f32(unsigned n, float* staged, float* x) {
    auto grid = cooperative_groups::this_grid();
    for (unsigned i = grid.thread_rank(); i < n; i += grid.size()) staged[i] = x[i];
    grid.sync();
    for (unsigned i = grid.thread_rank(); i < n; i += grid.size()) x[i] = staged[n - 1 - i];
}
