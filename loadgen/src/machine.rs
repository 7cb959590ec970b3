//! What Linux tells about the machine and its processes.

use std::fs;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};

pub const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    pub cpu: String,
    pub cores: usize,
    pub memory_gib: f64,
    pub kernel: String,
}

impl Hardware {
    pub fn detect() -> Self {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let version = release.split(['-', '\n']).next().unwrap_or_default();
        let memory = kib_field("/proc/meminfo", "MemTotal").unwrap_or_default();
        let cpu = field(&cpuinfo, "model name").unwrap_or(std::env::consts::ARCH);
        let cores = cpuinfo.lines().filter(|line| line.starts_with("processor"));
        Self {
            cpu: cpu.into(),
            cores: cores.count(),
            memory_gib: (memory / MIB / 1024.0).round(),
            kernel: format!("Linux {version}"),
        }
    }
}

/// The value of a `name: value` line.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim())
}

/// In bytes.
fn kib_field(path: &str, name: &str) -> Result<f64> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value = field(&text, name).with_context(|| format!("{path} has no {name}"))?;
    Ok(value.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

/// One of the sizes in `/proc/PID/status`.
pub fn memory_mib(pid: u32, name: &str) -> Result<f64> {
    Ok(kib_field(&format!("/proc/{pid}/status"), name)? / MIB)
}

/// The CPU time of a process, and that of its children that have ended.
pub fn process_times(pid: u32) -> Option<(Duration, Duration)> {
    const TICK: Duration = Duration::from_millis(10);
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(11);
    let mut next = || Some(TICK * fields.next()?.parse().ok()?);
    Some((next()? + next()?, next()? + next()?))
}

/// The cores that this thread may use.
pub fn cores() -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    let all = 0..CpuSet::MAX_CPU;
    Ok(all.filter(|&core| allowed.is_set(core)).collect())
}

/// Confines this thread, and the threads and processes that it goes on to start.
pub fn pin(cores: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    Ok(sched_setaffinity(None, &set)?)
}

pub fn thread_cpu() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID).expect("every thread has a clock")
}

/// User and kernel time of all the threads that a process has had. `/proc/PID/stat` has the
/// same figure, but in steps of 10 ms.
pub fn process_cpu(pid: u32) -> Result<Duration> {
    let mut clock = 0;
    // SAFETY: the pointer is to a live integer.
    let failed = unsafe { libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) };
    ensure!(failed == 0, "process {pid} has ended");
    read_clock(clock)
}

fn read_clock(clock: libc::clockid_t) -> Result<Duration> {
    let mut time = libc::timespec::default();
    // SAFETY: the pointer is to a live `timespec`.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) };
    ensure!(failed == 0, io::Error::last_os_error());
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Which I/O driver a server runs on, going by its open files.
pub fn driver_of(pid: u32) -> Result<&'static str> {
    let has_ring = fs::read_dir(format!("/proc/{pid}/fd"))?
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .any(|file| file.as_os_str() == "anon_inode:[io_uring]");
    Ok(if has_ring { "io_uring" } else { "epoll" })
}
