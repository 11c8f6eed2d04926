//! Seeded mutations of the samples. `fuzz/` runs the same check under libFuzzer.

use fastrand::Rng;
use formats::{Format, parse};

use crate::round_trip::{TEXT_FORMATS, check};
use crate::sample_text;

const PIECES: [&str; 24] = [
    "",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "<",
    ">",
    "->",
    ",",
    ";",
    "#",
    "/*",
    "\n",
    "\r",
    "\0",
    "é",
    "-",
    ".",
    "0",
    "1e308",
    "1e-320",
    "4294967296",
];

fn mutate(text: &str, random: &mut Rng) -> String {
    let mut chars: Vec<_> = text.chars().collect();
    for _ in 0..random.usize(1..3) {
        let mut span = |longest: usize| {
            let start = random.usize(..=chars.len());
            start..chars.len().min(start + random.usize(..longest))
        };
        let (old, copied) = (span(4), span(30));
        let piece = PIECES[random.usize(..PIECES.len())].chars().collect();
        let new = if random.u8(..4) == 0 { chars[copied].to_vec() } else { piece };
        chars.splice(old, new);
    }
    chars.into_iter().collect()
}

#[test]
fn damaged_samples_give_an_error_or_a_problem_that_survives_writing() {
    let mut random = Rng::with_seed(9);
    for entry in crate::sample("").read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let format = Format::of_path(&name).filter(|format| TEXT_FORMATS.contains(format));
        let Some(format) = format.filter(|_| !name.contains("plan")) else {
            continue;
        };
        let text = sample_text(&name);
        let valid = (0..500).filter(|_| check(parse(&mutate(&text, &mut random), format))).count();
        assert!((1..500).contains(&valid), "{valid} mutations of {name} were valid");
    }
}

#[test]
fn damaged_csv_files_do_too() {
    let (mut random, folder) = (Rng::with_seed(9), tempfile::tempdir().unwrap());
    let names =
        ["task_connectivity", "task_exe_time", "resource_BW"].map(|part| format!("diamond_{part}.csv"));
    let valid = (0..600).filter(|round| {
        for (file, name) in names.iter().enumerate() {
            let text = sample_text(name);
            let text = if round % 3 == file { mutate(&text, &mut random) } else { text };
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        check(formats::read(folder.path().join(&names[0])))
    });
    assert!((1..600).contains(&valid.count()));
}

#[test]
fn a_toml_file_of_many_megabytes_gives_the_same_errors_as_a_small_one() {
    let padding = format!("\n#{}", "x".repeat(5 << 20));
    for (old, new) in [("cores = 8,", "cors = 8,"), ("600MB", "600XB"), ("40s", "-1"), ("[\"decode", "[\"x")]
    {
        let text = sample_text("version-1.toml").replacen(old, new, 1);
        let [whole, cut] =
            [text.clone(), text + &padding].map(|text| parse(&text, Format::Toml).unwrap_err());
        assert_eq!(cut.to_string(), whole.to_string());
    }
}
