//! DOT's statements, with Graphviz's rules for defaults, subgraphs and repeated edges.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::{AttributeReader, Attributes, Owner};
use super::label::Label;
use super::lexer::{Lexer, Token};
use crate::error::Fault;
use crate::foreign::repairs::Repairs;

const MAX_DEPTH: usize = 32;

/// A position in [`Digraph::nodes`].
type NodeId = u32;
/// A position in [`Parser::subgraphs`].
type SubgraphId = usize;

pub(super) struct Digraph<'a> {
    pub name: Cow<'a, str>,
    pub nodes: Vec<Node<'a>>,
    /// Tail, head and bytes.
    pub edges: Vec<(NodeId, NodeId, f64)>,
    pub labels: Vec<Label>,
    pub repairs: Repairs,
}

pub(super) struct Node<'a> {
    pub id: Cow<'a, str>,
    pub attributes: Attributes,
}

pub(super) fn parse(text: &str) -> Result<Digraph<'_>, Fault> {
    let mut lexer = Lexer::new(text)?;
    let is_strict = lexer.eat("strict")?;
    if lexer.next == Token::Mark("graph") {
        return Err(Fault::at(lexer.here, "this graph is undirected; tasks need a `digraph`"));
    }
    lexer.expect("digraph")?;
    let name = lexer.eat_id()?.unwrap_or_default();
    let mut parser = Parser {
        lexer,
        is_strict,
        attributes: AttributeReader::default(),
        node_ids: FxHashMap::default(),
        nodes: Vec::new(),
        edges: Vec::new(),
        edges_left: crate::foreign::edge_limit(text.len()),
        known_edges: FxHashMap::default(),
        edge_keys: FxHashMap::default(),
        subgraphs: vec![Subgraph::default()],
        subgraph_ids: FxHashMap::default(),
        mentioned: Vec::new(),
    };
    parser.braces(Scope::default())?;
    if parser.lexer.next != Token::End {
        return Err(parser.lexer.unexpected("the end of the file after the graph"));
    }
    let Parser { nodes, edges, attributes: AttributeReader { labels, repairs }, .. } = parser;
    Ok(Digraph { name, nodes, edges, labels, repairs })
}

/// What `node [...]` and `edge [...]` have set.
#[derive(Clone, Copy, Default)]
struct Defaults {
    node: Attributes,
    edge: Attributes,
}

impl Defaults {
    fn or(self, outer: Self) -> Self {
        Self { node: self.node.or(outer.node), edge: self.edge.or(outer.edge) }
    }
}

/// A subgraph outlives its braces: opened again by name, it still has its defaults and its nodes.
#[derive(Default)]
struct Subgraph {
    defaults: Defaults,
    nodes: FxHashSet<NodeId>,
}

/// The pair of braces being read. The default is the graph's own.
#[derive(Clone, Copy, Default)]
struct Scope {
    subgraph: SubgraphId,
    /// Its own defaults, over those of the subgraphs around it.
    defaults: Defaults,
    depth: usize,
}

/// One end of an edge.
enum Operand {
    /// A range of [`Parser::mentioned`].
    Nodes(Range<usize>),
    Subgraph(SubgraphId),
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    is_strict: bool,
    attributes: AttributeReader,
    node_ids: FxHashMap<Cow<'a, str>, NodeId>,
    nodes: Vec<Node<'a>>,
    edges: Vec<(NodeId, NodeId, f64)>,
    edges_left: usize,
    /// The edges that a later statement can name again, by their ends and their `key`.
    known_edges: FxHashMap<(NodeId, NodeId, Option<usize>), (usize, Attributes)>,
    /// Each `key`, numbered so that a long one is not copied for every edge.
    edge_keys: FxHashMap<String, usize>,
    subgraphs: Vec<Subgraph>,
    /// A name means a subgraph only within its parent.
    subgraph_ids: FxHashMap<(SubgraphId, Cow<'a, str>), SubgraphId>,
    /// The nodes named in the current top-level statement.
    mentioned: Vec<NodeId>,
}

impl<'a> Parser<'a> {
    fn braces(&mut self, mut scope: Scope) -> Result<(), Fault> {
        if scope.depth > MAX_DEPTH {
            let message = format!("subgraphs are nested more than {MAX_DEPTH} deep");
            return Err(Fault::at(self.lexer.here, message));
        }
        self.lexer.expect("{")?;
        while !self.lexer.eat("}")? {
            if !self.defaults(&mut scope)? && !self.lexer.eat(";")? {
                self.statement(&scope)?;
            }
            if scope.depth == 0 {
                self.mentioned.clear();
            }
        }
        Ok(())
    }

    /// Reads `node [...]`, `edge [...]` or `graph [...]`, if one comes next.
    fn defaults(&mut self, scope: &mut Scope) -> Result<bool, Fault> {
        let mut new = Defaults::default();
        if self.lexer.eat("node")? {
            new.node = self.attributes.read(&mut self.lexer, Owner::Node)?.0;
        } else if self.lexer.eat("edge")? {
            new.edge = self.attributes.read(&mut self.lexer, Owner::Edge)?.0;
        } else if self.lexer.eat("graph")? {
            self.attributes.read(&mut self.lexer, Owner::Graph)?;
        } else {
            return Ok(false);
        }
        let own = &mut self.subgraphs[scope.subgraph].defaults;
        (*own, scope.defaults) = (new.or(*own), new.or(scope.defaults));
        Ok(true)
    }

