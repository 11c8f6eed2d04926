//! The attributes of nodes and edges that matter to a task graph.

use super::label::Label;
use super::lexer::Lexer;
use crate::error::Fault;
use crate::foreign::repairs::Repairs;
use crate::foreign::{amount, number};

const FLOP_PER_SECOND: f64 = 1e9;

/// One attribute. As in Graphviz, each is set on its own, and an empty value hides a default.
#[derive(Clone, Copy, Default)]
enum Value<T> {
    #[default]
    Unset,
    Empty,
    Given(T),
}

impl<T> Value<T> {
    fn or(self, earlier: Self) -> Self {
        if let Self::Unset = self { earlier } else { self }
    }

    fn given(self) -> Option<T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    weight: Value<f64>,
    size: Value<f64>,
    /// In lower case it may be meant for Graphviz's layout, so it counts last.
    layout_weight: Value<f64>,
    /// These two are positions in [`AttributeReader::labels`].
    label: Value<u32>,
    outside_label: Value<u32>,
}

impl Attributes {
    pub(super) fn or(self, earlier: Self) -> Self {
        Self {
            weight: self.weight.or(earlier.weight),
            size: self.size.or(earlier.size),
            layout_weight: self.layout_weight.or(earlier.layout_weight),
            label: self.label.or(earlier.label),
            outside_label: self.outside_label.or(earlier.outside_label),
        }
    }

    pub(super) fn seconds(self) -> Option<f64> {
        let from_flop = self.size.given().map(|flop| flop / FLOP_PER_SECOND);
        self.weight.given().or(from_flop).or(self.layout_weight.given())
    }

    pub(super) fn bytes(self) -> f64 {
        self.weight.given().or(self.size.given()).or(self.layout_weight.given()).unwrap_or(0.0)
    }

    pub(super) fn label(self, labels: &[Label]) -> Option<&Label> {
        self.label.given().or(self.outside_label.given()).map(|label| &labels[label as usize])
    }
}

/// What a list of attributes describes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Node,
    Edge,
    /// A graph's own `size` is its drawing's.
    Graph,
}

#[derive(Default)]
pub(super) struct AttributeReader {
    pub labels: Vec<Label>,
    pub repairs: Repairs,
}

impl AttributeReader {
    /// Any number of `[...]` lists, and the `key` by which they name an edge.
    pub(super) fn read(
        &mut self,
        lexer: &mut Lexer<'_>,
        owner: Owner,
    ) -> Result<(Attributes, Option<String>), Fault> {
        let (mut attributes, mut edge_key) = (Attributes::default(), None);
        while lexer.eat("[")? {
            while !lexer.eat("]")? {
                let name = lexer.id("an attribute or `]`")?;
                lexer.expect("=")?;
                let is_html = lexer.here.starts_with('<');
                let value = lexer.id("a value")?;
                match (owner, &*name) {
                    (Owner::Graph, _) => {}
                    (Owner::Edge, "key") => edge_key = Some(value.into_owned()),
                    (Owner::Node, "label") => attributes.label = self.label(&value, is_html),
                    (Owner::Node, "xlabel") => attributes.outside_label = self.label(&value, is_html),
                    (_, "weight") => attributes.layout_weight = self.amount(owner, &name, &value)?,
                    _ if name.eq_ignore_ascii_case("weight") => {
                        attributes.weight = self.amount(owner, &name, &value)?;
                    }
                    _ if name.eq_ignore_ascii_case("size") => {
                        attributes.size = self.amount(owner, &name, &value)?;
                    }
                    _ => {}
                }
                if !lexer.eat(",")? {
                    lexer.eat(";")?;
                }
            }
        }
        Ok((attributes, edge_key))
    }

    fn amount(&mut self, owner: Owner, name: &str, value: &str) -> Result<Value<f64>, Fault> {
        if value.is_empty() {
            return Ok(Value::Empty);
        }
        let what = format_args!("`{name}`");
        // SimGrid gives a negative size to an edge that only orders its tasks.
        if owner == Owner::Edge && value.starts_with('-') && number(value, what)? < 0.0 {
            self.repairs.count("negative edge sizes count as 0", value);
            return Ok(Value::Given(0.0));
        }
        amount(value, what).map(Value::Given)
    }

    fn label(&mut self, value: &str, is_html: bool) -> Value<u32> {
        let Some(label) = Label::new(value, is_html) else { return Value::Empty };
        self.labels.push(label);
        Value::Given(self.labels.len() as u32 - 1)
    }
}
