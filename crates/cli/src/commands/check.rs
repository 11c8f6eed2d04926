//! `hetsched check`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use taskgraph::Plan;

use crate::exit::{FAILED, Outcome};
use crate::report::Subject;
use crate::{input, report};

/// Violations shown to a person. JSON has them all.
const SHOWN: usize = 20;

/// Check a plan, from any source, against its problem
#[derive(Debug, clap::Args)]
#[command(mut_arg("file", |file| file.index(1).required(true).default_value(None)))]
pub struct Args {
    #[command(flatten)]
    input: input::Args,
    /// The plan, in the JSON that `hetsched plan --json` prints
    #[arg(index = 2)]
    plan: PathBuf,
    #[command(flatten)]
    report: report::Args,
}

pub fn main(args: Args, json: bool) -> Outcome {
    let mut loaded = args.input.load_here()?;
    args.report.check(&args.input, &mut loaded)?;
    args.report.check_apart_from(&args.plan)?;
    let commands = if args.report.wants_page() { loaded.commands()? } else { Vec::new() };
    let problem = &loaded.problem;
    let (plan, violations) = match formats::read_plan(&args.plan)?.resolve(problem) {
        Ok(plan) => {
            let violations = plan.violations(problem);
            (Some(plan), violations)
        }
        Err(violation) => (None, vec![violation]),
    };
    let violations: Vec<_> = violations.iter().map(ToString::to_string).collect();
    let (valid, makespan) = (violations.is_empty(), plan.as_ref().map(Plan::makespan));
    if let Some(plan) = plan.filter(|_| valid) {
        let plan = loaded.mark_assumed(plan);
        args.report.write(&args.input, Subject { commands: &commands, ..Subject::new(problem, &plan) })?;
    }

    let report = match makespan {
        _ if json => json!({ "valid": valid, "makespan": makespan, "violations": violations }).to_string(),
        Some(makespan) if valid => format!("valid, makespan {makespan}"),
        _ => {
            let shown = violations.iter().take(SHOWN).map(|violation| format!("\n  {violation}"));
            let more =
                (violations.len() > SHOWN).then(|| format!("\n  and {} more", violations.len() - SHOWN));
            format!("invalid:{}", shown.chain(more).collect::<String>())
        }
    };
    let printed = writeln!(std::io::stdout(), "{report}");
    if !valid {
        // The verdict outranks a closed pipe, which would otherwise count as success.
        return Ok(ExitCode::from(FAILED));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}