    /// Nodes, a subgraph, a chain of edges, or `name = value`.
    fn statement(&mut self, scope: &Scope) -> Result<(), Fault> {
        let start = self.lexer.here;
        let id = self.lexer.eat_id()?;
        if id.is_some() && self.lexer.eat("=")? {
            return self.lexer.id("a value").map(drop);
        }
        let mut operands = Vec::with_capacity(2);
        operands.push(self.operand(id, scope, "a statement or `}`")?);
        while self.lexer.eat("->")? {
            let id = self.lexer.eat_id()?;
            operands.push(self.operand(id, scope, "a node after `->`")?);
        }
        if self.lexer.next == Token::Mark("--") {
            return Err(Fault::at(self.lexer.here, "`--` has no direction; write `->`"));
        }
        self.describe(&operands, scope, start)
    }

    /// Reads the attributes that end a statement, and gives them to its nodes or its edges.
    fn describe(&mut self, operands: &[Operand], scope: &Scope, start: &str) -> Result<(), Fault> {
        let owner = match operands {
            [Operand::Nodes(_)] => Owner::Node,
            [Operand::Subgraph(_)] => Owner::Graph,
            _ => Owner::Edge,
        };
        let (attributes, key) = self.attributes.read(&mut self.lexer, owner)?;
        if let [Operand::Nodes(nodes)] = operands {
            for &node in &self.mentioned[nodes.clone()] {
                let known = &mut self.nodes[node as usize].attributes;
                *known = attributes.or(*known);
            }
        }
        let next_key = self.edge_keys.len();
        let key = key.filter(|_| !self.is_strict).map(|key| *self.edge_keys.entry(key).or_insert(next_key));
        for ends in operands.windows(2) {
            let count = self.count(&ends[0]).saturating_mul(self.count(&ends[1]));
            self.edges_left = self.edges_left.checked_sub(count).ok_or_else(|| {
                Fault::at(start, format!("this adds {count} edges, past the limit for a file of this size"))
            })?;
            if count == 0 {
                continue;
            }
            let heads = self.members(&ends[1]);
            for tail in self.members(&ends[0]) {
                for head in heads.clone() {
                    self.edge(self.mentioned[tail], self.mentioned[head], key, attributes, scope);
                }
            }
        }
        Ok(())
    }

    /// The nodes that start with `id`, or else a subgraph.
    fn operand(&mut self, id: Option<Cow<'a, str>>, scope: &Scope, wanted: &str) -> Result<Operand, Fault> {
        let start = self.mentioned.len();
        if let Some(id) = id {
            self.node(id, scope)?;
            while self.lexer.eat(",")? {
                let id = self.lexer.id("a node after `,`")?;
                self.node(id, scope)?;
            }
            return Ok(Operand::Nodes(start..self.mentioned.len()));
        }
        if !self.lexer.eat("subgraph")? && self.lexer.next != Token::Mark("{") {
            return Err(self.lexer.unexpected(wanted));
        }
        let next = self.subgraphs.len();
        let name = self.lexer.eat_id()?;
        let subgraph =
            name.map_or(next, |name| *self.subgraph_ids.entry((scope.subgraph, name)).or_insert(next));
        if subgraph == next {
            self.subgraphs.push(Subgraph::default());
        }
        let defaults = self.subgraphs[subgraph].defaults.or(scope.defaults);
        self.braces(Scope { subgraph, defaults, depth: scope.depth + 1 })?;
        self.subgraphs[subgraph].nodes.extend(&self.mentioned[start..]);
        Ok(Operand::Subgraph(subgraph))
    }

    fn node(&mut self, id: Cow<'a, str>, scope: &Scope) -> Result<(), Fault> {
        // Graphviz keeps both backslashes of a pair, which leaves no way to end a name with one.
        let id = if id.contains(r"\\") { id.replace(r"\\", r"\").into() } else { id };
        self.mentioned.push(*self.node_ids.entry(id).or_insert_with_key(|id| {
            self.nodes.push(Node { id: id.clone(), attributes: scope.defaults.node });
            (self.nodes.len() - 1) as NodeId
        }));
        while self.lexer.eat(":")? {
            self.lexer.id("a port after `:`")?;
        }
        Ok(())
    }

    fn count(&self, operand: &Operand) -> usize {
        match operand {
            Operand::Nodes(nodes) => nodes.len(),
            Operand::Subgraph(subgraph) => self.subgraphs[*subgraph].nodes.len(),
        }
    }

    /// A range of [`Self::mentioned`] that holds the operand's nodes.
    fn members(&mut self, operand: &Operand) -> Range<usize> {
        match operand {
            Operand::Nodes(nodes) => nodes.clone(),
            Operand::Subgraph(subgraph) => {
                let start = self.mentioned.len();
                self.mentioned.extend(&self.subgraphs[*subgraph].nodes);
                start..self.mentioned.len()
            }
        }
    }

    /// Adds an edge. In a `strict` graph, or under a `key`, one that is there already is changed instead.
    fn edge(&mut self, tail: NodeId, head: NodeId, key: Option<usize>, stated: Attributes, scope: &Scope) {
        let attributes = stated.or(scope.defaults.edge);
        if self.is_strict || key.is_some() {
            match self.known_edges.entry((tail, head, key)) {
                Entry::Occupied(mut known) => {
                    let (edge, attributes) = known.get_mut();
                    *attributes = stated.or(*attributes);
                    self.edges[*edge].2 = attributes.bytes();
                    return;
                }
                Entry::Vacant(new) => new.insert((self.edges.len(), attributes)),
            };
        }
        self.edges.push((tail, head, attributes.bytes()));
    }
}
