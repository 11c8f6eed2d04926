use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use taskgraph::{Error, Graph, Machine, Problem, TaskId};

/// Nodes are a name and a cost, and edges are bytes.
type Dag = DiGraph<(&'static str, f64), f64, u16>;

fn dag(nodes: &[(&'static str, f64)], edges: &[(u16, u16, f64)]) -> Dag {
    let mut dag = Dag::default();
    for &node in nodes {
        dag.add_node(node);
    }
    dag.extend_with_edges(edges);
    dag
}

fn problem(dag: &Dag) -> Result<Problem, Error> {
    let graph = Graph::from_petgraph(dag, |node| node.0, |node, task| _ = task.cost(node.1), |&bytes| bytes);
    Problem::new(graph, Machine::identical(2))
}

/// Its nodes are not in the order of its edges, and one has no edge.
fn diamond() -> Dag {
    let nodes = [("join", 4.0), ("left", 2.0), ("apart", 5.0), ("right", 3.0), ("fork", 1.0)];
    dag(&nodes, &[(4, 1, 10.0), (4, 3, 20.0), (1, 0, 30.0), (3, 0, 0.0)])
}

#[test]
fn a_node_s_index_becomes_the_id_of_a_task_with_its_name_and_cost() {
    let dag = diamond();
    let problem = problem(&dag).unwrap();
    let device = problem.devices().next().unwrap();
    assert_eq!(problem.task_count(), 5);
    for node in dag.node_indices() {
        let task = TaskId::new(node.index());
        assert_eq!((problem.task_name(task), problem.cost(task, device).unwrap()), dag[node]);
    }
}

#[test]
fn names_and_edges_come_back_as_they_went_in() {
    let back = problem(&diamond()).unwrap().to_petgraph();
    assert_eq!(Vec::from_iter(back.node_weights()), ["join", "left", "apart", "right", "fork"]);
    let ends = |edge: petgraph::graph::EdgeReference<'_, f64>| (edge.source(), edge.target(), *edge.weight());
    let mut edges = Vec::from_iter(back.edge_references().map(ends));
    edges.sort_by_key(|&(from, to, _)| (from, to));
    let expected = [(1, 0, 30.0), (3, 0, 0.0), (4, 1, 10.0), (4, 3, 20.0)];
    assert_eq!(edges, expected.map(|(from, to, bytes)| (NodeIndex::new(from), NodeIndex::new(to), bytes)));
}

#[test]
fn a_cycle_and_a_repeated_name_are_refused_as_in_any_graph() {
    let cycle = dag(&[("a", 1.0), ("b", 1.0)], &[(0, 1, 0.0), (1, 0, 0.0)]);
    let error = problem(&cycle).unwrap_err().to_string();
    assert!(error.ends_with("`a` -> `b` -> `a`"), "{error}");
    let twins = dag(&[("a", 1.0), ("a", 2.0)], &[]);
    assert!(problem(&twins).unwrap_err().to_string().contains("`a`"));
}
