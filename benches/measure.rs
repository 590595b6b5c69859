//! What the benchmarks share.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::fmt::Display;
use std::fs::{self, DirEntry};
use std::time::Duration;

use anyhow::{Context, Result};

/// Prints the spread of `times`, and returns their median and their worst.
pub fn report(what: &str, mut times: Vec<Duration>) -> (Duration, Duration) {
    times.sort();
    let [median, p99, worst] =
        [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("{what}: median {median:.2?}, p99 {p99:.2?}, worst {worst:.2?} of {}", times.len());
    (median, worst)
}

/// This process's heap and stacks. It needs Linux.
pub fn resident_kb() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    Ok(line.context("no RssAnon")?.trim_end_matches("kB").trim().parse()?)
}

/// What all the threads of a process have used. It needs Linux.
pub fn cpu_time(process: impl Display) -> Result<Duration> {
    let used = |thread: DirEntry| {
        let figures = fs::read_to_string(thread.path().join("schedstat"))?;
        Ok(Duration::from_nanos(figures.split(' ').next().context("no figure")?.parse()?))
    };
    fs::read_dir(format!("/proc/{process}/task"))?.flatten().map(used).sum()
}
