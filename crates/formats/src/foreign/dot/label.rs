//! A node's label as plain text.

/// Longer labels are cut, so that a default label cannot multiply the size of a file.
const MOST_CHARS: usize = 200;
/// Stands for Graphviz's `\N`, the node's id, which a default label does not know yet.
const ID_MARK: &str = "\0";
/// Follows a kernel's name in CUDA's graph dumps.
const KERNEL_LAUNCH: &str = "<<<";

/// One line of text or more, with no markup and no control characters.
pub(super) struct Label(String);

impl Label {
    /// `None` if it shows nothing.
    pub(super) fn new(value: &str, is_html: bool) -> Option<Self> {
        let value = value.replace(ID_MARK, " ");
        let text = match value.trim_start().as_bytes() {
            _ if is_html => without_tags(&value),
            [b'{', ..] => main_field(&value),
            [b'<', ..] if value.contains('|') => main_field(&value),
            _ => unescaped(&value),
        };
        let text = quick_xml::escape::unescape(&text).map_or(text.clone(), Into::into);
        let is_space = |c: char| c.is_whitespace() || c.is_control() && !ID_MARK.contains(c);
        let words =
            |line: &str| line.split(is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let mut lines: Vec<_> = text.lines().map(words).filter(|line| !line.is_empty()).collect();
        // CUDA starts with the node's number.
        if lines.len() > 1 && lines[0].split(" (topoId").next().is_some_and(is_number) && value.contains('\n')
        {
            lines.remove(0);
        }
        (!lines.is_empty()).then(|| Self(lines.join("\n").chars().take(MOST_CHARS).collect()))
    }

    pub(super) fn first_line(&self, id: &str) -> String {
        with_id(self.0.lines().next().unwrap_or_default(), id)
    }

    pub(super) fn on_one_line(&self, id: &str) -> String {
        with_id(&self.0.replace('\n', " "), id)
    }
}

fn with_id(text: &str, id: &str) -> String {
    text.replacen(ID_MARK, id, 1).replace(ID_MARK, "")
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn unescaped(value: &str) -> String {
    let (mut text, mut chars) = (String::new(), value.chars());
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('n' | 'l' | 'r')) => text.push('\n'),
            (_, Some('N')) => text.push_str(ID_MARK),
            (_, Some(escaped)) => text.push(escaped),
            (c, None) => text.push(c),
        }
    }
    text
}

/// Line breaks and table cells end a line; other tags only style it.
fn without_tags(html: &str) -> String {
    let pieces = html.split('<').enumerate().flat_map(|(index, piece)| {
        let (tag, text) = piece.split_once('>').filter(|_| index > 0).unwrap_or(("", piece));
        let tag = tag.to_ascii_lowercase();
        [if tag.starts_with("br") || tag.starts_with("/td") { "\n" } else { "" }, text]
    });
    pieces.collect()
}

/// Of a record such as `{a | {b | c}}`, the name of its CUDA kernel, or else its first field.
fn main_field(record: &str) -> String {
    let mut escaped = false;
    let ends_field = |c: char| {
        let ends = !escaped && matches!(c, '{' | '|' | '}');
        escaped = !escaped && c == '\\';
        ends
    };
    let without_port = |field: &str| {
        let port = field.trim_start().strip_prefix('<').and_then(|rest| rest.split_once('>'));
        unescaped(port.map_or(field, |(_, text)| text))
    };
    let fields: Vec<_> = record.split(ends_field).map(without_port).collect();
    let kernel = fields.iter().find_map(|field| Some(field.split_once(KERNEL_LAUNCH)?.0));
    let first = fields.iter().map(String::as_str).find(|field| !field.trim().is_empty());
    kernel.or(first).unwrap_or_default().to_owned()
}
