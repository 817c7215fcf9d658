// Stands between host code and the CUDA runtime, and ends the program when it launches a kernel that was left out.
// An error code would not do: most code never looks at one, and would go on as if the kernel had run.
//
// It follows a source that is preprocessed already, so it can include nothing. It declares the little that it needs with
// types of the same layout. Every object that lacks kernels has all of it, and the linker keeps one copy.
#pragma GCC system_header
#define CUKILN_SHARED __attribute__((weak, visibility("hidden")))

namespace cukiln_guard {

typedef const void* Pointer;
typedef __UINTPTR_TYPE__ Word;
struct Dim3 { unsigned x, y, z; };
// How cudaKernelNodeParams starts, and cudaGraphNodeParams.
struct KernelNode { Pointer function; };
struct AnyNode { int type, reserved[3]; Pointer function; };

struct Kernel {
    const char* symbol;
    const char* message;
    Pointer stub;
    Kernel* next;
};

static Kernel of_this_object[] = {CUKILN_LEFT_OUT};
// Those of all objects, by their stubs. It changes only while the program or the library is loaded.
CUKILN_SHARED Kernel* registered[251];

extern "C" {
long cukiln_real_write(int, const void*, Word);
__attribute__((weak)) int cukiln_real_cudaFuncGetAttributes(Word, Pointer);
__attribute__((weak)) int cukiln_real_cudaGetLastError();
}

// Gives the address under which the CUDA runtime is to know a kernel. Before CUDA 13, objects share a template's stub. So
// one that was left out is known by its record, and can never hide a real one.
static Pointer enrol(Pointer stub, const char* symbol) {
    for (Word i = 0; i < sizeof of_this_object / sizeof(Kernel); i++) {
        Kernel* kernel = &of_this_object[i];
        if (__builtin_strcmp(kernel->symbol, symbol) == 0 && !kernel->stub) {
            Kernel** list = &registered[(Word)stub % 251];
            kernel->stub = stub;
            kernel->next = *list;
            return *list = kernel;
        }
    }
    return stub;
}

static Kernel* left_out(Pointer stub) {
    Kernel* kernel = registered[(Word)stub % 251];
    while (kernel && kernel->stub != stub) kernel = kernel->next;
    if (!kernel) return 0;
    // The runtime knows the stub itself only if another object has the real kernel.
    Word attributes[256];
    if (cukiln_real_cudaFuncGetAttributes((Word)attributes, stub) == 0) return 0;
    cukiln_real_cudaGetLastError();
    return kernel;
}

// For a function that only asks about a kernel, or sets it up.
static Pointer known_as(Pointer stub) {
    Kernel* kernel = left_out(stub);
    return kernel ? kernel : stub;
}

static Pointer launched(Pointer stub) {
    if (Kernel* kernel = left_out(stub)) {
        cukiln_real_write(2, kernel->message, __builtin_strlen(kernel->message));
        __builtin_abort();
    }
    return stub;
}

static const KernelNode* launched(const KernelNode* node) {
    if (node) launched(node->function);
    return node;
}

static const AnyNode* launched(const AnyNode* node) {
    const int kernel_type = 0;
    if (node && node->type == kernel_type) launched(node->function);
    return node;
}

// The builder reads the names from these rows.
#define GUARD(name, parameters, arguments)                                                                    \
    extern "C" __attribute__((weak)) int cukiln_real_##name parameters;                                       \
    extern "C" CUKILN_SHARED int cukiln_guard_##name parameters { return cukiln_real_##name arguments; }
#define LAUNCH (Pointer f, Dim3 grid, Dim3 block, Word a, Word b, Word c)

GUARD(cudaLaunchKernel, LAUNCH, (launched(f), grid, block, a, b, c))
GUARD(cudaLaunchKernel_ptsz, LAUNCH, (launched(f), grid, block, a, b, c))
GUARD(cudaLaunchCooperativeKernel, LAUNCH, (launched(f), grid, block, a, b, c))
GUARD(cudaLaunchCooperativeKernel_ptsz, LAUNCH, (launched(f), grid, block, a, b, c))
GUARD(cudaLaunchKernelExC, (Word a, Pointer f, Word b), (a, launched(f), b))
GUARD(cudaLaunchKernelExC_ptsz, (Word a, Pointer f, Word b), (a, launched(f), b))
// From CUDA 13 on, `<<<…>>>` starts with this.
GUARD(__cudaGetKernel, (Word a, Pointer f), (a, launched(f)))
GUARD(cudaGraphAddKernelNode, (Word a, Word b, Word c, Word d, const KernelNode* n), (a, b, c, d, launched(n)))
GUARD(cudaGraphKernelNodeSetParams, (Word a, const KernelNode* n), (a, launched(n)))
GUARD(cudaGraphExecKernelNodeSetParams, (Word a, Word b, const KernelNode* n), (a, b, launched(n)))
GUARD(cudaGraphNodeSetParams, (Word a, const AnyNode* n), (a, launched(n)))
GUARD(cudaGraphExecNodeSetParams, (Word a, Word b, const AnyNode* n), (a, b, launched(n)))
GUARD(cudaGraphAddNode_v2, (Word a, Word b, Word c, Word d, Word e, const AnyNode* n), (a, b, c, d, e, launched(n)))
#if CUKILN_CUDA_MAJOR >= 13
GUARD(cudaGraphAddNode, (Word a, Word b, Word c, Word d, Word e, const AnyNode* n), (a, b, c, d, e, launched(n)))
#else
GUARD(cudaGraphAddNode, (Word a, Word b, Word c, Word d, const AnyNode* n), (a, b, c, d, launched(n)))
#endif
GUARD(cudaGetKernel, (Word a, Pointer f), (a, known_as(f)))
GUARD(cudaGetFuncBySymbol, (Word a, Pointer f), (a, known_as(f)))
GUARD(cudaFuncGetAttributes, (Word a, Pointer f), (a, known_as(f)))
GUARD(cudaFuncSetAttribute, (Pointer f, int a, int b), (known_as(f), a, b))
GUARD(cudaFuncSetCacheConfig, (Pointer f, int a), (known_as(f), a))
GUARD(cudaOccupancyMaxActiveBlocksPerMultiprocessor, (Word a, Pointer f, int b, Word c), (a, known_as(f), b, c))
GUARD(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (Word a, Pointer f, int b, Word c, int d), (a, known_as(f), b, c, d))
GUARD(cudaOccupancyAvailableDynamicSMemPerBlock, (Word a, Pointer f, int b, int c), (a, known_as(f), b, c))
GUARD(cudaOccupancyMaxActiveClusters, (Word a, Pointer f, Word b), (a, known_as(f), b))
GUARD(cudaOccupancyMaxPotentialClusterSize, (Word a, Pointer f, Word b), (a, known_as(f), b))
#undef GUARD
#undef LAUNCH

}

#define CUKILN_REGISTER(handle, stub, symbol, limit) \
    __cudaRegisterEntry(handle, cukiln_guard::enrol((cukiln_guard::Pointer)stub, #symbol), symbol, limit)
