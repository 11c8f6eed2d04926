use super::*;

fn filled(template: &str, shell: &str, value: &str) -> Result<String, Error> {
    let parts =
        template.split("{item}").flat_map(|text| [Part::Values(vec![value]), Part::Text(text.into())]);
    fill(&Vec::from_iter(parts.skip(1)), shell == "bash")
}

fn printed(template: &str, shell: &str, value: &str) -> String {
    let line = filled(template, shell, value).unwrap();
    let output = std::process::Command::new(shell).args(["-c", &line]).output().unwrap();
    assert!(output.status.success(), "{line}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn any_value_arrives_as_one_word_whatever_the_quotes_around_it() {
    let templates = [
        "printf '<%s>' {item}",
        "printf '<%s>' \"{item}\"",
        "printf '<%s>' '{item}'",
        "printf %s \"$(printf '<%s>' {item})\"",
        "printf %s \"`printf '<%s>' {item}`\"",
        "# it's {item}\nprintf '<%s>' {item} # don't",
        ": \\' \"'\" '\"' $((1 << 2)); printf '<%s>' {item}",
        "cat <<END >/dev/null\nit's\nEND\nprintf '<%s>' {item}",
        "printf %s \"$(cat <<-END\n\t<{item}>\n\tEND\n)\"",
        "e=; printf '<%s>' $e{item}",
        "printf '<%s>' {item}>&1",
        "printf %s \"$(case 1 in 2) :;; 1) printf '<%s>' {item};; esac)\"",
        "printf %s \"$(case 1 in (1) echo case >/dev/null\nesac)<{item}>\"",
        "case {item} in {item}) printf '<%s>' {item};; esac",
    ];
    let bash_only = [
        "printf %s $'<{item}>'",
        ": $'it\\'s'; printf '<%s>' {item}",
        "((1 << 2)); [[ {item} == {item} ]] && cat <(printf '<%s>' {item})",
        "printf %s \"$(cat <<< '<'{item}'>')\"",
    ];
    let values = ["a", "2", "END", "", "a  b", "it's", "\"", "$(echo x)`echo y`", "*", "a\nb", "\\", "é;#"];
    let in_bash = templates.into_iter().chain(bash_only).map(|template| (template, "bash"));
    for (template, shell) in templates.into_iter().map(|template| (template, "sh")).chain(in_bash) {
        for value in values {
            assert_eq!(printed(template, shell, value), format!("<{value}>"), "{template}");
        }
    }
}

#[test]
fn a_plain_value_keeps_the_line_readable() {
    assert_eq!(filled("gzip {item}", "sh", "in/a.txt").unwrap(), "gzip in/a.txt");
    assert_eq!(printed("echo $(({item} * (1 + {item})))", "sh", "3"), "12\n");
    assert!(filled("echo $(({item}))", "bash", "a[$(touch hit)]").is_err());
}

#[test]
fn bytes_that_are_no_text_reach_a_command_of_bash() {
    let value = b"\xe9'\\ a\xff1";
    for [before, after] in [["printf %s ", ""], ["printf %s \"", "\""], ["printf %s '", "'"]] {
        let parts = [Part::Text(before.into()), Part::Values(vec![value]), Part::Text(after.into())];
        let line = fill(&parts, true).unwrap();
        assert_eq!(std::process::Command::new("bash").args(["-c", &line]).output().unwrap().stdout, value);
        assert!(fill(&parts, false).is_err());
    }
}

#[test]
fn a_quoted_here_document_takes_a_value_unless_it_could_end_there() {
    let template = "cat <<'END'\n{item}\nEND";
    assert_eq!(printed(template, "sh", "$(x) it's"), "$(x) it's\n");
    for value in ["END", "a\nEND\nb"] {
        assert!(filled(template, "sh", value).is_err());
    }
}
