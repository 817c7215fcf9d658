/* bcryptprimitives.dll, from which Rust's standard library takes random bytes. Wine 8 has only their older source. */

#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL ProcessPrng(void* bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
