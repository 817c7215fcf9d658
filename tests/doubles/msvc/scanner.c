/* Acts as a virus scanner: holds a file open, so that nothing can replace it, until a moment after a writer has tried.
   The arguments are the file, and a pattern for the writer's staged file. */

#include <stdio.h>
#include <windows.h>

int main(int count, char** arguments) {
    HANDLE file = CreateFileA(arguments[1], GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return 1;
    fputs("holding\n", stderr);
    fflush(stderr);
    WIN32_FIND_DATAA found;
    for (int waited = 0; FindFirstFileA(arguments[2], &found) == INVALID_HANDLE_VALUE; waited++) {
        if (waited == 60000) return 1;
        Sleep(2);
    }
    Sleep(500);
    return 0;
}
