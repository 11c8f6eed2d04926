//! The value of `each`: where items come from, and what is done to them.

/// Values without fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Each {
    /// `each = ["a", "b", 3]`; numbers are kept as text.
    List(Vec<String>),
    /// `each = { from = 1, to = 10, step = 3 }`.
    Range {
        /// The first item.
        from: i64,
        /// The highest item allowed, itself included; not below `from`.
        to: i64,
        /// The distance between items; at least 1.
        step: u64,
    },
    /// A range's `from`, `to` and `step`, of which some are placeholders.
    OpenRange([String; 3]),
    /// `each = "videos/*.mp4"`.
    Glob(String),
}

impl Each {
    /// The range with this `from`, `to` and `step`.
    ///
    /// # Errors
    /// If one is no whole number, or they give no item.
    pub fn range(bounds: &[String; 3]) -> Result<Self, String> {
        let number = |key: &str, text: &str| {
            text.trim().parse::<i64>().map_err(|_| format!("`{key}` is `{text}`, and must be a whole number"))
        };
        let from = number("from", &bounds[0])?;
        let to = number("to", &bounds[1])?;
        let step = number("step", &bounds[2])?;
        if to < from {
            return Err(format!("the range ends at {to}, before it starts at {from}"));
        }
        if step < 1 {
            return Err("`step` must be at least 1".into());
        }
        Ok(Self::Range { from, to, step: step.unsigned_abs() })
    }
}

/// A set of items. The keys apply to the source in the order that they stand here.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Items {
    /// Where they come from.
    pub source: Source,
    /// The key `rename`: columns, each with its new name.
    pub rename: Vec<(String, String)>,
    /// The key `join`: sets whose columns are added.
    pub joins: Vec<Join>,
    /// The key `grid` beside another source: every row goes with every combination.
    pub grid: Vec<(String, Each)>,
    /// The key `fill`: for each field, the value of cells that are empty or missing.
    pub fill: Vec<(String, String)>,
    /// The key `where`.
    pub filter: Vec<Condition>,
    /// The key `by`: if not empty, there is one item for each distinct value of these fields.
    pub by: Vec<String>,
    /// The key `exact`: fields of `where` and `by` whose values may differ only in letter case or Unicode form.
    pub exact: Vec<String>,
}

impl From<Source> for Items {
    fn from(source: Source) -> Self {
        Self {
            source,
            rename: vec![],
            joins: vec![],
            grid: vec![],
            fill: vec![],
            filter: vec![],
            by: vec![],
            exact: vec![],
        }
    }
}

/// Where a set of items comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A list, range or pattern, whose items have no fields.
    Plain(Each),
    /// `{ csv = "samples.csv" }`.
    Sheet(String),
    /// `{ grid = { lr = [0.1, 0.01] } }`: each field with a list or a range.
    Grid(Vec<(String, Each)>),
    /// `[{ sample = "a" }, { sample = "b" }]`.
    Tables(Vec<Vec<(String, String)>>),
    /// `{ match = "reads/{sample}.fq" }`.
    Match(String),
    /// `{ items = "samples" }`: a set of [`Pipeline::items`](crate::Pipeline::items).
    Named(String),
}

/// One entry of `join`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Join {
    /// The name of a set in `[items]`.
    pub items: String,
    /// The columns that must agree; if it does not say, all that both have.
    pub on: Option<Vec<String>>,
}

/// One entry of `where` or `when`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The field or parameter.
    pub name: String,
    /// It must have one of these values.
    pub values: Vec<String>,
    /// Whether it must have none of them instead.
    pub is_negated: bool,
}
