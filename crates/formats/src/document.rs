//! What a file holds.

use taskgraph::{Graph, Link, Machine, Problem};

use crate::Error;

/// Part of the warning of a file that gives no cost at all.
pub(crate) const NO_COSTS: &str = "the file gives no costs, so all cost 0 unless `--cost` gives one";

/// A file, as read. `P` holds a pipeline, for the crate that knows their schema.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Document<P = ()> {
    /// Its tasks; an empty graph for a machine file.
    pub work: Work<P>,
    /// Its devices and links, if it lists devices.
    pub machine: Option<Machine>,
    /// Its `network`, which also serves when the devices come from elsewhere.
    pub network: Option<Link>,
    /// All that was repaired or ignored, in one line.
    pub warning: Option<String>,
    /// The first use of each kind of device in a graph's needs. Only its machine can tell a misspelt one.
    #[doc(hidden)]
    pub kinds: Vec<KindUse>,
}

/// A kind of device, the key whose table names it, and the task that has that key.
pub(crate) type KindUse = (String, &'static str, String);

/// A file's tasks.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each file")]
pub enum Work<P = ()> {
    /// Tasks with costs, ready to plan.
    Graph(Graph),
    /// Tasks of which some have a command, fan out or name files.
    Pipeline(P),
}

impl Document {
    /// The same, as a document that could have held a pipeline.
    pub(crate) fn widened<P: Default>(self) -> Document<P> {
        let work = match self.work {
            Work::Graph(graph) => Work::Graph(graph),
            Work::Pipeline(()) => Work::Pipeline(P::default()),
        };
        Document {
            work,
            machine: self.machine,
            network: self.network,
            warning: self.warning,
            kinds: self.kinds,
        }
    }
}

impl<P> Document<P> {
    /// Gives every task this cost, if this is a graph that gives none. Otherwise it adds to the warning.
    pub fn assume_costs(&mut self, seconds: f64) {
        let earlier = self.warning.take();
        let remarks: Vec<_> = match &mut self.work {
            Work::Graph(graph) if !graph.has_costs() => {
                graph.assume_costs(seconds);
                earlier.iter().flat_map(|all| all.split("; ")).filter(|&remark| remark != NO_COSTS).collect()
            }
            _ => earlier
                .as_deref()
                .into_iter()
                .chain(["`--cost` is only for a graph with no costs, and is ignored"])
                .collect(),
        };
        self.warning = (!remarks.is_empty()).then(|| remarks.join("; "));
    }

    /// Puts the tasks on the file's devices or, if it lists none, on the `fallback` machine.
    ///
    /// # Errors
    ///
    /// If they make no valid [`Problem`], or are a pipeline, whose tasks depend on the files on disk.
    pub fn into_problem(self, fallback: impl FnOnce() -> Machine) -> Result<Problem, Error> {
        let Work::Graph(graph) = self.work else {
            return Err(Error::new(
                "this is a pipeline of commands; `hetsched convert` makes a problem of it",
            ));
        };
        let machine = self.machine.unwrap_or_else(fallback);
        let network = self.network.unwrap_or(machine.network());
        Problem::new(graph, machine.with_network(network)).map_err(Error::new)
    }
}
