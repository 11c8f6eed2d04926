//! Snapshots of each crate's public items, in `xtask/api/`.
//!
//! They are read from rustdoc's pages, which hold just what users can name and need no nightly compiler.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{cargo, run, target};
use regex_lite::Regex;

use crate::packages;

/// Build the docs, and compare each crate's public items with their snapshot
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Rewrite the snapshots. Their diff shows a reviewer what has changed
    #[arg(long)]
    update: bool,
}

pub fn main(args: Args) -> Result<()> {
    let mut doc = cargo();
    doc.args(["doc", "--quiet", "--no-deps", "--workspace", "--all-features"])
        .env("RUSTDOCFLAGS", "-D warnings");
    run(&mut doc)?;
    let mut changed = Vec::new();
    for package in packages::published()?.iter().filter(|package| package.snapshot().exists()) {
        let items = items(&target().join("doc").join(package.library()))?;
        let file = package.snapshot();
        if args.update {
            fs::write(&file, items.iter().map(|item| format!("{item}\n")).collect::<String>())?;
        }
        let kept = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let kept: BTreeSet<_> = kept.lines().map(String::from).collect();
        changed.extend(kept.difference(&items).map(|item| format!("- {}::{item}", package.library())));
        changed.extend(items.difference(&kept).map(|item| format!("+ {}::{item}", package.library())));
    }
    ensure!(
        changed.is_empty(),
        "{}\nthe public API has changed; if that is meant, add --update",
        changed.join("\n")
    );
    println!("api: the docs build, and every crate matches its snapshot");
    Ok(())
}

/// One line for each item, field, variant, method and trait implementation of a crate.
fn items(docs: &Path) -> Result<BTreeSet<String>> {
    let read = |page: &str| {
        fs::read_to_string(docs.join(page)).with_context(|| format!("no {page} in {}", docs.display()))
    };
    let link = Regex::new(r#"<li><a href="([^"\#]+\.html)">([^<]+)</a>"#)?;
    let signature = Regex::new(concat!(
        r#"(?s)<pre class="rust item-decl"><code>(.*?)</code></pre>|<h[34] class="code-header">(.*?)</h[34]>"#,
        r#"|class="structfield section-header">.*?<code>(.*?)</code>"#,
    ))?;
    // What comes from a trait or through `Deref`, and the text of constants, is not the crate's promise.
    let inherited = Regex::new(concat!(
        r#"(?s)<section id="[^"]*" class="[^"]*trait-impl[^"]*">.*?</section>| = &quot;.*?&quot;;"#,
        r#"|<h2 id="deref-methods.*?<h2 id="trait-implementations"|<h2 id="blanket-implementations".*"#,
    ))?;
    let markup = Regex::new(r"(?s)<summary.*?</summary>|<[^>]*>|ⓘ|// (Required|Provided) methods?")?;
    let text = |html: &str| {
        let text =
            markup.replace_all(&html.replace("<div", " <div"), "").replace("&lt;", "<").replace("&gt;", ">");
        text.replace("&amp;", "&").replace("&#39;", "'").split_whitespace().collect::<Vec<_>>().join(" ")
    };

    let mut items = BTreeSet::new();
    let index = read("index.html")?;
    items.extend(
        Regex::new(r"<code>(pub use .*?)</code>")?.captures_iter(&index).map(|found| text(&found[1])),
    );
    for found in link.captures_iter(&read("all.html")?) {
        let (page, name) = (read(&found[1])?, &found[2]);
        let own = inherited.replace_all(&page, "");
        let signatures = signature
            .captures_iter(&own)
            .filter_map(|found| Some(text(found.iter().skip(1).flatten().next()?.as_str())));
        // Which of these the compiler lists changes from one release to the next.
        let unstable = ["Freeze for", "UnsafeUnpin for", "StructuralPartialEq for"];
        let signatures = signatures.filter(|signature| !unstable.iter().any(|name| signature.contains(name)));
        items.extend(signatures.map(|signature| format!("{name}: {signature}")));
    }
    ensure!(!items.is_empty(), "found no items in {}", docs.display());
    Ok(items)
}
