//! Recovery from text in the front end's form, which needs no nvcc.

use super::*;

/// The first edition of what the two files say.
fn first_edition(
    kernels: &[image::Kernel<'_>],
    stub_file: &str,
    device_file: &str,
    names_int128: bool,
    is_msvc: bool,
) -> Interface {
    let output = FrontEndOutput {
        stub_file,
        device_file,
        names_int128,
        is_msvc,
    };
    recover(kernels, output, Layouts::Assumed).0.first
}

/// The PTX of a kernel `symbol` with one parameter.
fn ptx(symbol: &str, size: usize, align: usize) -> String {
    format!(".visible .entry {symbol}(.param .align {align} .b8 p[{size}]) {{ ret; }}")
}

/// A kernel `k` with one parameter, as the front end would write it.
#[derive(Default)]
struct Case<'a> {
    /// The device file's lines before the kernel.
    types: &'a str,
    declared: &'a str,
    /// The parameter's type in the stub file.
    written: &'a str,
    size: usize,
    align: usize,
    names_int128: bool,
    is_msvc: bool,
}

impl Case<'_> {
    /// The lines of the definitions, and then the parameter.
    fn recover(&self) -> String {
        let Self {
            types,
            declared,
            written,
            ..
        } = self;
        let ptx = ptx("k", self.size, self.align);
        let stub = format!("__cudaRegisterEntry(__T1, ((void ( *)({written}))k), k, (-1));");
        let device = format!(
            "{types}\n__global__ __var_used__ extern void k(int);\n\
             __global__ __var_used__ void k(\n# 1 \"k.cu\"\n{declared}){{\n{{\n}}}}\n"
        );
        let kernels = image::kernels(ptx.as_bytes()).unwrap();
        let interface = first_edition(&kernels, &stub, &device, self.names_int128, self.is_msvc);
        let text = interface.to_string();
        assert_eq!(Interface::parse(text.lines()), Ok(interface));
        text.replace("kernel k k - ", "").trim_end().into()
    }
}

fn case<'a>(types: &'a str, declared: &'a str, size: usize, align: usize) -> Case<'a> {
    Case {
        types,
        declared,
        size,
        align,
        ..Case::default()
    }
}

#[test]
fn numbers_pointers_and_cudas_own_types() {
    let types = "typedef unsigned long size_t;\ntypedef unsigned short uint16_t;\n\
                 typedef const float Cf;\ntypedef float *Fp;\n\
                 typedef int Odd __attribute__((__aligned__(16)));";
    for (declared, size, align, expected) in [
        ("signed char a", 1, 1, "a:i8:1"),
        ("uint16_t a", 2, 2, "a:u16:2"),
        ("unsigned __T0", 4, 4, "arg0:u32:4"),
        ("unsigned long long a", 8, 8, "a:u64:8"),
        ("size_t a", 8, 8, "a:usize:8"),
        ("double a", 8, 8, "a:f64:8"),
        ("__nv_bool a", 1, 1, "a:bool:1"),
        ("const float *__restrict__ a", 8, 8, "a:&f32:8"),
        ("volatile int *a", 8, 8, "a:*i32:8"),
        ("float *const *a", 8, 8, "a:&*f32:8"),
        ("Cf *a", 8, 8, "a:&f32:8"),
        ("const Fp a", 8, 8, "a:*f32:8"),
        ("Odd *a", 8, 8, "a:*void:8"),
        ("const struct Unread *a", 8, 8, "a:&void:8"),
        ("void (*a)(int, int)", 8, 8, "a:*void:8"),
        ("struct __half a", 2, 2, "a:F16:2"),
        ("struct __nv_bfloat162 a", 4, 4, "a:Bf16x2:4"),
        ("struct dim3 __val_param(a)", 12, 4, "a:Dim3:12"),
        ("struct char1 a", 1, 1, "a:i8:1"),
        ("struct uint3 a", 12, 4, "a:Uint3:12"),
        ("struct ulong2 a", 16, 16, "a:Ulonglong2:16"),
        ("struct double4_16a a", 32, 16, "a:Double4:32"),
        ("struct Float4 *a", 8, 8, "a:*void:8"),
    ] {
        assert_eq!(case(types, declared, size, align).recover(), expected);
    }
}

#[test]
fn a_struct_has_the_layout_of_c() {
    for (types, size, align, expected) in [
        (
            "struct S {\n# 2 \"k.cu\"\nchar a;\nshort b[2][3];\nstruct S *next;};",
            24,
            8,
            "struct S 24 8 0 a:i8:0:1 b:[2][3]i16:2:12 next:*void:16:8",
        ),
        (
            "struct S {\nchar a;\nchar b __attribute__((__aligned__(8)));\nchar __nv_no_debug_dummy_end_padding_0[7];};",
            16,
            8,
            "struct S 16 8 0 a:i8:0:1 _pad1:[7]u8:1:7 b:i8:8:1",
        ),
        (
            "struct S {\nint a;} __attribute__((__aligned__(32)));",
            32,
            32,
            "struct S 32 32 0 a:i32:0:4",
        ),
        (
            "#pragma pack(2)\nstruct S {\nchar a;\ndouble b;};\n#pragma pack()",
            10,
            2,
            "struct S 10 2 2 a:i8:0:1 b:f64:2:8",
        ),
        (
            "struct Base {\nint a;};\nstruct S { struct Base __b_4Base;\nint b;};",
            8,
            4,
            "struct Base 4 4 0 a:i32:0:4\nstruct S 8 4 0 Base:#Base:0:4 b:i32:4:4",
        ),
        (
            "union U {\nint a;\nchar b[5];};\nstruct S {\nunion U u;};",
            8,
            4,
            "struct S 8 4 0 u:#U:0:8\nopaque U 8 4",
        ),
        (
            "struct S {\nchar a;\nstruct float2 b;} __attribute__((__packed__));",
            9,
            1,
            "opaque S 9 1",
        ),
    ] {
        let found = case(types, "struct S s", size, align).recover();
        assert_eq!(found, format!("{expected}\ns:#S:{size}"));
    }
}

