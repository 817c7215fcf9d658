// Stands in for Microsoft's cl.exe, lib.exe and link.exe, which can't be downloaded. It goes by the name of its own file,
// and hands the work to LLVM's program with the same command line, which zig.exe contains.
//
// It copies one habit of cl's that clang lacks: a response file, and the names in `#line`, are in the system's code page.

#include <windows.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace fs = std::filesystem;

static std::wstring decode(UINT code_page, const std::string& bytes) {
    std::wstring text(bytes.size(), 0);
    text.resize(MultiByteToWideChar(code_page, 0, bytes.data(), bytes.size(), text.data(), text.size()));
    return text;
}

static std::string encode(UINT code_page, const std::wstring& text) {
    std::string bytes(3 * text.size(), 0);
    bytes.resize(WideCharToMultiByte(code_page, 0, text.data(), text.size(), bytes.data(), bytes.size(), 0, 0));
    return bytes;
}

// Our command line after the program's name, with its quotes as they were.
static std::wstring arguments() {
    std::wstring line = GetCommandLineW();
    size_t end = line[0] == '"' ? line.find('"', 1) + 1 : line.find(' ');
    size_t start = line.find_first_not_of(' ', end);
    return start == line.npos ? L"" : line.substr(start);
}

// Puts what the file holds in place of a leading `@"file"`, which is how nvcc calls cl.
static std::wstring with_response_file(const std::wstring& line) {
    if (line.rfind(L"@\"", 0) != 0) return line;
    size_t end = line.find('"', 2);
    std::ifstream file(fs::path(line.substr(2, end - 2)));
    std::string bytes(std::istreambuf_iterator<char>(file), {});
    for (char& byte : bytes) {
        if (byte == '\n') byte = ' ';
    }
    return decode(CP_ACP, bytes) + line.substr(end + 1);
}

// In a `#line`, clang writes each byte of a character beyond ASCII as an octal escape of UTF-8.
static std::string as_cl_writes(const std::string& line) {
    if (line.rfind("#line", 0) != 0) return line;
    std::string utf8;
    for (size_t at = 0; at < line.size(); at++) {
        if (line[at] != '\\') {
            utf8 += line[at];
        } else if (isdigit(line[at + 1])) {
            utf8 += char(std::stoi(line.substr(at + 1, 3), nullptr, 8));
            at += 3;
        } else {
            utf8 += line.substr(at++, 2);
        }
    }
    return encode(CP_ACP, decode(CP_UTF8, utf8));
}

// Runs zig.exe, and passes on its standard output.
static int run_zig(const std::wstring& arguments) {
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, nullptr, TRUE};
    HANDLE reader, writer;
    CreatePipe(&reader, &writer, &inherited, 1 << 20);
    STARTUPINFOW streams = {sizeof streams};
    streams.dwFlags = STARTF_USESTDHANDLES;
    streams.hStdOutput = writer;
    streams.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    std::wstring command = L"C:\\zig\\zig.exe " + arguments;
    PROCESS_INFORMATION zig;
    if (!CreateProcessW(nullptr, command.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &streams, &zig)) {
        std::fprintf(stderr, "cannot start zig.exe: error %lu\n", GetLastError());
        return 2;
    }
    CloseHandle(writer);

    static char chunk[1 << 16];
    std::string line, output;
    for (DWORD count; ReadFile(reader, chunk, sizeof chunk, &count, nullptr);) {
        for (DWORD at = 0; at < count; at++) {
            line += chunk[at];
            if (chunk[at] == '\n') {
                output += as_cl_writes(line);
                line.clear();
            }
        }
    }
    output += line;
    DWORD written, code;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), output.data(), output.size(), &written, nullptr);
    WaitForSingleObject(zig.hProcess, INFINITE);
    GetExitCodeProcess(zig.hProcess, &code);
    return code;
}

int main() {
    wchar_t own[MAX_PATH];
    GetModuleFileNameW(nullptr, own, MAX_PATH);
    fs::path path = own;
    if (path.stem() == "lib") return run_zig(L"lib " + arguments());
    if (path.stem() == "link") return run_zig(L"lld-link " + arguments());

    // The cl in the folder of toolset 14.40 has version 19.40.
    std::wstring version = L"19." + path.wstring().substr(path.wstring().find(L"14.") + 3, 2);
    if (arguments().empty()) {
        std::fprintf(stderr, "Stand-in C/C++ Compiler Version %ls.0 for x64\n", version.c_str());
        return 0;
    }
    // NVIDIA's headers must not notice clang, and there is no runtime for guarded statics.
    return run_zig(L"clang --driver-mode=cl -w -U__clang__ -Zc:threadSafeInit- -clang:-fuse-line-directives "
                   L"-fms-compatibility-version=" + version + L" " + with_response_file(arguments()));
}
