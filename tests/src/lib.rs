//! What the end-to-end tests stand on: a project in a temporary folder, and the tools around it.

mod guide;
mod project;
mod run;
mod server;
mod tools;
mod warm;

pub use guide::follow_guide;
pub use project::Project;
pub use run::{Ran, Run};
pub use server::{FileServer, Request, reply};
pub use tools::{
    checkout, cli, embedded_machine_code, gpu_check, machine_code, nvcc, test_driver,
    toolkit_version, tree, wrapper, xtask,
};