#[test]
fn what_is_not_understood_or_disagrees_with_the_ptx_is_bytes() {
    for types in [
        "",
        "struct S {};",
        "struct S {\nint a: 3;\nint b: 5;};",
        "struct S {\nint a __attribute__((__vector_size__(4)));};",
        "struct S {\nint a;\nint b;};",
        "struct S {\nshort a;\nshort b;};",
        "struct S {\nchar a[1099511627776];};",
        "struct S {\nstruct S a;};",
        "typedef T T;\nstruct S {\nT a;};",
    ] {
        assert_eq!(
            case(types, "struct S s", 4, 4).recover(),
            "opaque Opaque4Align4 4 4\ns:#Opaque4Align4:4",
            "{types}"
        );
    }
}

#[test]
fn an_enum_has_its_values_and_its_integer() {
    for (body, declared, size, expected) in [
        ("A,\nB = 5,\nC", "enum E e", 4, "i32 A=0 B=5 C=6"),
        ("A = (-2147483647-1)", "enum E e", 4, "i32 A=-2147483648"),
        ("A = 2147483648U", "enum E e", 4, "u32 A=2147483648"),
        ("_ZN1E1AE,\n_ZN1E1BE", "unsigned char e", 1, "u8 A=0 B=1"),
    ] {
        let types = format!("enum E {{\n{body}}};");
        let case = Case {
            written: "enum E",
            ..case(&types, declared, size, size)
        };
        let expected = format!("enum E {size} {size} {expected}\ne:#E:{size}");
        assert_eq!(case.recover(), expected);
    }
}

#[test]
fn long_depends_on_the_host_and_long_long_on_the_source() {
    let for_msvc = |declared, size| Case {
        is_msvc: true,
        ..case("", declared, size, size)
    };
    let with_int128 = |declared, size| Case {
        names_int128: true,
        ..case("", declared, size, size)
    };
    for (case, expected) in [
        (case("", "long a", 8, 8), "a:i64:8"),
        (for_msvc("long a", 4), "a:i32:4"),
        (for_msvc("struct ulong2 a", 8), "a:Uint2:8"),
        (case("", "long long *a", 8, 8), "a:*i64:8"),
        (with_int128("long long *a", 8), "a:*void:8"),
        (with_int128("long long a", 8), "a:i64:8"),
        (
            with_int128("long long a", 16),
            "opaque Opaque16Align16 16 16\na:#Opaque16Align16:16",
        ),
    ] {
        assert_eq!(case.recover(), expected);
    }
}

#[test]
fn a_pointer_of_any_depth_can_be_stored() {
    let declared = format!("int {}a", "*".repeat(1000));
    assert!(case("", &declared, 8, 8).recover().ends_with("*void:8"));
}

#[test]
fn a_users_type_never_shares_a_name_with_a_generated_one() {
    let ptx = ".entry k(.param .align 8 .b8 a[8], .param .align 4 .b8 b[4], .param .align 4 .b8 c[4], .param .u32 d) {}";
    let device = "struct Opaque4Align4 {\ndouble x;};\nunion Module {\nint x;};\n\
                  __global__ void k(struct Opaque4Align4 a, struct B b, struct C c, union Module d){";
    let kernels = image::kernels(ptx.as_bytes()).unwrap();
    assert_eq!(
        first_edition(&kernels, "", device, false, false).to_string(),
        "opaque Module_ 4 4\nstruct Opaque4Align4 8 8 0 x:f64:0:8\nopaque Opaque4Align4_ 4 4\n\
         kernel k k - a:#Opaque4Align4:8 b:#Opaque4Align4_:4 c:#Opaque4Align4_:4 d:#Module_:4\n"
    );
}

#[test]
fn a_mangled_kernel_is_named_by_the_stub() {
    let symbol = "_ZN2ns4flagILb1EjEEvT0_";
    let stub = format!(
        "__cudaRegisterEntry(__T1, ((void ( *)(unsigned))ns::flag<(bool)1, unsigned int> ), {symbol}, (-1));"
    );
    let ptx = ptx(symbol, 4, 4);
    let kernels = image::kernels(ptx.as_bytes()).unwrap();
    let name = |stub| {
        first_edition(&kernels, stub, "", false, false).items[symbol]
            .name
            .clone()
    };
    assert_eq!(name(&stub), "ns_flag_true_unsigned_int");
    assert_eq!(name(&stub[..40]), symbol);
}

#[test]
fn handwritten_ptx_has_the_types_that_it_declares() {
    let ptx = ".entry k$1(.param .s8 a, .param .u64 b, .param .f32 c, .param .u64 .ptr .align 4 d, .param .b32 e) {}";
    assert_eq!(
        from_ptx(&image::kernels(ptx.as_bytes()).unwrap()).to_string(),
        "opaque Opaque4Align4 4 4\n\
         kernel k$1 k_1 - arg0:i8:1 arg1:u64:8 arg2:f32:4 arg3:*void:8 arg4:#Opaque4Align4:4\n"
    );
}
