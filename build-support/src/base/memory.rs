//! How much memory compilers may use.

use std::{fs, path::Path};

/// The bytes that are free on this machine and under every container limit. `None` where the system doesn't say.
pub(crate) fn available() -> Option<u64> {
    available_in(&|path| fs::read_to_string(path).ok())
}

fn available_in(read: &dyn Fn(&Path) -> Option<String>) -> Option<u64> {
    let entry = |path: &Path, key: &str| {
        read(path)?.lines().find_map(|line| {
            line.strip_prefix(key)?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        })
    };
    let mut limits: Vec<u64> = entry(Path::new("/proc/meminfo"), "MemAvailable:")
        .map(|kib| kib << 10)
        .into_iter()
        .collect();
    for line in read(Path::new("/proc/self/cgroup"))
        .unwrap_or_default()
        .lines()
    {
        let (mount, limit, usage, reclaimable, group) =
            match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", group] => (
                    "/sys/fs/cgroup",
                    "memory.max",
                    "memory.current",
                    "inactive_file ",
                    group,
                ),
                [_, "memory", group] => (
                    "/sys/fs/cgroup/memory",
                    "memory.limit_in_bytes",
                    "memory.usage_in_bytes",
                    "total_inactive_file ",
                    group,
                ),
                _ => continue,
            };
        for dir in Path::new(group.trim_start_matches('/'))
            .ancestors()
            .map(|group| Path::new(mount).join(group))
        {
            let used = entry(&dir.join(usage), "").unwrap_or(0);
            let used =
                used.saturating_sub(entry(&dir.join("memory.stat"), reclaimable).unwrap_or(0));
            limits.extend(entry(&dir.join(limit), "").map(|limit| limit.saturating_sub(used)));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(files: &[(&str, &str)]) -> Option<u64> {
        available_in(&|path| {
            files
                .iter()
                .find(|(name, _)| Path::new(name) == path)
                .map(|(_, text)| (*text).into())
        })
    }

    #[test]
    fn the_tightest_limit_wins() {
        let machine = ("/proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   8 kB\n");
        assert_eq!(with(&[]), None);
        assert_eq!(with(&[machine]), Some(8192));
        let nested = [
            machine,
            ("/proc/self/cgroup", "0::/pod/job\n"),
            ("/sys/fs/cgroup/pod/job/memory.max", "max\n"),
            ("/sys/fs/cgroup/pod/memory.max", "5000\n"),
            ("/sys/fs/cgroup/pod/memory.current", "3000\n"),
            (
                "/sys/fs/cgroup/pod/memory.stat",
                "anon 5\ninactive_file 1000\n",
            ),
        ];
        assert_eq!(with(&nested), Some(3000));
        let old = [
            machine,
            ("/proc/self/cgroup", "4:memory:/x\n"),
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "700"),
        ];
        assert_eq!(with(&old), Some(700));
    }
}
