//! The speed of copies between the host and a GPU: measured once, then read from the user's cache.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use cudarc::driver::{CudaStream, DriverError};
use device_select::cuda::CudaDevice;
use etcetera::BaseStrategy;
use serde_json::{Value, json};
use taskgraph::Link;

const VERSION: u64 = 1;
const PROBE_BYTES: usize = 16 << 20;

pub fn of(device: &CudaDevice, stream: &Arc<CudaStream>, budget: usize) -> Result<Link, DriverError> {
    let file = file(device);
    if let Some(link) = file.as_ref().and_then(|file| parse(&std::fs::read(file).ok()?)) {
        return Ok(link);
    }
    let bytes = PROBE_BYTES.min(budget).max(1);
    let link = measure(stream, bytes)?;
    // A smaller probe understates the bandwidth, which other programs should not inherit.
    if let Some(file) = file.filter(|_| bytes == PROBE_BYTES)
        && let Err(error) = save(&file, link)
    {
        tracing::warn!("cannot write {}: {error}; the link will be measured again", file.display());
    }
    Ok(link)
}

/// A card in another slot has another link.
fn file(device: &CudaDevice) -> Option<PathBuf> {
    let cache = etcetera::base_strategy::Xdg::new().ok()?.cache_dir();
    Some(cache.join(format!("hetsched/links/{}-{}.json", device.uuid(), device.pci().replace(':', "-"))))
}

fn parse(text: &[u8]) -> Option<Link> {
    let stored: Value = serde_json::from_slice(text).ok()?;
    let bandwidth = stored["bandwidth"].as_f64()?;
    let latency = stored["latency"].as_f64()?;
    let usable = stored["version"] == VERSION && bandwidth >= 1.0 && (0.0..1.0).contains(&latency);
    usable.then(|| Link::new(bandwidth).with_latency(latency))
}

/// A reader that meets half a file fails to parse it, and measures for itself.
fn save(file: &Path, link: Link) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let stored = json!({ "version": VERSION, "bandwidth": link.bandwidth(), "latency": link.latency() });
    std::fs::write(file, format!("{stored}\n"))
}

/// Times the whole way that a handle takes, the copy into and out of pinned memory included.
fn measure(stream: &Arc<CudaStream>, bytes: usize) -> Result<Link, DriverError> {
    let one_way = |bytes: usize| {
        let mut host = vec![1u8; bytes];
        let mut device = stream.alloc_zeros::<u8>(bytes)?;
        // SAFETY: it is filled before it is read.
        let mut pinned = unsafe { stream.context().alloc_pinned_with_flags::<u8>(bytes, 0) }?;
        let mut best = f64::INFINITY;
        for _ in 0..5 {
            let start = Instant::now();
            pinned.as_mut_slice()?.copy_from_slice(&host);
            stream.memcpy_htod(&pinned, &mut device)?;
            stream.synchronize()?;
            stream.memcpy_dtoh(&device, &mut pinned)?;
            stream.synchronize()?;
            std::hint::black_box(&mut host).copy_from_slice(pinned.as_slice()?);
            best = best.min(start.elapsed().as_secs_f64() / 2.0);
        }
        Ok(best)
    };
    let latency = one_way(1)?;
    let whole = one_way(bytes)?;
    // The probe's memory returns to the device only when the stream reaches its release.
    stream.synchronize()?;
    Ok(Link::new(bytes as f64 / (whole - latency).max(whole / 2.0)).with_latency(latency))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_file_opens() {
        let link = parse(br#"{"version":1,"bandwidth":8500000000.0,"latency":9e-6}"#).unwrap();
        assert_eq!((link.bandwidth(), link.latency()), (8.5e9, 9e-6));
    }

    #[test]
    fn a_damaged_or_newer_file_is_passed_over() {
        let newer = r#"{"version":2,"bandwidth":1e9,"latency":0}"#;
        for text in ["", "[]", r#"{"version":1,"bandw"#, r#"{"version":1,"bandwidth":0,"latency":0}"#, newer]
        {
            assert!(parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
