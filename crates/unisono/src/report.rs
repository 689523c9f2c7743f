//! What this machine offers.

use std::fmt;

use unisono_compute::{Simd, cpu_features};
use unisono_device::{Device, driver_version, nvrtc_info};
use unisono_runtime::single_copy_available;
use unisono_types::Result;

/// What Unisono found on this machine, as text for people. Its wording may change.
#[derive(Clone, Debug)]
pub struct Report(Vec<(String, String)>);

/// Looks for CPU features, GPUs and libraries. For what is missing, the report says what was
/// looked for and how to get it.
///
/// ```
/// let report = unisono::system_report().to_string();
/// assert!(report.contains("NVRTC"));
/// ```
pub fn system_report() -> Report {
    let cores = std::thread::available_parallelism()
        .map_or_else(|error| format!("unknown: {error}"), |cores| cores.to_string());
    let single_copy = if single_copy_available() {
        "available"
    } else {
        "not allowed here, so processes copy heap buffers through shared memory"
    };
    let mut report = Report(Vec::new());
    report.add("Unisono", Ok(env!("CARGO_PKG_VERSION").to_owned()));
    report.add("CPU", Ok(format!("{}: {}", std::env::consts::ARCH, cpu_features().join(" "))));
    report.add("SIMD level", Ok(Simd::best().to_string()));
    report.add("Cores", Ok(cores));
    report.add("Single copy", Ok(single_copy.to_owned()));
    report.add_gpus();
    let describe = |(path, (major, minor)): (std::path::PathBuf, _)| {
        format!("{major}.{minor} at {}", path.display())
    };
    report.add("NVRTC", nvrtc_info().map(describe));
    report
}

impl Report {
    fn add(&mut self, subject: &str, finding: Result<String>) {
        let finding = finding.unwrap_or_else(|error| format!("none: {error}"));
        self.0.push((subject.to_owned(), finding));
    }

    fn add_gpus(&mut self) {
        let driver = driver_version().map(|(major, minor)| format!("CUDA {major}.{minor}"));
        let has_driver = driver.is_ok();
        self.add("GPU driver", driver);
        let count = if has_driver { Device::count() } else { Ok(0) };
        self.add("GPUs", count.clone().map(|count| count.to_string()));
        for ordinal in 0..count.unwrap_or(0) {
            self.add(&format!("GPU {ordinal}"), Device::open(ordinal).map(describe_gpu));
        }
    }
}

fn describe_gpu(gpu: Device) -> String {
    let (major, minor) = gpu.compute_capability();
    format!(
        "{}, compute capability {major}.{minor}, {} multiprocessors, {:.1} GiB",
        gpu.name(),
        gpu.multiprocessors(),
        gpu.total_memory() as f64 / f64::from(1 << 30),
    )
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|(subject, _)| subject.len()).max().unwrap_or(0);
        for (subject, finding) in &self.0 {
            let subjects = std::iter::once(subject.as_str()).chain(std::iter::repeat(""));
            for (subject, line) in subjects.zip(finding.lines()) {
                writeln!(f, "{subject:width$}  {line}")?;
            }
        }
        Ok(())
    }
}
