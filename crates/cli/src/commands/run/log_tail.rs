//! The end of a command's log.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const TAIL_BYTES: u64 = 8 << 10;
/// A running command's log is read this often, and so never if the command is quick.
const REREAD: Duration = Duration::from_millis(400);

/// The last lines from `offset` on, as a terminal would have left them, without colours.
pub fn last_lines(log: &Path, offset: u64, count: usize) -> io::Result<Vec<String>> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES).max(offset)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = console::strip_ansi_codes(&text);
    let lines: Vec<_> = text.trim_end().lines().collect();
    let shown =
        |line: &&str| line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or("").replace('\t', "    ");
    Ok(lines[lines.len().saturating_sub(count)..].iter().map(shown).collect())
}

/// What a running command has printed last.
pub struct LastLine {
    pub text: String,
    log: Option<(PathBuf, u64)>,
    read_at: Instant,
}

impl LastLine {
    pub fn new(log: Option<(&Path, u64)>) -> Self {
        Self {
            text: String::new(),
            log: log.map(|(path, offset)| (path.into(), offset)),
            read_at: Instant::now(),
        }
    }

    /// Reads the log if it is time to, and tells whether there is a new line.
    pub fn update(&mut self) -> bool {
        let Some((log, offset)) = self.log.as_ref().filter(|_| self.read_at.elapsed() >= REREAD) else {
            return false;
        };
        self.read_at = Instant::now();
        let text = last_lines(log, *offset, 1).unwrap_or_default().pop().unwrap_or_default();
        let is_new = text != self.text && !text.is_empty();
        self.text = text;
        is_new
    }
}
