// Dynamic parallelism: a kernel that launches kernels.
__global__ static void fill(int* out, int first) { out[threadIdx.x] = first + threadIdx.x; }

__global__ static void negate(int* out) { out[threadIdx.x] = -out[threadIdx.x]; }

// Launch it with one thread. A tail launch starts when this kernel and its other children have ended.
extern "C" __global__ void count_down(int* out, int n, int first) {
    fill<<<1, n>>>(out, first);
    negate<<<1, n, 0, cudaStreamTailLaunch>>>(out);
}
