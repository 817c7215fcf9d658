// y = alpha * x + y
extern "C" __global__ void axpy_f32(unsigned n, float alpha, const float* x, float* y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += alpha * x[i];
}
