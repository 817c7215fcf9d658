// Kernels that take as long as they are told to, so that a missing wait shows.
#ifndef VARIANT
#define VARIANT 0
#endif

__device__ static unsigned long long nanoseconds() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// A null `out` is not written to.
extern "C" __global__ void store_after(int* out, int value, unsigned milliseconds) {
    unsigned long long end = nanoseconds() + milliseconds * 1000000ull + VARIANT;
    while (nanoseconds() < end) {}
    if (out) *out = value;
}

extern "C" __global__ void copy(const int* from, int* to) { *to = *from; }

extern "C" __global__ void __launch_bounds__(64) number(unsigned n, unsigned* out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i;
}
