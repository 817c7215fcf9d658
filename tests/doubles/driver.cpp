// A CUDA driver for machines without a GPU. It is compiled against the real cuda.h, parses the images that it is given,
// fails as the real driver would, and logs each launch's arguments by the image's own parameter table. It runs nothing.
//
//   TEST_GPUS     SM numbers, such as "86,90"     TEST_DRIVER   its CUDA version, such as 12040
//   TEST_LOG      the log's path                  TEST_JIT_ERROR  makes every PTX compilation fail with this log
#include <cuda.h>
#include <elf.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

struct CUmod_st;
struct CUctx_st { int sm = 0, retained = 0; };
struct CUfunc_st { CUmod_st* module; std::string name; std::map<int, size_t> sizes; int shared = 48 << 10; };
struct CUmod_st { CUcontext context; std::map<std::string, CUfunc_st> functions; std::map<std::string, std::string> globals; };
struct CUstream_st { CUcontext context; };
struct CUevent_st { float time = -1; };

namespace {
const int SHARED_LIMIT = 99 << 10;
std::recursive_mutex mutex;
std::vector<CUctx_st> devices;
std::map<CUdeviceptr, size_t> memory;
std::set<void*> objects;
thread_local std::vector<CUcontext> stack;
float now;

const char* setting(const char* name, const char* otherwise) { return getenv(name) ? getenv(name) : otherwise; }
int version() { return atoi(setting("TEST_DRIVER", "13000")); }

void note(const std::string& line) {
    if (FILE* file = getenv("TEST_LOG") ? fopen(getenv("TEST_LOG"), "a") : nullptr) fprintf(file, "%s\n", line.c_str()), fclose(file);
}

struct AtExit {
    ~AtExit() {
        int retained = 0;
        for (auto& device : devices) retained += device.retained;
        note("live " + std::to_string(objects.size()) + " objects " + std::to_string(retained) + " contexts");
    }
} at_exit;

template <class T> T* track(T* object) { return objects.insert(object), object; }
template <class T> CUresult destroy(T* object) { return objects.erase(object) ? (delete object, CUDA_SUCCESS) : CUDA_ERROR_INVALID_HANDLE; }

bool is_mapped(CUdeviceptr address, size_t size) {
    auto next = memory.upper_bound(address);
    return next != memory.begin() && (--next, address + size <= next->first + next->second);
}

CUresult load_cubin(const unsigned char* image, CUmod_st& module) {
    auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
    if (header.e_machine != 190) return CUDA_ERROR_INVALID_IMAGE;
    int sm = (image[8] < 8 ? header.e_flags : header.e_flags >> 8) & 0xff, own = module.context->sm;
    if (sm / 10 != own / 10 || sm > own) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    auto sections = reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff);
    auto text = [&](int table, size_t at) { return std::string(reinterpret_cast<const char*>(image + sections[table].sh_offset + at)); };
    for (auto section = sections; section < sections + header.e_shnum; section++) {
        auto name = text(header.e_shstrndx, section->sh_name);
        auto data = image + section->sh_offset, end = data + section->sh_size;
        for (auto at = data; section->sh_type == SHT_SYMTAB && at < end; at += sizeof(Elf64_Sym)) {
            auto& symbol = *reinterpret_cast<const Elf64_Sym*>(at);
            if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) module.globals[text(section->sh_link, symbol.st_name)].resize(symbol.st_size);
        }
        if (name.rfind(".nv.info.", 0)) continue;
        auto& function = module.functions[name.substr(9)];
        for (auto at = data; at < end; at += 4 + (at[0] == 4 ? at[2] | at[3] << 8 : 0))
            if (at[1] == 0x17) function.sizes[at[8] | at[9] << 8] = (at[14] | at[15] << 8) >> 2;
    }
    note("load cubin " + std::to_string(sm) + " on " + std::to_string(own));
    return CUDA_SUCCESS;
}

CUresult load_ptx(const char* text, CUmod_st& module) {
    int major, minor, sm, own = module.context->sm;
    char suffix;
    const char *isa = strstr(text, "\n.version "), *target = strstr(text, "\n.target ");
    if (!isa || !target) return CUDA_ERROR_INVALID_IMAGE;
    sscanf(isa, " .version %d.%d", &major, &minor), sscanf(target, " .target sm_%d%c", &sm, &suffix);
    if ((major + 4) * 1000 + (minor + (major == 8 && minor > 5)) * 10 > version()) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    if (sm > own || (suffix == 'a' && sm != own) || getenv("TEST_JIT_ERROR")) return CUDA_ERROR_INVALID_PTX;
    for (const char* at = text; (at = strstr(at, ".entry "));) {
        const char *open = strchr(at, '('), *close = strchr(at, ')');
        auto& sizes = module.functions[std::string(at + 7, open)].sizes;
        for (int ordinal = 0; (open = strstr(open + 1, ".param ")) && open < close; ordinal++) {
            int bytes = 0;
            if (sscanf(open, ".param .align %*d .b8 %*[^[][%d]", &bytes) != 1) sscanf(open, ".param .%*c%d", &bytes), bytes /= 8;
            sizes[ordinal] = bytes;
        }
        at = close;
    }
    note("load ptx " + std::to_string(sm) + " on " + std::to_string(own));
    return CUDA_SUCCESS;
}
}  // namespace

