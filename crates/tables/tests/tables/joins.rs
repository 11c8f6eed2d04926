use tables::{Error, Gather, Side, Table, Texts, check_contradictions, check_partners};

use crate::{listed, table};

fn labels(table: &Table) -> String {
    Vec::from_iter(table.rows().map(|row| row.label())).join(" ")
}

fn whole(table: &Table) -> Side<'_> {
    Side { rows: table, unfiltered: table }
}

#[test]
fn a_join_adds_columns_and_keeps_the_order_of_both() {
    let samples = table("s", "Sample,soil\nb,dry\na,wet\n");
    let lanes = table("l", "sample,lane\na,1\nb,1\na,2\n");
    let joined = lanes.join(&samples, &[]).unwrap();
    assert_eq!(listed(&joined, &["sample", "lane", "soil"]), "a/1/wet b/1/dry a/2/wet");
    assert_eq!(labels(&joined), labels(&lanes));
    assert_eq!(listed(&samples.join(&lanes, &[]).unwrap(), &["sample", "lane"]), "b/1 a/1 a/2");
}

#[test]
fn a_column_that_a_join_does_not_compare_is_an_error_only_if_it_differs_and_is_used() {
    let joined = table("l", "id,note\na,x\n").join(&table("s", "id,note,k\na,y,1\n"), &["id"]).unwrap();
    assert_eq!(listed(&joined, &["k"]), "1");
    let error = joined.usable_column("note").unwrap_err();
    assert_eq!(error.to_string(), "`note` is `x` in row 2 of l, but `y` in row 2 of s");
}

#[test]
fn a_product_and_a_fill() {
    let k = Table::of_column("k", &Texts::from_iter(["21", "31"]), true);
    let rows = table("s", "id,lane\na,\nb,2\n").product(&k).unwrap().fill("lane", "1").fill("kit", "x");
    assert_eq!(listed(&rows, &["id", "lane", "k", "kit"]), "a/1/21/x a/1/31/x b/2/21/x b/2/31/x");
    assert_eq!(labels(&rows), "a,k=21 a,k=31 b,k=21 b,k=31");
    assert!(rows.product(&k).is_err());
}

#[test]
fn a_result_past_the_limit_is_refused_before_it_is_built() {
    let wide = |name| {
        Table::of_column(name, &Texts::from_iter((0..10_000).map(|n| n.to_string())), true).fill("k", "1")
    };
    assert_eq!(wide("a").join(&wide("b"), &[]).unwrap_err(), Error::TooLarge(100_000_000));
}

#[test]
fn a_group_has_the_columns_that_are_the_same_throughout() {
    let groups = table("s", "lane,id,strand\n1,a,fw\n1,b,rv\n2,a,fw\n").group_by(&[1]);
    let summary = groups.summary();
    assert_eq!(Vec::from_iter(summary.columns()), ["id", "strand"]);
    assert_eq!(labels(&summary), "a b");
    assert_eq!(groups.members(0), [0, 2]);
    assert_eq!(
        groups.check_constant(0).unwrap_err().to_string(),
        "`lane` is `1` in row 2 of s, but `2` in row 4 of s"
    );
}

#[test]
fn parts_of_one_table_are_gathered_in_its_order() {
    let all = table("s", "id,ends\nk1,two\nk2,one\nk3,two\n");
    let parts = ["two", "one"].map(|ends| all.filter(|row| row.get("ends") == Some(ends)));
    let gather = Gather::new(None, &parts, &["id"]).unwrap();
    assert_eq!(
        Vec::from_iter(gather.of(&[]).into_iter().flat_map(|found| found.cells())),
        ["k1", "k2", "k3"]
    );
}

#[test]
fn rows_that_would_be_lost_are_named() {
    let samples = table("s", "id,soil\na,wet\nb,dry\n");
    let lanes = table("l", "id,lane,soil\na,1,wet\na,2,dry\n");
    let error = check_contradictions(whole(&samples), &lanes, &["id", "lane"]).unwrap_err();
    assert_eq!(error.to_string(), "`soil` is `wet` in row 2 of s, but `dry` in row 3 of l");
    let error = check_partners(&samples, &[whole(&lanes)]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "row 3 of s has no partner in l: no row there has `id` = `b` and `soil` = `dry`"
    );

    let first = Side { rows: &lanes.select(&[0]), unfiltered: &lanes };
    assert_eq!(check_contradictions(first, &lanes, &["id"]), Ok(()));
    assert_eq!(check_partners(&lanes, &[first]), Ok(()));
}
