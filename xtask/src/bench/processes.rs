//! What running processes use, from Linux's `/proc`.

use std::collections::BTreeMap;
use std::fs;

/// The numbers in `/proc/<id>/stat`, from the parent's id on, which proc(5) counts as field 4.
fn stat(id: u32) -> Option<Vec<i64>> {
    let text = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    // The program's name comes before them, in brackets, and may hold anything.
    let (_, fields) = text.rsplit_once(") ")?;
    let numbers = fields.split(' ').skip(1);
    Some(numbers.map_while(|field| field.parse().ok()).collect())
}

/// The CPU seconds of a running process and of the children that it has waited for.
pub fn cpu_seconds(id: u32) -> Option<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let ticks: i64 = stat(id)?.get(10..14)?.iter().sum();
    Some(ticks as f64 / TICKS_PER_SECOND)
}

fn resident_bytes(id: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let (_, rest) = status.split_once("VmRSS:")?;
    let kib: u64 = rest.split_whitespace().next()?.parse().ok()?;
    Some(kib * 1024)
}

/// The summed resident memory of everything that `root` started, directly or not, in bytes.
pub fn memory_below(root: u32) -> u64 {
    let mut children = BTreeMap::<i64, Vec<u32>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Ok(id) = entry.file_name().to_string_lossy().parse()
            && let Some([parent, ..]) = stat(id).as_deref()
        {
            children.entry(*parent).or_default().push(id);
        }
    }
    let mut total = 0;
    let mut parents = vec![root];
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent.into()).unwrap_or_default() {
            total += resident_bytes(child).unwrap_or(0);
            parents.push(child);
        }
    }
    total
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use std::io::Read;
    use std::process::{Command, Stdio};

    #[test]
    fn a_grandchilds_memory_and_a_finished_childs_time_are_counted() {
        // The first inner shell only works. The second holds 20 MB until its input ends.
        let script = "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done'; \
                      sh -c 'x=$(head -c 20000000 /dev/zero | tr \"\\0\" a); echo; read y'; true";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]);
        let piped = shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let output = child.stdout.as_mut().unwrap();
        output.read_exact(&mut [0]).unwrap();
        let memory = memory_below(child.id());
        let cpu = cpu_seconds(child.id());
        child.wait().unwrap();
        assert!(memory > 20_000_000, "{memory}");
        assert!(cpu > Some(0.0), "{cpu:?}");
    }
}
