// `cargo cukiln exec` preloads this into every program of one command. A program that turns out to be nvcc becomes
// cukiln-nvcc before its own code runs. So does ccache or sccache, if it was asked to run nvcc.
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static int is_named(const char* path, const char* name) {
    const char* slash = strrchr(path, '/');
    return strcmp(slash ? slash + 1 : path, name) == 0;
}

__attribute__((constructor)) static void redirect(int count, char** arguments) {
    const char* journal = getenv("CUKILN_EXEC");
    char* wrapper = getenv("CUKILN_EXEC_PROGRAM");
    char own[PATH_MAX] = {0};
    if (!journal || !wrapper || readlink("/proc/self/exe", own, sizeof own - 1) < 0) return;

    int is_nvcc = is_named(own, "nvcc");
    int launches_nvcc = (is_named(own, "ccache") || is_named(own, "sccache")) && count > 1 &&
                        (is_named(arguments[1], "nvcc") || is_named(arguments[1], "cukiln-nvcc"));
    // A server that outlives the command keeps these variables, but the journal is gone by then.
    if (!(is_nvcc || launches_nvcc) || access(journal, F_OK) != 0) return;

    char** words = calloc(count + 2, sizeof *words);
    if (!words) return;
    char** next = words;
    *next++ = wrapper;
    // The path that nvcc was started by decides how it spells those of its headers.
    char* started_as = (char*)getauxval(AT_EXECFN);
    if (is_nvcc) *next++ = strchr(started_as, '/') ? started_as : own;
    memcpy(next, arguments + 1, (count - 1) * sizeof *words);
    execv(wrapper, words);
    free(words);
}
