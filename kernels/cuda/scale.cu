#include <cuda_fp16.h>

// x = factor * x in half precision, with one thread for each element.
extern "C" __global__ void scale_f16(unsigned n, __half factor, __half* x) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = __hmul(factor, x[i]);
}

// y = FACTOR * x. kernels.toml asks for its instances.
template <class T, int FACTOR> __global__ void times(unsigned n, const T* x, T* y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = FACTOR * x[i];
}
