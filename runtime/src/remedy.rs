//! What the driver's error codes mean for a user.

/// Whether `code` tells of a kernel's fault, after which every call in the context fails.
pub(crate) fn is_fault(code: u32) -> bool {
    matches!(code, 700 | 702 | 710 | 714..=719 | 721)
}

/// What to do about a `CUresult`. The numbers are those of `cuda.h`.
pub(crate) fn remedy(code: u32) -> &'static str {
    match code {
        1 => {
            "check the sizes, the grid, the block and the shared memory against the device's limits"
        }
        2 => "free device memory, or allocate less",
        3 => {
            "the driver can't be used in a child that was forked after its parent used it: \
             start the child with `exec`, or fork before the first use"
        }
        4 => {
            "the process is ending and the driver has shut down: finish GPU work before `main` returns, \
             not in an exit handler or a detached thread"
        }
        200 | 209 | 300 => {
            "the driver rejects this image for this GPU: add the GPU's own arch and rebuild"
        }
        218 => "the driver could not compile the PTX: add a cubin for this GPU to `archs`",
        221 | 223 => {
            "PTX compilation is missing or turned off here: add a cubin for this GPU to `archs`"
        }
        222 => "update the NVIDIA driver, or add a cubin for this GPU to `archs`",
        201 | 400 => "use streams and events of this device's primary context, and don't reset it",
        709 => {
            "the device's primary context was reset or released by other code: \
             remove that call, such as `cudaDeviceReset`, or drop all of cukiln's handles before it"
        }
        701 => {
            "the block needs more registers than there are: use a smaller one, \
             or give the kernel `__launch_bounds__` for this size"
        }
        _ if is_fault(code) => {
            "a kernel faulted and the process must restart; compute-sanitizer finds where"
        }
        720 => {
            "a cooperative grid must fit on the device at once: `Kernel::occupancy` gives the most blocks, \
             or `Kernel::cluster_occupancy` if they are in clusters"
        }
        906 => {
            "a blocking stream is capturing a graph, which rules the default stream out: name a stream, \
             or capture on one from `Stream::non_blocking`"
        }
        901 | 905 => {
            "an earlier call broke this graph capture, as a wait for an event from outside it does. \
             cudarc makes such a wait for each slice: call its context's `disable_event_tracking` \
             before you make the slices"
        }
        900 | 902..=904 | 907 | 908 => {
            "a stream is capturing a graph: only queue work on it, and copy or wait after the capture has ended"
        }
        802 => "the system is not ready: on a machine with NVSwitch, start nvidia-fabricmanager",
        804 => {
            "this GPU has no forward compatibility: take `cuda-compat` off the library path, or update the driver"
        }
        803 => {
            "the driver library does not match the kernel module: reinstall the driver, or reboot"
        }
        912 => {
            "the grid must be a multiple of the cluster, and the cluster no larger than the device allows"
        }
        _ => "look this code up under CUresult in the CUDA driver API manual",
    }
}
