//! The speed of copies between the host and a GPU: measured once, then read from the user's cache.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde_json::{Value, json};
use taskgraph::Link;

const VERSION: u64 = 1;
const PROBE_BYTES: usize = 16 << 20;

/// The link of the card that has this identity, which includes its slot.
///
/// `one_way` gives the best seconds that so many bytes take between ordinary memory and the GPU.
pub fn of<E>(
    identity: &str,
    budget: usize,
    mut one_way: impl FnMut(usize) -> Result<f64, E>,
) -> Result<Link, E> {
    let file = file(identity);
    if let Some(link) = file.as_ref().and_then(|file| parse(&std::fs::read(file).ok()?)) {
        return Ok(link);
    }
    let bytes = PROBE_BYTES.min(budget).max(1);
    let latency = one_way(1)?;
    let whole = one_way(bytes)?;
    let link = Link::new(bytes as f64 / (whole - latency).max(whole / 2.0)).with_latency(latency);
    // A smaller probe understates the bandwidth, which other programs should not inherit.
    if let Some(file) = file.filter(|_| bytes == PROBE_BYTES)
        && let Err(error) = save(&file, link)
    {
        tracing::warn!("cannot write {}: {error}; the link will be measured again", file.display());
    }
    Ok(link)
}

fn file(identity: &str) -> Option<PathBuf> {
    let cache = etcetera::base_strategy::Xdg::new().ok()?.cache_dir();
    let name = identity.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "-");
    Some(cache.join(format!("hetsched/links/{name}.json")))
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
