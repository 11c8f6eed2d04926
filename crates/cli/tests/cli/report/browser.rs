//! Runs a script in a report, in headless Chromium: `chromium` on the path, or `$CHROMIUM`.

use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::between;
use crate::files::Folder;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --window-size=1200,900 --dump-dom";
const DEADLINE: Duration = Duration::from_secs(120);

pub const DESKTOP: u32 = 1180;
pub const PHONE: u32 = 390;

/// Opens the folder's `page.html` and gives what `body` returns. `user.js` has what it may call.
#[track_caller]
pub fn evaluate(folder: &Folder, flags: &[&str], body: &str) -> Value {
    evaluate_at(DESKTOP, folder, flags, body)
}

/// The same in a window of this width. It is a frame, since Chromium's own cannot be as narrow as a phone.
#[track_caller]
pub fn evaluate_at(width: u32, folder: &Folder, flags: &[&str], body: &str) -> Value {
    let listen = "<head><script>const errors = []; onerror = (message) => errors.push(message)</script>";
    let script = format!("<script>{}\nfinish(() => {{ {body} }})</script></body>", include_str!("user.js"));
    let page = folder.read("page.html").replacen("<head>", listen, 1).replace("</body>", &script);
    let page = page.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
    folder.write(
        "test.html",
        format!(r#"<meta charset="utf-8"><iframe width="{width}" height="700" srcdoc="{page}"></iframe>"#),
    );

    let (path, profile) = (|name| folder.0.path().join(name), tempfile::tempdir().unwrap());
    let mut command = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    command.args(FLAGS.split(' ')).args(flags).arg(format!("--user-data-dir={}", profile.path().display()));
    // Chromium will not start its sandbox as root.
    #[cfg(unix)]
    command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    command.stdout(File::create(path("dom")).unwrap()).stderr(File::create(path("log")).unwrap());
    let (mut child, start) =
        (command.arg(path("test.html")).spawn().expect("Chromium starts"), Instant::now());
    while child.try_wait().unwrap().is_none() && start.elapsed() < DEADLINE {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    assert!(child.wait().unwrap().success(), "Chromium failed or hung:\n{}", folder.read("log"));

    let mut result: Value =
        serde_json::from_str(between(&folder.read("dom"), r#"<xmp id="result">"#, "</xmp>")).unwrap();
    assert_eq!(result["errors"], serde_json::json!([]));
    result["value"].take()
}
