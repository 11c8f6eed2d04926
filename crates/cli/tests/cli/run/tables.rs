//! Joins, settings files and optional files, through the command.

use serde_json::json;

use super::Folder;

#[test]
fn a_dry_run_shows_what_each_task_gathers_and_the_run_has_just_that() {
    let folder = Folder::with(
        "items = { plants = { csv = 'plants.csv' } }",
        "{ name = 'read', each = { csv = 'lanes.csv' }, outputs = ['{item.plant}{item.lane}'], run = 'echo {outputs} > {outputs}' },
         { name = '{item.soil}', each = { items = 'plants', by = 'soil' }, inputs = ['{item.plant}{item.lane}'],
           outputs = ['{item.soil}'], run = '(echo {item.plant}; cat {inputs}) > {outputs}' }",
    );
    folder.write("plants.csv", "plant,soil\nfern,wet\ncactus,dry\nmoss,wet\n");
    folder.write("lanes.csv", "Plant;Lane\r\nmoss;1\r\n#fern;0\r\nfern;1\r\ncactus;1\r\n");
    let dry = folder.run(&["--dry-run", "--gathers"]).exits(0).says("1 row that begins with # is skipped");
    let expected = json!([
        { "template": "{item.plant}{item.lane}", "values": ["moss1", "fern1"] },
        { "template": "{item.plant}", "values": ["moss", "fern"] },
    ]);
    assert_eq!(dry.task("wet")["gathers"], expected);
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("wet"), "moss fern\nmoss1\nfern1\n");

    folder.write("plants.csv", "plant,soil\nfern,wet\ncactus,dry\nmoss,wet\nivy,dry\n");
    folder.run(&[]).exits(2).says("row 5 of plants.csv has no partner in lanes.csv");
}

const GATHER: &str =
    "{ name = 'all', inputs = ['{item.id}.n'], optional = ['{item.id}.n'], outputs = ['all'],
                        run = '(echo {item.id}; cat {inputs}) > all' }";

#[test]
fn an_optional_output_need_not_be_written() {
    let folder = Folder::new(&format!(
        "{{ name = 'w', each = [{{ id = 'a' }}, {{ id = 'b' }}], inputs = ['{{item.id}}.in'], outputs = ['{{item.id}}.n'],
            optional = ['{{item.id}}.n'], run = 'if [ -s {{inputs}} ]; then cp {{inputs}} {{outputs}}; fi' }}, {GATHER}"
    ));
    folder.write("a.in", "1\n");
    for (text, expected) in [("", "a\n1\n"), ("2\n", "a b\n1\n2\n"), ("", "a\n1\n")] {
        folder.write("b.in", text);
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("all"), expected);
        assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "w[a] w[b] all");
    }
}
