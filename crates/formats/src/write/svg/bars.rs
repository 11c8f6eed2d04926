//! The tasks, and the chain through them.

use std::io::{Result, Write};

use taskgraph::{Status, TaskId};

use super::raster::Raster;
use super::text::{escaped, fitted};
use super::{BANDS_TOP, HELD, LINE, OUTLINE, Picture, STOPPED, STRIP_HEIGHT, STRIP_TOP, WIDTH};
use crate::write::chart::Bar;

/// Beyond this many, bars carry no tooltips and the thin ones are merged.
const MOST_BARS: usize = 3000;
/// A longer chain would cover the chart, and is shown in its strip alone.
const MOST_STEPS: usize = 150;

/// Left, top, width and height.
type Area = [f64; 4];

impl Picture<'_> {
    pub fn marks_chain(&self) -> bool {
        (1..=MOST_STEPS).contains(&self.chart.critical.len())
    }

    /// Whether the bar is for cores that a task holds on its device's host.
    pub fn is_held(&self, bar: &Bar) -> bool {
        bar.device != self.chart.span(bar.task).device
    }

    pub fn bars(&self, out: &mut impl Write) -> Result<()> {
        let in_strip =
            self.chart.critical.iter().map(|&task| (task, self.area(task, STRIP_TOP, STRIP_HEIGHT), false));
        let in_bands = self.chart.bars.iter().map(|bar| (bar.task, self.bar_area(bar), self.is_held(bar)));
        let crowded = self.chart.bars.len() > MOST_BARS;
        let mut raster = Raster::new(WIDTH, BANDS_TOP + self.chart.height);
        let mut single = Vec::new();
        for (task, area, held) in in_strip.chain(in_bands) {
            let succeeded = self.chart.span(task).status == Status::Succeeded;
            if crowded && succeeded && (area[2] < 6.0 || area[3] < 4.0) {
                raster.paint(area, self.legend.entry_of[task.index()]);
            } else {
                single.push((task, area, held));
            }
        }
        (0..).zip(&self.legend.entries).try_for_each(|(entry, (_, fill))| raster.write(out, entry, fill))?;
        single.into_iter().try_for_each(|(task, area, held)| self.bar(out, task, area, held, !crowded))
    }

    fn bar(&self, out: &mut impl Write, task: TaskId, area: Area, held: bool, tooltip: bool) -> Result<()> {
        let (name, span) = (self.problem.task_name(task), self.chart.span(task));
        let (shape, fill) = (rectangle(area), self.legend.fill(task));
        write!(out, r#"{shape} fill="{fill}"{}>"#, if held { HELD } else { "" })?;
        if tooltip {
            let [start, end] = [span.start, span.end].map(|time| self.axis.label(time));
            write!(out, "<title>{}: {start} to {end}</title>", escaped(name))?;
        }
        writeln!(out, "</rect>")?;
        if span.status != Status::Succeeded {
            writeln!(out, r#"{shape} {STOPPED} pointer-events="none"/>"#)?;
        }
        let [x, y, width, height] = area;
        if height >= 13.0 && !held {
            let label = escaped(&fitted(self.legend.without_prefix(name), width - 7.0));
            if !label.is_empty() {
                let (x, y) = (x + 5.0, y + height / 2.0 + 4.0);
                writeln!(out, r#"<text x="{x:.1}" y="{y:.1}">{label}</text>"#)?;
            }
        }
        Ok(())
    }

    /// Outlines the chain's tasks, and joins each to the next.
    pub fn chain(&self, out: &mut impl Write) -> Result<()> {
        if !self.marks_chain() {
            return Ok(());
        }
        let mut areas = vec![None; self.chart.critical.len()];
        for bar in self.chart.bars.iter().filter(|bar| !self.is_held(bar)) {
            if let Some(step) = self.chart.critical.iter().position(|&task| task == bar.task) {
                areas[step].get_or_insert(self.bar_area(bar));
                writeln!(out, "{} {OUTLINE}/>", rectangle(self.bar_area(bar)))?;
            }
        }
        let steps: Vec<_> = areas.into_iter().flatten().collect();
        for (from, to) in steps.iter().zip(steps.iter().skip(1)) {
            let (x0, y0, x1, y1) = (from[0] + from[2], from[1] + from[3] / 2.0, to[0], to[1] + to[3] / 2.0);
            writeln!(out, r#"<path d="M{x0:.1} {y0:.1}L{x1:.1} {y1:.1}" {LINE}/>"#)?;
            if x1 - x0 > 1.0 {
                writeln!(out, r#"<path d="M{x0:.1} {}H{x1:.1}" {LINE}/>"#, STRIP_TOP + STRIP_HEIGHT / 2.0)?;
            }
        }
        Ok(())
    }

    fn bar_area(&self, bar: &Bar) -> Area {
        let (top, height) = self.chart.rows(bar);
        self.area(bar.task, BANDS_TOP + top, height)
    }

    fn area(&self, task: TaskId, top: f64, height: f64) -> Area {
        let span = self.chart.span(task);
        let (left, right) = (self.axis.x(span.start), self.axis.x(span.end));
        [left, top, right - left, height]
    }
}

/// The opening of a `rect`, inset to part it from its neighbours, and never too thin to see.
fn rectangle([x, y, width, height]: Area) -> String {
    let (across, down) = ((width / 8.0).min(0.5), (height / 12.0).min(1.0));
    let (x, y, width, height) = (x + across, y + down, (width - 2.0 * across).max(0.75), height - 2.0 * down);
    let radius = if width.min(height) > 8.0 { r#" rx="2.5""# } else { "" };
    format!(r#"<rect x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}"{radius}"#)
}
