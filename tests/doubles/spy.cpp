// Preloaded into a build, this logs every process and injects faults.
//
//   SPY_LOG            gets "start PARENT ARGUMENTS..." and "end NAME" for each process
//   SPY_ON, SPY_RUN    a shell command to run when a program of that name starts; $SPIED is its process
//   SPY_DENY, SPY_ERRNO  a folder in which nothing can be created, and the error that gives
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t own;

static int raw_open(const char* path, int flags, int mode) { return syscall(SYS_openat, AT_FDCWD, path, flags, mode); }

static void record(const char* line) {
    const char* path = getenv("SPY_LOG");
    int file = path ? raw_open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644) : -1;
    if (file >= 0 && write(file, line, strlen(line)) >= 0) close(file);
}

__attribute__((constructor)) static void start(int argc, char** argv) {
    char line[8192], parent[64] = {};
    own = getpid();
    snprintf(line, sizeof line, "/proc/%d/comm", getppid());
    int file = raw_open(line, O_RDONLY, 0);
    if (read(file, parent, sizeof parent - 1) > 0) parent[strcspn(parent, "\n")] = 0;
    close(file);
    size_t length = snprintf(line, sizeof line, "start %s %s", parent, program_invocation_short_name);
    for (int i = 1; i < argc && length < 7000; i++) length += snprintf(line + length, 500, " %.400s", argv[i]);
    strcpy(line + length, "\n");
    record(line);
    const char* on = getenv("SPY_ON");
    if (on && !strcmp(on, program_invocation_short_name)) {
        snprintf(line, sizeof line, "%d", own);
        setenv("SPIED", line, 1);
        unsetenv("SPY_ON");
        if (system(getenv("SPY_RUN"))) _exit(1);
    }
}

__attribute__((destructor)) static void end() {
    char line[300];
    snprintf(line, sizeof line, "end %s\n", program_invocation_short_name);
    if (getpid() == own) record(line);
}

static bool denied(const char* path) {
    const char* dir = getenv("SPY_DENY");
    if (!dir || strncmp(path, dir, strlen(dir))) return false;
    errno = atoi(getenv("SPY_ERRNO"));
    return true;
}

extern "C" int open64(const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return (flags & (O_WRONLY | O_RDWR)) && denied(path) ? -1 : raw_open(path, flags, mode);
}

extern "C" int mkdir(const char* path, mode_t mode) {
    return denied(path) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}
