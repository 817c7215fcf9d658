// Thrust in a library. It allocates, waits and throws by itself.
#include <thrust/device_malloc.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>

extern "C" int total(const int* values, int n, cudaStream_t stream) {
    return thrust::reduce(thrust::cuda::par.on(stream), values, values + n);
}

// It throws if the device lacks that much.
extern "C" void reserve(size_t bytes) { cudaFree(thrust::device_malloc(bytes).get()); }
