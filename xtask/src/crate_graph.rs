//! Holds the tables of crates in `docs/architecture.md` to the manifests.

use std::collections::{BTreeMap, BTreeSet};

use bench_support::workspace::root;

use crate::packages;

type Uses = BTreeMap<String, BTreeSet<String>>;

fn reaches(uses: &Uses, from: &str, to: &str) -> bool {
    uses[from].iter().any(|next| next == to || reaches(uses, next, to))
}

fn folder(package: &str) -> Option<String> {
    let name = if package == "hetsched" { package } else { package.strip_prefix("hetsched-")? };
    Some(name.into())
}

#[test]
fn the_architecture_page_has_the_true_graph() {
    let mut uses = Uses::new();
    for package in packages::all().unwrap() {
        let needed = package.dependencies.iter().filter(|dependency| dependency.kind.is_none());
        if let Some(name) = folder(&package.name) {
            uses.insert(name, needed.filter_map(|dependency| folder(&dependency.name)).collect());
        }
    }
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    for (name, direct) in &uses {
        let needed = direct.iter().filter(|used| !direct.iter().any(|other| reaches(&uses, other, used)));
        let cell = String::from_iter(needed.map(|used| format!(" `{used}`"))).replace("` `", "`, `");
        let row = format!("\n| `{name}` |{cell} |");
        let position = page.find(&row).unwrap_or_else(|| panic!("no row begins with {row}"));
        let is_above = |used: &String| page[..position].contains(&format!("\n| `{used}` |"));
        assert!(direct.iter().all(is_above), "`{name}` stands above a crate that it uses");
    }
}
