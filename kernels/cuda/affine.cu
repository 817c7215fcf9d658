enum class Activation { Identity, Relu };

struct Affine {
    Activation activation;
    float scale;
    double shift;
    const float* input;
};

// How many elements `affine_f32` has written.
__device__ unsigned written;

// output = activation(scale * input + shift), with one thread for each element.
extern "C" __global__ void affine_f32(unsigned n, Affine affine, float* output) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float value = affine.scale * affine.input[i] + float(affine.shift);
    output[i] = affine.activation == Activation::Relu ? fmaxf(value, 0) : value;
    atomicAdd(&written, 1);
}
