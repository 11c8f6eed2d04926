//! A Gantt chart as SVG.
//!
//! The light colours are attributes, which every converter understands. A style sheet swaps in
//! the dark ones, and the picture has its own background in case the page around it differs.

mod axis;
mod bars;
mod key;
mod raster;
mod text;

use std::io::{self, BufWriter, Write};

use taskgraph::{Plan, Problem, Status, TaskId, Trace};

use self::axis::Axis;
use self::key::Key;
use self::text::{escaped, fitted, width};
use super::chart::{Chart, Legend};

const WIDTH: f64 = 900.0;
const MARGIN: f64 = 16.0;
const STRIP_TOP: f64 = 36.0;
const STRIP_HEIGHT: f64 = 22.0;
const BANDS_TOP: f64 = 70.0;

const INK: &str = "#1b1f27";
const TEXT: &str = r##"class="text" fill="#1b1f27""##;
const FAINT_TEXT: &str = r##"class="faint" fill="#5c6573""##;
const OUTLINE: &str = r##"class="ink" fill="none" stroke="#1b1f27" stroke-width="2.25""##;
const LINE: &str = r##"class="ink" stroke="#1b1f27" stroke-width="1.25" stroke-opacity=".75""##;
const HELD: &str = r#" fill-opacity=".3""#;
const STOPPED: &str = r#"fill="url(#stopped)""#;
const DEFINITIONS: &str = r##"<style>@media (prefers-color-scheme: dark) {
.page { fill: #14171c } .band { fill: #20252d } .grid { stroke: #353c47 }
.text { fill: #f0f2f5 } .faint { fill: #a0a9b6 } .ink { stroke: #fff }
}</style>
<defs><pattern id="stopped" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
<rect width="2.5" height="6" fill="#fff" fill-opacity=".7"/></pattern></defs>"##;

/// Writes a plan as a Gantt chart in SVG: a lane for each core, a colour for each task type, and
/// the chain `critical`, which may be empty, in bold.
///
/// Bars too small to see are merged, so the file's size does not grow with the number of tasks.
///
/// # Errors
///
/// If `out` fails.
///
/// # Panics
///
/// If `plan` or `critical` is for another problem.
pub fn plan_svg(out: impl Write, problem: &Problem, plan: &Plan, critical: &[TaskId]) -> io::Result<()> {
    let lower_bound = if plan.costs_are_assumed() { 0.0 } else { plan.lower_bound() };
    Picture::new(problem, Chart::of_plan(problem, plan, critical), lower_bound).write(out)
}

/// Writes the tasks that ran as [`plan_svg`] does. Those that failed or were stopped are hatched.
///
/// # Errors
///
/// If `out` fails.
///
/// # Panics
///
/// If `trace` or `critical` is for another problem.
pub fn run_svg(out: impl Write, problem: &Problem, trace: &Trace, critical: &[TaskId]) -> io::Result<()> {
    Picture::new(problem, Chart::of_run(problem, trace, critical), 0.0).write(out)
}

struct Picture<'a> {
    problem: &'a Problem,
    chart: Chart,
    legend: Legend<'a>,
    axis: Axis,
    lower_bound: f64,
}

impl<'a> Picture<'a> {
    fn new(problem: &'a Problem, chart: Chart, lower_bound: f64) -> Self {
        let names = problem.machine().devices().iter().map(|device| width(device.name()));
        let left = MARGIN + names.fold(76.0, f64::max).min(160.0) + 10.0;
        let axis = Axis::new(left, WIDTH - 1.5 * MARGIN, chart.makespan);
        Self { problem, chart, legend: Legend::new(problem), axis, lower_bound }
    }

    fn write(&self, out: impl Write) -> io::Result<()> {
        let out = &mut BufWriter::new(out);
        let (key, key_top) = (self.key(), BANDS_TOP + self.chart.height + 48.0);
        let height = (key_top + key.height() - 4.0).ceil();
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">"#
        )?;
        writeln!(out, "<title>Gantt chart, {}</title>\n{DEFINITIONS}", self.caption())?;
        writeln!(out, r##"<rect class="page" width="{WIDTH}" height="{height}" rx="8" fill="#fff"/>"##)?;
        self.bands(out)?;
        self.times(out)?;
        self.bars(out)?;
        self.chain(out)?;
        key.write(out, self.axis.left, key_top)?;
        writeln!(out, "</svg>")?;
        out.flush()
    }

