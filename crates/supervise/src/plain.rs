//! Lines that need no shell.

use std::ffi::OsString;

/// Words that mean something else to the shell than a program of that name would.
const SHELL_WORDS: &str = ". : alias bg break case cd command continue do done echo elif else esac eval exec \
    exit export fc fg fi for getopts hash if jobs kill local printf pwd read readonly return set shift source \
    test then time times trap type ulimit umask unalias unset until wait while \
    builtin caller coproc declare enable function help history let logout select shopt suspend typeset";

/// The words of a line that the shell would only split and run.
pub(crate) fn words(line: &str, is_bash: bool) -> Option<Vec<OsString>> {
    let words: Vec<_> = line.trim_matches([' ', '\n']).split(' ').filter(|word| !word.is_empty()).collect();
    let (&program, args) = words.split_first()?;
    if program.contains('=') || !words.iter().all(|word| is_plain(word)) {
        return None;
    }
    // Bash's `echo` and the program differ only in their options.
    let is_plain_echo = is_bash && program == "echo" && !args.iter().any(|arg| arg.starts_with('-'));
    if !is_plain_echo && SHELL_WORDS.split_ascii_whitespace().any(|word| word == program) {
        return None;
    }
    Some(words.into_iter().map(OsString::from).collect())
}

fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_alphanumeric() || "_-./+,:@%=".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_with_no_shell_syntax_skips_the_shell() {
        assert_eq!(words(" dd  if=a of=b/c.txt\n", false).unwrap(), ["dd", "if=a", "of=b/c.txt"]);
        for line in ["", "A=1 env", "cd x", "echo -e x", "a > b", "a\nb", "a $X", "a ~", "a *", "a #b", "! a"]
        {
            assert_eq!(words(line, true), None, "{line}");
        }
    }
}