#define INITIALISED                           \
    std::lock_guard<std::recursive_mutex> guard(mutex); \
    if (devices.empty()) return CUDA_ERROR_NOT_INITIALIZED;
#define IN_CONTEXT \
    INITIALISED    \
    if (stack.empty() || !stack.back()->retained) return CUDA_ERROR_INVALID_CONTEXT;
#define REQUIRE(condition, error) \
    if (!(condition)) return CUDA_ERROR_##error;
#define DONE(...) return (__VA_ARGS__), CUDA_SUCCESS

CUresult cuInit(unsigned flags) {
    std::lock_guard<std::recursive_mutex> guard(mutex);
    REQUIRE(flags == 0, INVALID_VALUE)
    if (devices.empty())
        for (char* at = const_cast<char*>(setting("TEST_GPUS", "")); *at; at += *at == ',') devices.push_back({int(strtol(at, &at, 10))});
    return devices.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* out) { DONE(*out = version()); }
CUresult cuGetErrorName(CUresult code, const char** name) { DONE(*name = code == 218 ? "CUDA_ERROR_INVALID_PTX" : "CUDA_ERROR_OTHER"); }
CUresult cuGetErrorString(CUresult, const char** text) { DONE(*text = "from the test driver"); }
CUresult cuDeviceGetCount(int* count) { INITIALISED DONE(*count = devices.size()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { INITIALISED REQUIRE(size_t(ordinal) < devices.size(), INVALID_DEVICE) DONE(*device = ordinal); }
CUresult cuDeviceGetName(char* name, int length, CUdevice device) { INITIALISED DONE(snprintf(name, length, "Test GPU %d", devices[device].sm)); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    INITIALISED
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) DONE(*value = devices[device].sm / 10);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) DONE(*value = devices[device].sm % 10);
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, INVALID_VALUE)
    DONE(*value = SHARED_LIMIT);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { INITIALISED DONE(*context = &devices[device], devices[device].retained++); }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { INITIALISED REQUIRE(devices[device].retained, INVALID_CONTEXT) DONE(devices[device].retained--); }
