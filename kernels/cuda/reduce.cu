#include "block.cuh"

// Adds the sum of x to *total, with any number of blocks.
extern "C" __global__ void sum_f32(unsigned n, const float* x, float* total) {
    float sum = 0;
    size_t threads = blockDim.x;
    for (size_t i = blockIdx.x * threads + threadIdx.x; i < n; i += gridDim.x * threads) sum += x[i];
    sum = block_reduce(sum, 0, Add());
    if (threadIdx.x == 0) atomicAdd(total, sum);
}
