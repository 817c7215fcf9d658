//! What generated `Module` and `Variant` types stand on.

use super::{Function, Kernel, Module};
use crate::image::check_interface;
use crate::{
    Arch, Bundle, Device, DeviceValue, Error, ErrorKind, Global, Launch, Reason, Refusal, Result,
};
use cukiln_stamp::text::list;
use std::{any::TypeId, ffi::c_void, fmt, sync::Arc};

/// One combination of a module's `variants`. The generated `Variant` types implement it.
pub trait Variant: Copy + Send + Sync + 'static {
    /// The generated `Module` type.
    type Module;
    /// The module's name.
    const MODULE: &'static str;
    /// Every variant that was built.
    const ALL: &'static [Self];

    /// Its name, such as `TILE=8-UNROLL=1`.
    fn name(self) -> &'static str;

    /// Checks and loads this variant.
    fn load(self, bundle: &Bundle, device: &Device) -> Result<Self::Module>;
}

/// A kernel as generated code knows it.
pub struct Declared {
    /// Its name in C++, with any template arguments.
    pub name: &'static str,
    /// Its symbols, of which an image has at most one.
    pub symbols: &'static [&'static str],
    /// The size of each parameter.
    pub sizes: &'static [usize],
    /// The architectures that have it, for messages.
    pub archs: &'static str,
}

impl Declared {
    /// Its place among the functions of `module`, if that image has it.
    fn find_in(&self, module: &Module) -> Result<Option<usize>> {
        let Some(index) = self.symbols.iter().find_map(|name| module.position(name)) else {
            return Ok(None);
        };
        let Function { name, sizes, .. } = &module.0.functions[index];
        if sizes != self.sizes {
            let found = format!("`{name}` with parameters of {sizes:?} bytes");
            let expected = format!("{:?}", self.sizes);
            return Err(
                Refusal::new(Reason::Interface, module.image().file(), found, expected).into(),
            );
        }
        Ok(Some(index))
    }
}

/// A module whose kernels have been matched with generated methods.
#[derive(Clone)]
pub struct Bindings {
    module: Module,
    declared: &'static [Declared],
    indices: Arc<[Option<usize>]>,
}

impl Bindings {
    /// Loads a module, if its stamp has one of the `digests` of the interface that the methods were generated from. It
    /// also checks `declared` against the image's own parameter table.
    pub fn load(
        bundle: &Bundle,
        device: &Device,
        name: &str,
        declared: &'static [Declared],
        digests: &[&str],
    ) -> Result<Self> {
        let module = bundle.module(name, device)?;
        let stamp = &module.image().stamp;
        check_interface(
            module.image().file(),
            stamp.signatures.unwrap_or(stamp.interface),
            digests,
        )?;
        let indices = declared
            .iter()
            .map(|kernel| kernel.find_in(&module))
            .collect::<Result<_>>()?;
        Ok(Self {
            module,
            declared,
            indices,
        })
    }

    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// A global of a type with a `bool` in it. A stamp of cache version 1.0 doesn't vouch for the types of globals.
    ///
    /// # Safety
    /// `T` must be the type that the interface gives it.
    pub unsafe fn global_with_bool<T: DeviceValue>(&self, symbol: &str) -> Result<Global<T>> {
        let image = self.module.image();
        if image.stamp.signatures.is_none() {
            let found = format!("a stamp that doesn't tell the type of `{symbol}`");
            let refusal = Refusal::new(Reason::Interface, image.file(), found, "one that does");
            return Err(refusal
                .with_help("rebuild the bundle, or use `untyped().global`")
                .into());
        }
        // SAFETY: `load` has compared the interface.
        unsafe { self.module.global(symbol) }
    }

    /// Looks a kernel up by its symbol or its name in C++, knowing which other images have it.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let without_spaces = |text: &str| text.replace(' ', "");
        let by_symbol = self
            .declared
            .iter()
            .position(|declared| declared.symbols.contains(&name));
        let by_name = || {
            self.declared
                .iter()
                .position(|declared| without_spaces(declared.name) == without_spaces(name))
        };
        match by_symbol.or_else(by_name) {
            Some(at) => match self.indices[at] {
                Some(index) => Ok(Kernel {
                    module: self.module.clone(),
                    index,
                }),
                None => Err(self.absent(&self.declared[at])),
            },
            None if name.contains('<') => Err(self.no_instance(name)),
            None => self.module.kernel(name),
        }
    }

    /// The error for an instance of a template that was not built.
    #[cold]
    fn no_instance(&self, wanted: &str) -> Error {
        let template = |name: &str| name.split('<').next().unwrap_or_default().trim().to_owned();
        let names = self.declared.iter().map(|declared| declared.name);
        let built = list(
            names
                .clone()
                .filter(|name| template(name) == template(wanted)),
        );
        if built.is_empty() {
            return Error::unknown("kernel", wanted, self.module.image().file(), names);
        }
        let help = "use one of those, or add it to `instantiate` in kernels.toml";
        Error::new(
            ErrorKind::UnknownName,
            format!("`{wanted}` was not built; these were: {built}"),
            help,
        )
    }

    /// As `no_instance`, for the template `name` with these arguments.
    #[cold]
    pub fn no_instance_with(&self, name: &str, arguments: &[&dyn fmt::Display]) -> Error {
        self.no_instance(&format!("{name}<{}>", list(arguments)))
    }

    /// Launches declared kernel number `kernel`.
    ///
    /// # Safety
    /// `args` must point to values of the declared sizes, and the kernel must be sound with them.
    #[inline]
    pub unsafe fn launch(
        &self,
        kernel: usize,
        launch: &Launch<'_>,
        args: &mut [*mut c_void],
    ) -> Result<()> {
        match self.indices[kernel] {
            // SAFETY: `load` matched the sizes with the image's, and the caller vouches for the rest.
            Some(index) => unsafe { self.module.launch(index, launch, args) },
            None => Err(self.absent(&self.declared[kernel])),
        }
    }

    #[cold]
    fn absent(&self, Declared { symbols, archs, .. }: &Declared) -> Error {
        let symbol = symbols[0];
        let archs = if archs.is_empty() {
            "none of this build's archs"
        } else {
            archs
        };
        let what = format!(
            "the kernel `{symbol}` is not in `{}`: it is built for {archs}",
            self.module.image().file()
        );
        let native = Arch::from(self.module.device().capability());
        let help = format!(
            "run it on a GPU that has it, or make the source define it for {native} and build that"
        );
        Error::new(ErrorKind::KernelNotInImage, what, help)
    }
}

impl fmt::Debug for Bindings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.fmt(f)
    }
}

/// Whether a caller's type `Given` selects the instance of a template for `Built`.
#[inline]
pub fn is<Given: 'static, Built: 'static>() -> bool {
    fn same<A: 'static, B: 'static>() -> bool {
        TypeId::of::<A>() == TypeId::of::<B>()
    }
    #[cfg(feature = "half")]
    if same::<Given, half::f16>() || same::<Given, half::bf16>() {
        return if same::<Given, half::f16>() {
            same::<Built, crate::types::F16>()
        } else {
            same::<Built, crate::types::Bf16>()
        };
    }
    same::<Given, Built>()
}
