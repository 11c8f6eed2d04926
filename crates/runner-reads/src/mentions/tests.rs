use super::Mentions;

fn of(line: &str) -> Mentions {
    let mut mentions = Mentions::default();
    mentions.add_line(line);
    mentions
}

#[test]
fn words_are_what_the_shell_would_pass() {
    for (line, words) in [
        ("sh fit.sh > out 2>&1", "fit.sh|sh"),
        (r#"a 'b c' "d"e f\ g -h --i=j @k l,m"#, "@k|a|b c|de|f g|j|k|l|l,m|m"),
        ("K=v a < in # not this\nb \\\n c", "K=v|a|b|c|in|v"),
        ("a $X/$Y *.txt x$(b `c`) <(d) /dev/null /dev/shm/e", "/dev/shm/e|a|b|c|d"),
        ("if [ -e a ]; then b; fi; for f in c d; do e $f; done", "a|b|c|d|e"),
        ("a <<'E' b\nnot this\nE\nc <<< nor", "a|b|c"),
        ("_hs1='it'\\''s'; S=run; a \"$_hs1\" ${S}.py $PWD/b", "./b|a|it's|run|run.py"),
        ("env bash -ec 'a b > c' d; eval 'e f'", "a|b|bash|d|e|env|eval|f"),
        ("(cd x; a; cd y && b /c); d", "/c|d|x/a|x/y/b"),
        ("test a && cd x; b", "a|b|test|x/b"),
        ("case $1 in a) b;; esac; c", "a|b|c|in"),
    ] {
        assert_eq!(of(line).words.join("|"), words, "{line}");
    }
}

#[test]
fn a_path_may_begin_with_the_home_folder() {
    let Ok(home) = std::env::var("HOME") else { return assert_eq!(of("~/a").words, [""; 0]) };
    assert_eq!(of(r#"~/a "$HOME"/b '~/c'"#).words, [format!("{home}/a"), format!("{home}/b"), "~/c".into()]);
}

#[test]
fn redirections_and_tee_are_writes() {
    let mentions = of("a >b 2>>c &> 'd e' | tee -a f >(g > h) >&2; cd x; i >| j");
    assert_eq!(mentions.written, ["b", "c", "d e", "f", "h", "x/j"]);
    assert_eq!(mentions.words, ["a", "g", "x/i"]);
}

#[test]
fn variables_are_those_that_come_from_the_environment() {
    for (line, variables) in [
        (r#"a $A "${B}x" '$no' \$no ${C:-$D} ${#E} $1 $$ $((F + 0x1f * $G))"#, "A B C D E F G"),
        ("a $HOME $PATH $SLURM_JOB_ID $HETSCHED_TASK $TMPDIR", ""),
        ("A=1; export B=$B; C=1 c $C; for d in x; do read e; f $A $d $e; done", "B C"),
        ("if a; then A=1; fi; b $A", "A"),
        ("a <<E\n$A\nE\nb <<'E'\n$no\nE\n# $no", "A"),
        (r#"awk '{print $NF}' | sh -c 'a $A' | b "$(c $B)""#, "A B"),
    ] {
        assert_eq!(of(line).variables.join(" "), variables, "{line}");
    }
}

#[test]
fn arguments_are_not_expanded_unless_they_are_a_shells_line() {
    let mut mentions = Mentions::default();
    mentions.add_args(&["python", "a b.py", "$no", "--in=c"]);
    mentions.add_args(&["/bin/sh", "-c", "d $E"]);
    assert_eq!(mentions.words, ["$no", "/bin/sh", "a b.py", "c", "d", "python"]);
    assert_eq!(mentions.variables, ["E"]);
}

#[test]
fn any_text_is_read_to_its_end() {
    let pieces =
        Vec::from_iter("$ ( ) { } ' \" ` \\ < > & | ; # = ~/ a é 1 \n sh -c cd eval".split(' ').chain([" "]));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let line = String::from_iter((0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]));
        assert!(of(&line).words.iter().all(|word| !word.is_empty() && !word.contains('\0')), "{line}");
    }
    for opening in ["$(", "( ", "${a:-", "\"$((", "A=$A$A.;"] {
        of(&opening.repeat(20_000));
    }
}
