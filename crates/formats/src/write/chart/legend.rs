//! Which tasks share a colour, and how their names are shortened.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use taskgraph::{Problem, TaskId};

/// From Paul Tol's "light" scheme, which needs no telling red from green. Dark text reads on each.
const FILLS: [&str; 8] =
    ["#77aadd", "#ee8866", "#eedd88", "#44bb99", "#99ddff", "#ffaabb", "#bbcc33", "#aaaa00"];
const OTHER_FILL: &str = "#b8bcc4";

/// A shorter path may be part of the name, as in `v1.2`.
const SHORTEST_PATH_PREFIX: usize = 9;
/// Words joined by `_`, `-` or spaces are left out only where they would crowd out the rest.
const SHORTEST_WORD_PREFIX: usize = 20;

/// A colour for each of the task types that cost most. It depends on the problem alone, so that
/// two plans, or a plan and its run, can be compared.
#[derive(Debug)]
pub struct Legend<'a> {
    /// Each colour's name and fill, in the graph's order.
    pub entries: Vec<(String, &'static str)>,
    /// For each task, its entry.
    pub entry_of: Vec<u8>,
    /// The leading words that all names share, which labels leave out.
    pub prefix: &'a str,
}

struct Family<'a> {
    name: Cow<'a, str>,
    /// Whether every task has the type of the first.
    is_one_type: bool,
    first: TaskId,
    seconds: f64,
}

impl<'a> Legend<'a> {
    /// Groups a problem's tasks.
    pub fn new(problem: &'a Problem) -> Self {
        let (mut families, mut known) = (Vec::new(), FxHashMap::default());
        let mut family_of = vec![0; problem.task_count()];
        for &task in problem.topological_order() {
            let index = *known.entry(family_name(problem, task)).or_insert_with_key(|name| {
                families.push(Family { name: name.clone(), is_one_type: true, first: task, seconds: 0.0 });
                families.len() - 1
            });
            family_of[task.index()] = index;
            families[index].is_one_type &=
                problem.task_type(task) == problem.task_type(families[index].first);
            families[index].seconds += problem.costs(task).map(|(_, cost)| cost).fold(0.0, f64::max);
        }

        let mut coloured: Vec<_> = (0..families.len()).collect();
        coloured.sort_by(|&a, &b| families[b].seconds.total_cmp(&families[a].seconds));
        let mut coloured: Vec<_> = coloured.into_iter().zip(FILLS).collect();
        coloured.sort_unstable();

        let prefix = shared_prefix(problem);
        let name = |family: &Family<'_>| {
            let name = if family.is_one_type { problem.task_type(family.first) } else { &family.name };
            name.strip_prefix(prefix).filter(|rest| !rest.is_empty()).unwrap_or(name).to_owned()
        };
        let mut entries: Vec<_> =
            coloured.iter().map(|&(index, fill)| (name(&families[index]), fill)).collect();
        match &families[..] {
            all if all.len() > FILLS.len() => entries.push(("others".into(), OTHER_FILL)),
            [only] if only.name.len() < 2 => entries[0].0 = "tasks".into(),
            _ => {}
        }
        let entry = |family| coloured.iter().position(|&(index, _)| index == family).unwrap_or(FILLS.len());
        Self { entries, entry_of: family_of.into_iter().map(|family| entry(family) as u8).collect(), prefix }
    }

    /// A task's name or type as labels show it.
    pub fn without_prefix<'n>(&self, name: &'n str) -> &'n str {
        name.strip_prefix(self.prefix).filter(|rest| !rest.is_empty()).unwrap_or(name)
    }

    /// A task's fill.
    pub fn fill(&self, task: TaskId) -> &'static str {
        self.entries[usize::from(self.entry_of[task.index()])].1
    }
}

/// A task's type or, if it states none, its name without its numbers: `scan_3_b_12` is a `scan_#_b`.
fn family_name(problem: &Problem, task: TaskId) -> Cow<'_, str> {
    let name = problem.task_type(task);
    // A type that is some task's name, as an earlier attempt's is, goes with that task.
    if name != problem.task_name(task)
        && problem.task_id(name).is_none_or(|named| problem.task_type(named) != name)
    {
        return name.into();
    }
    let stem = name.trim_end_matches(|c: char| !c.is_alphabetic());
    // Pegasus numbers its tasks as in `mAdd_ID0000033`.
    let words = stem.strip_suffix("_ID").unwrap_or(stem).split(|c: char| c.is_ascii_digit());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("#").into()
}

/// What all names start with, up to a separator.
fn shared_prefix(problem: &Problem) -> &str {
    let mut names = problem.tasks().map(|task| problem.task_name(task));
    let first = names.next().unwrap_or_default();
    let shared = names.fold(first.len(), |shared, name| {
        first.bytes().zip(name.bytes()).take(shared).take_while(|(a, b)| a == b).count()
    });
    let leaves_a_word = |end: usize| first[end..].contains(char::is_alphabetic);
    let is_cut = |end: usize| match first.as_bytes()[end - 1] {
        b'.' | b'/' | b':' => end >= SHORTEST_PATH_PREFIX && end < first.len(),
        b'_' | b'-' | b' ' => end >= SHORTEST_WORD_PREFIX && leaves_a_word(end),
        _ => false,
    };
    (1..=shared)
        .rfind(|&end| is_cut(end))
        .filter(|_| problem.task_count() > 1)
        .map_or("", |end| &first[..end])
}