CUresult cuCtxGetCurrent(CUcontext* context) { DONE(*context = stack.empty() ? nullptr : stack.back()); }
CUresult cuCtxPushCurrent(CUcontext context) { DONE(stack.push_back(context)); }
CUresult cuCtxPopCurrent(CUcontext* context) { REQUIRE(!stack.empty(), INVALID_CONTEXT) DONE(*context = stack.back(), stack.pop_back()); }
CUresult cuCtxSetCurrent(CUcontext context) {
    if (!stack.empty()) stack.pop_back();
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() { IN_CONTEXT return CUDA_SUCCESS; }

CUresult cuModuleLoadDataEx(CUmodule* out, const void* image, unsigned count, CUjit_option* options, void** values) {
    IN_CONTEXT
    REQUIRE(reinterpret_cast<size_t>(image) % 8 == 0, INVALID_IMAGE)
    CUmod_st module{stack.back(), {}, {}};
    auto text = static_cast<const char*>(image);
    CUresult result = strncmp(text, ELFMAG, SELFMAG) ? load_ptx(text, module) : load_cubin(static_cast<const unsigned char*>(image), module);
    std::map<CUjit_option, void*> given;
    for (unsigned i = 0; i < count; i++) given[options[i]] = values[i];
    if (result == CUDA_ERROR_INVALID_PTX && given[CU_JIT_ERROR_LOG_BUFFER])
        snprintf(static_cast<char*>(given[CU_JIT_ERROR_LOG_BUFFER]), size_t(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]), "%s", setting("TEST_JIT_ERROR", ""));
    if (result == CUDA_SUCCESS) *out = track(new CUmod_st(module));
    return result;
}
CUresult cuModuleUnload(CUmodule module) { IN_CONTEXT return destroy(module); }
CUresult cuModuleGetFunction(CUfunction* out, CUmodule module, const char* name) {
    IN_CONTEXT REQUIRE(objects.count(module), INVALID_HANDLE) REQUIRE(module->functions.count(name), NOT_FOUND)
    DONE(*out = &module->functions[name], (*out)->module = module, (*out)->name = name);
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
    IN_CONTEXT REQUIRE(objects.count(module), INVALID_HANDLE) REQUIRE(module->globals.count(name), NOT_FOUND)
    DONE(*address = CUdeviceptr(module->globals[name].data()), memory[*address] = *size = module->globals[name].size());
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    IN_CONTEXT
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) DONE(*value = function->shared);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, INVALID_VALUE) DONE(*value = 0);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    IN_CONTEXT REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= SHARED_LIMIT, INVALID_VALUE)
    DONE(function->shared = value);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                        CUstream stream, void** arguments, void** extra) {
    IN_CONTEXT
    REQUIRE(objects.count(function->module) && function->module->context == stack.back(), INVALID_HANDLE)
    REQUIRE(!stream || (objects.count(stream) && stream->context == stack.back()), INVALID_HANDLE)
    REQUIRE(gx && gy && gz && bx && by && bz && bx * by * bz <= 1024 && shared <= unsigned(function->shared) && !extra, INVALID_VALUE)
    // Blocks that are 16 wide are the fastest.
    now += 1 + abs(int(bx) - 16);
    if (!getenv("TEST_LOG")) return CUDA_SUCCESS;
    char text[200];
    snprintf(text, sizeof text, " <<<%u,%u,%u|%u,%u,%u|%u|%s>>>", gx, gy, gz, bx, by, bz, shared, stream ? "stream" : "default");
    std::string line = "launch " + function->name + text;
    for (auto [ordinal, size] : function->sizes) {
        line += ' ';
        for (size_t i = 0; i < size; i++) snprintf(text, 3, "%02x", static_cast<unsigned char*>(arguments[ordinal])[i]), line += text;
    }
    DONE(note(line));
}
#ifndef OLD_DRIVER
CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction function, void** arguments, void** extra) {
    IN_CONTEXT REQUIRE(c->numAttrs == 1 && c->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, INVALID_VALUE)
    auto cluster = c->attrs->value.clusterDim;
    REQUIRE(c->gridDimX % cluster.x + c->gridDimY % cluster.y + c->gridDimZ % cluster.z == 0, INVALID_CLUSTER_SIZE)
    note("cluster " + std::to_string(cluster.x) + "," + std::to_string(cluster.y) + "," + std::to_string(cluster.z));
    return cuLaunchKernel(function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes, c->hStream, arguments, extra);
}
#endif

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
    IN_CONTEXT REQUIRE(size, INVALID_VALUE) REQUIRE(size < 1 << 30, OUT_OF_MEMORY)
    DONE(*address = CUdeviceptr(memset(track(malloc(size)), 0xcd, size)), memory[*address] = size);
}
CUresult cuMemFree(CUdeviceptr address) { IN_CONTEXT REQUIRE(objects.erase((void*)address), INVALID_VALUE) DONE(memory.erase(address), free((void*)address)); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) { IN_CONTEXT REQUIRE(is_mapped(to, size), INVALID_VALUE) DONE(memcpy((void*)to, from, size)); }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) { IN_CONTEXT REQUIRE(is_mapped(from, size), INVALID_VALUE) DONE(memcpy(to, (void*)from, size)); }
CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t size) { IN_CONTEXT REQUIRE(is_mapped(to, size), INVALID_VALUE) DONE(memset((void*)to, byte, size)); }

CUresult cuStreamCreate(CUstream* stream, unsigned) { IN_CONTEXT DONE(*stream = track(new CUstream_st{stack.back()})); }
CUresult cuStreamSynchronize(CUstream stream) { IN_CONTEXT REQUIRE(!stream || objects.count(stream), INVALID_HANDLE) return CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) { IN_CONTEXT REQUIRE(objects.count(event), INVALID_HANDLE) return cuStreamSynchronize(stream); }
CUresult cuStreamDestroy(CUstream stream) { IN_CONTEXT return destroy(stream); }
CUresult cuEventCreate(CUevent* event, unsigned) { IN_CONTEXT DONE(*event = track(new CUevent_st)); }
CUresult cuEventRecord(CUevent event, CUstream stream) { IN_CONTEXT REQUIRE(objects.count(event), INVALID_HANDLE) return event->time = now, cuStreamSynchronize(stream); }
CUresult cuEventSynchronize(CUevent event) { IN_CONTEXT REQUIRE(objects.count(event), INVALID_HANDLE) return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { IN_CONTEXT return destroy(event); }
// Newer headers rename this one, and every driver keeps the first name.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* time, CUevent start, CUevent end) {
    IN_CONTEXT REQUIRE(start->time >= 0 && end->time >= 0, INVALID_HANDLE) DONE(*time = end->time - start->time);
}
