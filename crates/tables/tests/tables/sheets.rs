use tables::sheet;

use crate::listed;

fn read(bytes: impl AsRef<[u8]>, wanted: &[&str]) -> String {
    listed(&sheet::read(bytes.as_ref(), "s.csv", wanted).unwrap().table, wanted)
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let texts = [
        "sample,read_1\n007,a b.fq\nx,\"c,d;e.fq\"\n",
        "sample,read_1\r007,a b.fq\rx,\"c,d;e.fq\"",
        "\u{feff}Sample;Read 1\r\n007;a b.fq\r\n;\r\nx;\"c,d;e.fq\"",
        "Samples, March\n\nSAMPLE\tread-1\t\n007 \t a b.fq\t\n\n# later\nx\tc,d;e.fq\n",
        "sep=;\nsample;read_1\n007;a b.fq\nsample;read_1\nx;\"c,d;e.fq\"\n",
        "\"sep=:\"\r\nsample:read_1\r\n007:a b.fq\r\nx:c,d;e.fq\r\n",
        "sample|read_1\n007|a b.fq\nx|c,d;e.fq\n",
        "#Sample\tRead (1)\n#q2:types\tcategorical\n007\ta b.fq\n  # it's,\"open\nx\tc,d;e.fq\n",
        "#read_1,sample\nsample,read_1\n007,a b.fq\n#y,z\n\"# a, b\",\nx,\"c,d;e.fq\"\n",
        "##format=1\n# sample and read_1\n,sample,read_1\n,007,a b.fq\n,x,\"c,d;e.fq\"\n",
    ];
    for text in texts {
        assert_eq!(read(text, &["sample", "read_1"]), "007/a b.fq x/c,d;e.fq", "{text}");
        let marked = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        let utf16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(read(utf16, &["sample", "read_1"]), "007/a b.fq x/c,d;e.fq", "{text}");
    }
}

#[test]
fn the_table_is_the_section_that_has_the_columns_in_use() {
    let settings = String::from_iter((0..80).map(|n| format!("Setting{n},1,\n")));
    let padded = format!(
        "[Header],,\n{settings},,\n[Reads],,\n151,,\n[Convert_Data],,\nSample_ID,Index,Index2\ns1,AC,GT\ns2,CA,TG\n,,\n\
         [Cloud_Settings],,\nVersion,1.0,\n[Cloud_Data],,\nSample_ID,Project,\ns1,p,\n"
    );
    let bare = String::from_iter(padded.lines().flat_map(|line| [line.trim_end_matches(','), "\r\n"]));
    for text in [padded, bare] {
        assert_eq!(read(&text, &["sample_id"]), "s1 s2");
        assert_eq!(read(&text, &["sample_id", "project"]), "s1/p");
        assert_eq!(listed(&sheet::read(text.as_bytes(), "s.csv", &[]).unwrap().table, &["index"]), "AC CA");
    }
}

#[test]
fn notes_are_counted_and_a_quoted_mark_is_text() {
    let sheet = sheet::read(b"# title\nid,k\n#a,1\n\"#b\",2\n # c\n", "s.csv", &["id"]).unwrap();
    assert_eq!(listed(&sheet.table, &["id"]), "#b");
    assert_eq!(sheet.notes, [3, 5]);
    assert_eq!(read("id\na,b\n# later\nc;d\n", &["id"]), "a,b c;d");
}

#[test]
fn every_column_has_a_name_that_works() {
    let table =
        sheet::read("#ID,Conc (ng/µl),%GC,GC?,#\na,b,c,d,e\n".as_bytes(), "s.csv", &["id"]).unwrap().table;
    let names = table.field_names();
    assert_eq!(names, ["id", "conc_ng_μl", "column_3", "column_4", "column_5"]);
    assert_eq!(listed(&table, &Vec::from_iter(names.iter().map(String::as_str))), "a/b/c/d/e");
    assert!(table.usable_column("gc").unwrap_err().to_string().contains("could be `%GC` or `GC?`"));
}

#[test]
fn bytes_that_are_not_text_matter_only_where_they_are_used() {
    let table = sheet::read(b"id;note\r\na;ok\r\nb;5 \xb5l\r\n", "s.csv", &["id"]).unwrap().table;
    assert_eq!(listed(&table, &["id"]), "a b");
    assert_eq!(listed(&table.select(&[0]), &["note"]), "ok");
    assert!(
        table
            .usable_column("note")
            .unwrap_err()
            .to_string()
            .starts_with("`note` in row 3 of s.csv is not UTF-8")
    );
}

#[test]
fn faults_name_their_row() {
    let cases = [
        ("sample,read_1\r\n\r\na,b,c\r\n", "row 3 of s.csv has 3 cells"),
        ("sample,Sample\na,b\n", "row 1 of s.csv has two columns called `Sample`"),
        ("sample,read_1\na,\"b\nc,d\n", "row 2 of s.csv opens a quotation"),
        ("sample,read_1,lane\n\"a\n\",b\nExported in March\n", "row 4 of s.csv has one cell"),
        ("sample,note,k\na,\"5 in,x\nb,\"z\",y\n", "row 2 of s.csv opens a quotation"),
        (
            "sample,k\na,x\n\nsample,k,read_1\nc,x,1\n",
            "row 4 of s.csv is a second header, unlike that in row 1",
        ),
        ("sample,k\na,x\nk,sample\nx,b\n", "row 3 of s.csv is a second header"),
        ("\n", "s.csv is empty"),
        ("PK\x03\x04", "s.csv is a workbook"),
    ];
    for (text, message) in cases {
        let error = sheet::read(text.as_bytes(), "s.csv", &["sample", "read_1"]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