    fn caption(&self) -> String {
        let makespan = format!("makespan {}", self.axis.label(self.chart.makespan));
        match self.lower_bound {
            0.0 => makespan,
            bound if bound >= self.chart.makespan => format!("{makespan}, optimal"),
            bound => format!("{makespan}, lower bound {}", self.axis.label(bound)),
        }
    }

    fn bands(&self, out: &mut impl Write) -> io::Result<()> {
        let Axis { left, right, .. } = self.axis;
        let label = |y: f64, style: &str, text: &str| {
            let (x, text) = (left - 10.0, escaped(&fitted(text, left - MARGIN - 9.0)));
            format!(r#"<text x="{x:.1}" y="{:.1}" text-anchor="end" {style}>{text}</text>"#, y + 4.0)
        };
        if !self.chart.critical.is_empty() {
            writeln!(out, "{}", label(STRIP_TOP + STRIP_HEIGHT / 2.0, FAINT_TEXT, "critical chain"))?;
        }
        let (mut shapes, mut labelled) = (String::new(), f64::MIN);
        for (device, band) in self.problem.machine().devices().iter().zip(&self.chart.bands) {
            let (top, height) = (BANDS_TOP + band.top, band.height);
            shapes += &format!("M{left:.1} {top:.2}H{right}v{height:.2}H{left:.1}z");
            let (middle, cores) = (top + height / 2.0, u64::from(device.cores()));
            if middle - labelled < 14.0 {
                continue;
            }
            labelled = middle;
            let shift = if (cores > 1 || band.has_coreless) && height >= 26.0 { 7.0 } else { 0.0 };
            writeln!(
                out,
                "{}",
                label(middle - shift, &format!(r#"{TEXT} font-weight="bold""#), device.name())
            )?;
            if shift > 0.0 {
                let shown = if band.lanes < cores { format!("{} of ", band.lanes) } else { String::new() };
                let noun = if device.kind() == "cpu" { "cores" } else { "slots" };
                let note = match (band.has_coreless, band.lanes) {
                    (true, 1) => "1 lane".into(),
                    (true, lanes) => format!("{lanes} lanes"),
                    (false, _) => format!("{shown}{cores} {noun}"),
                };
                writeln!(out, "{}", label(middle + shift, FAINT_TEXT, &note))?;
            }
        }
        writeln!(out, r##"<path class="band" fill="#f2f4f7" d="{shapes}"/>"##)
    }

    fn times(&self, out: &mut impl Write) -> io::Result<()> {
        let (bottom, right) = (BANDS_TOP + self.chart.height, self.axis.right);
        for time in self.axis.ticks() {
            let (x, y, label) = (self.axis.x(time), bottom + 20.0, self.axis.label(time));
            let line = format!("M{x:.1} {BANDS_TOP}V{:.1}", bottom + 6.0);
            writeln!(out, r##"<path class="grid" stroke="#d9dde3" d="{line}"/>"##)?;
            writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" text-anchor="middle" {FAINT_TEXT}>{label}</text>"#)?;
        }
        writeln!(out, r#"<text x="{right}" y="24" text-anchor="end" {TEXT}>{}</text>"#, self.caption())
    }

    fn key(&self) -> Key {
        let Self { chart, legend, .. } = self;
        let mut key = Key::new(self.axis.right - self.axis.left);
        legend.entries.iter().for_each(|(name, fill)| key.bar(name, &format!(r#"fill="{fill}""#)));
        if let Some(bar) = chart.bars.iter().find(|bar| self.is_held(bar)) {
            key.bar("held on the host", &format!(r#"fill="{}"{HELD}"#, legend.fill(bar.task)));
        }
        if chart.spans.iter().flatten().any(|span| span.status != Status::Succeeded) {
            key.hatched("failed or stopped");
        }
        if self.marks_chain() {
            key.bar("critical chain", OUTLINE);
            let x = |time| self.axis.x(time);
            let apart = |pair: &[TaskId]| x(chart.span(pair[1]).start) - x(chart.span(pair[0]).end) > 3.0;
            if chart.critical.windows(2).any(apart) {
                key.line("transfer or wait");
            }
        }
        key
    }
}
