//! Times, counts and names, which the page and the terminal write alike.

/// A time to about three figures, with its unit.
pub fn seconds(seconds: f64) -> String {
    let (value, unit) = match seconds {
        0.0 => (0.0, "s"),
        ..1e-6 => (seconds * 1e9, "ns"),
        ..1e-3 => (seconds * 1e6, "µs"),
        ..1.0 => (seconds * 1e3, "ms"),
        ..600.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..360_000.0 => (seconds / 3600.0, "h"),
        ..1e10 => (seconds / 86400.0, "d"),
        _ => return format!("{seconds:.2e} s"),
    };
    let scale = if value < 10.0 { 100.0 } else { 10.0 };
    format!("{} {unit}", (value * scale).round() / scale)
}

/// A count with its noun, which takes an s.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A user's name in at most `width` columns, with nothing in it that a terminal would obey.
pub fn label(name: &str, width: usize) -> String {
    console::truncate_str(&name.replace(char::is_control, "?"), width, "…").into_owned()
}
