//! Text in a picture whose font is the viewer's choice.

/// Text for an element's content. XML has no way to hold most control characters.
pub(super) fn escaped(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}");
    quick_xml::escape::escape(text).into_owned()
}

/// About how wide a character is in a sans-serif font of 12 pixels.
fn advance(c: char) -> f64 {
    match c {
        'i' | 'j' | 'l' | 'f' | 't' | 'r' | 'I' | ' ' | '.' | ',' | ':' | '-' | '/' | '[' | ']' => 3.9,
        'm' | 'w' | 'M' | 'W' | '%' | '@' => 10.8,
        'A'..='Z' => 8.5,
        ..'\u{1100}' => 6.9,
        _ => 12.5,
    }
}

pub(super) fn width(text: &str) -> f64 {
    text.chars().map(advance).sum()
}

/// As much of both ends of the text as fits; nothing if too little does to mean anything.
pub(super) fn fitted(text: &str, room: f64) -> String {
    if width(text) <= room {
        return text.into();
    }
    let (mut left, mut rest) = (room - advance('…'), text.chars());
    let (mut head, mut tail) = (Vec::new(), Vec::new());
    loop {
        let (next, end) =
            if tail.len() <= head.len() { (rest.next_back(), &mut tail) } else { (rest.next(), &mut head) };
        let Some(c) = next.filter(|&c| advance(c) <= left) else { break };
        left -= advance(c);
        end.push(c);
    }
    if head.len() + tail.len() < 5 {
        return String::new();
    }
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}
