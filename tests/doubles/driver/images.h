// Reading the kernels and variables of a cubin or of PTX, with none of cukiln's code.
#pragma once
#include <elf.h>

#include "state.h"

namespace {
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
        for (auto at = data; at < end; at += 4 + (at[0] == 4 ? at[2] | at[3] << 8 : 0)) {
            const int PARAMETER = 0x17, MAX_THREADS = 0x05;
            if (at[1] == PARAMETER) function.sizes[at[8] | at[9] << 8] = (at[14] | at[15] << 8) >> 2;
            if (at[1] == MAX_THREADS) function.max_threads = at[4] | at[5] << 8;
        }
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
        auto& function = module.functions[std::string(at + 7, open)];
        auto& sizes = function.sizes;
        sscanf(close, ") .maxntid %u", &function.max_threads);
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
