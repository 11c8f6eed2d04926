//! Matching one file's labels to the names that another gave.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::foreign::repairs::Repairs;

/// For each label, the position of its name. Labels that are not the names count by position.
pub(super) fn positions(labels: &[&str], names: &[String], what: &str, repairs: &mut Repairs) -> Vec<usize> {
    let matched = match_by(labels, names, |label| Some(label.to_owned()))
        .or_else(|| match_by(labels, names, |label| Some(spelling(label))))
        .or_else(|| match_by(labels, names, number));
    matched.unwrap_or_else(|| {
        if seem_reordered(labels, names) {
            repairs.remark(format!(
                "{what}s are matched by position, though their labels suggest another order"
            ));
        }
        (0..names.len()).collect()
    })
}

/// The positions, if `key` pairs every label with a name of its own.
fn match_by<K: Eq + Hash>(
    labels: &[&str],
    names: &[String],
    key: fn(&str) -> Option<K>,
) -> Option<Vec<usize>> {
    let keyed = names.iter().enumerate().map(|(position, name)| Some((key(name)?, position)));
    let mut unused = keyed.collect::<Option<FxHashMap<_, _>>>()?;
    let positions = labels.iter().map(|label| unused.remove(&key(label)?)).collect::<Option<Vec<_>>>()?;
    (positions.len() == names.len()).then_some(positions)
}

fn seem_reordered(labels: &[&str], names: &[String]) -> bool {
    if let Some(numbers) = labels.iter().map(|label| number(label)).collect::<Option<Vec<_>>>() {
        return !numbers.is_sorted();
    }
    let positions: FxHashMap<_, _> = names.iter().map(|name| spelling(name)).zip(0..).collect();
    labels.iter().zip(0..).any(|(label, at)| positions.get(&spelling(label)).is_some_and(|&name| name != at))
}

/// `T_0`, `t0` and `T 0` are spelt alike.
fn spelling(label: &str) -> String {
    label.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The number that ends a label, as in `Task 7`.
fn number(label: &str) -> Option<u64> {
    label[label.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
}
