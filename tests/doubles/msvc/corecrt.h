// Stands in for Microsoft's C and C++ headers. It has only what NVIDIA's own headers and the tests use.
#pragma once

#define _ACRTIMP
#define _CRTIMP
#define _VCRTIMP
#define __CRTDECL __cdecl
#define _CRT_INSECURE_DEPRECATE(replacement)

// <stddef.h>, <stdint.h> and <time.h>
#define NULL 0
#define offsetof(type, member) __builtin_offsetof(type, member)
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t, intptr_t, ptrdiff_t, time_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t, uintptr_t, size_t;
typedef long clock_t;

// <limits.h>
#define CHAR_BIT 8
#define INT_MAX 0x7fffffff
#define UINT_MAX 0xffffffffU
#define LONG_MAX 0x7fffffffL
#define ULONG_MAX 0xffffffffUL

#ifdef __cplusplus

// <stdlib.h> and <math.h>
extern "C" {
int __cdecl atexit(void(__cdecl* hook)(void));
__declspec(noreturn) void exit(int code);
unsigned short _byteswap_ushort(unsigned short);
unsigned long _byteswap_ulong(unsigned long);
unsigned long long _byteswap_uint64(unsigned long long);
double _j0(double), _j1(double), _jn(int, double);
double _y0(double), _y1(double), _yn(int, double);
}
template <class Number> bool isfinite(Number);
template <class Number> bool isinf(Number);
template <class Number> bool isnan(Number);

// <type_traits> and <utility>
namespace std {
template <bool Condition, class Type = void> struct enable_if {};
template <class Type> struct enable_if<true, Type> { using type = Type; };
template <bool Condition, class Type = void> using enable_if_t = typename enable_if<Condition, Type>::type;
template <class Type> constexpr bool is_arithmetic_v = true;
template <class Left, class Right> using _Common_float_type_t = double;
template <class Type> Type&& forward(Type&);
}

#endif
