//! Safe code can't get a gap, a bad `bool` or another bundle's types out of generated code.

use cukiln_tests::Project;

const SOURCE: &str = r#"
struct Gappy { char c; int i; };
union Either { Gappy gappy; long all; };
struct Nothing {};
struct Flagged { Nothing tag; bool on; int n; };
struct Counted { Nothing tag; short a; int b, c; };
__device__ bool ready;
extern "C" __global__ void k(int n, Either e, Flagged f, Counted c, long* out) { *out = n + e.all + f.on + c.a + ready; }
"#;
const CONFIG: &str = "name = 'set'\narchs = [80]\n[[module]]\nsources = 'a.cu'\n[[library]]\nname = 'ops'\nsources = 'ops.cpp'\n";

fn program(config: &str, main: &str) -> Project {
    let library = "extern \"C\" int twice(int n) { return 2 * n; }";
    let project = Project::new(&[
        ("kernels.toml", config),
        ("a.cu", SOURCE),
        ("ops.cpp", library),
    ]);
    let project = project.with_cargo(&format!("cukiln::include_kernels!();\n{main}"));
    project.cargo("build").ok();
    project
}

#[test]
fn setters_and_bridges_leave_no_gap_and_check_each_bool() {
    let project = program(
        CONFIG,
        r#"use kernels::a::{Flagged, exact};
        /// A value whose gap holds something else than zeros, as it may.
        fn dirty<T>(fill: impl FnOnce(&mut T)) -> T {
            let mut value = std::mem::MaybeUninit::<T>::uninit();
            unsafe {
                value.as_mut_ptr().write_bytes(1, 1);
                fill(value.assume_init_mut());
                value.assume_init()
            }
        }
        fn main() {
            let mut either = exact::Either::default();
            either.set_gappy(dirty(|gappy: &mut exact::Gappy| gappy.i = 2));
            assert_eq!(either.0, [1, 0, 0, 0, 2, 0, 0, 0]);
            let mut flagged = Flagged::from(dirty(|flagged: &mut exact::Flagged| flagged.n = 3));
            assert_eq!(flagged.0, [1, 1, 0, 0, 3, 0, 0, 0]);
            flagged.n = 4;
            let exact: &exact::Flagged = &flagged;
            println!("n is {}", exact.n);
            flagged.0[1] = 7;
            std::panic::set_hook(Box::new(|panic| println!("{:?}", panic.payload().downcast_ref::<String>())));
            println!("on is {}", flagged.on);
        }"#,
    );
    project
        .command(project.program())
        .fails(&["n is 4", "is a `bool`, and holds 7"]);
    // That would write a gap over the old type's bytes.
    project.edit(
        "src/main.rs",
        "flagged.n = 4",
        "*flagged = exact::Flagged::default()",
    );
    project.cargo("check").fails(&["mismatched types"]);
}

#[test]
fn typed_methods_take_only_a_bundle_with_their_interface() {
    let project = program(
        &format!("bindings = 2\n{CONFIG}"),
        r#"fn main() -> cukiln::Result<()> {
            // The second edition had this name before it had the struct's fields.
            assert_eq!(kernels::a::Opaque12Align4([0, 0, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0]).a, 5);
            let (bundle, device) = (cukiln::Bundle::from_dir("out")?, cukiln::Device::new(0)?);
            let ready = kernels::a::Module::load(&bundle, &device).and_then(|module| module.ready()?.to_vec());
            let twice = unsafe { kernels::ops::Library::load(&bundle, &device).and_then(|ops| ops.twice(2)) };
            println!("module: {:?}", ready.map_err(|error| error.kind()));
            Ok(println!("library: {:?}", twice.map_err(|error| error.kind())))
        }"#,
    );
    let rebuilt = || {
        project.build().ok();
        project.command(project.program()).gpus("80").ok()
    };
    project.edit("a.cu", "n + e.all", "n - e.all");
    rebuilt().says(&["module: Ok([false])", "library: Ok(4)"]);
    project.edit("a.cu", "int n, Either", "float n, Either");
    rebuilt().says(&["module: Err(Refused(Interface))", "library: Ok(4)"]);
    project.write("a.cu", SOURCE.replace("bool ready", "char ready = 7"));
    project.edit("ops.cpp", "int n", "float n");
    rebuilt().says(&[
        "module: Err(Refused(Interface))",
        "library: Err(Refused(Interface))",
    ]);
}
