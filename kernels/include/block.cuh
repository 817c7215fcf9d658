#pragma once

// Combines one value from each thread of a block, whose size is a multiple of 32. Every thread gets the result.
template <class Combine>
__device__ float block_reduce(float value, float identity, Combine combine) {
    __shared__ float warps[32];
    auto across_warp = [&](float v) {
        for (int distance = 16; distance > 0; distance /= 2) v = combine(v, __shfl_xor_sync(0xffffffff, v, distance));
        return v;
    };
    unsigned lane = threadIdx.x % 32;
    value = across_warp(value);
    __syncthreads();  // An earlier call may still be reading `warps`.
    if (lane == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    return across_warp(lane < blockDim.x / 32 ? warps[lane] : identity);
}

struct Add {
    __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};
