// A library whose host code depends on the arch: kernels.toml sets LEVEL for each.
__global__ void store_arch(int* out) {
#ifdef __CUDA_ARCH__
    *out = __CUDA_ARCH__;
#endif
}

extern "C" int level() { return LEVEL; }

extern "C" int launch_store_arch(int* out, cudaStream_t stream) {
    store_arch<<<1, 1, 0, stream>>>(out);
    return cudaGetLastError();
}
