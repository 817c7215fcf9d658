#include "block.cuh"

// The softmax of each row, with one block for each. The row is kept in dynamic shared memory: 4 bytes a column.
extern "C" __global__ void softmax_f32(unsigned columns, const float* x, float* y) {
    extern __shared__ float row[];
    size_t start = size_t(blockIdx.x) * columns;
    float largest = -INFINITY, sum = 0;
    for (unsigned i = threadIdx.x; i < columns; i += blockDim.x) largest = fmaxf(largest, row[i] = x[start + i]);
    largest = block_reduce(largest, -INFINITY, Max());
    for (unsigned i = threadIdx.x; i < columns; i += blockDim.x) sum += row[i] = expf(row[i] - largest);
    sum = block_reduce(sum, 0, Add());
    for (unsigned i = threadIdx.x; i < columns; i += blockDim.x) y[start + i] = row[i] / sum;
}
