//! Finding GPUs, choosing among them, and showing a command its own.

mod numbers;
mod rocm;

use std::str::FromStr;

use device_select::cuda::{self, CudaDevice};
use device_select::{Capability, Device, Selector, Verdict};
use serde::Serialize;
use topo::{CpuSet, PciAddress, Topology, Vendor};

use self::numbers::Number;

const LEVEL_ZERO_MASK: &str = "ZE_AFFINITY_MASK";

/// Which of the visible GPUs to use, as `--gpus` says it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum GpuChoice {
    /// All that can be used.
    #[default]
    All,
    /// The first so many.
    Count(usize),
    /// These, each a position, a range of positions, a UUID or a PCI address.
    List(Vec<String>),
}

impl GpuChoice {
    /// Whether it asks for no GPU.
    pub fn is_none(&self) -> bool {
        *self == Self::Count(0)
    }
}

impl FromStr for GpuChoice {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Ok(match text.trim() {
            "all" => Self::All,
            "none" | "" => Self::Count(0),
            text => text.parse().map_or_else(|_| Self::List(entries.map(Into::into).collect()), Self::Count),
        })
    }
}

/// A GPU that commands can be given.
#[derive(Clone, Debug, Serialize)]
pub struct Gpu {
    /// Its model.
    pub name: String,
    /// Its maker.
    pub vendor: Vendor,
    /// Its address.
    pub pci: Option<PciAddress>,
    /// What its runtime knows it by: a UUID, or else its number.
    pub id: String,
    /// Its memory in bytes.
    pub memory: Option<u64>,
    /// The allowed CPUs nearest to it. Never empty.
    pub near: CpuSet,
    /// Whether its memory is a NUMA node, whose pages may stay in use when their process has ended.
    #[serde(skip)]
    pub is_numa_node: bool,
    #[serde(skip)]
    number: Option<Number>,
    #[serde(skip)]
    uuid: Option<String>,
    /// Whether it is used only if `--gpus` lists it.
    #[serde(skip)]
    only_by_name: bool,
    #[serde(skip)]
    driver: Option<CudaDevice>,
}

impl Gpu {
    fn of_card(card: &topo::Gpu, number: usize) -> Self {
        Self {
            name: card.name.clone().unwrap_or_else(|| format!("{} GPU", card.vendor)),
            vendor: card.vendor,
            pci: Some(card.pci),
            id: number.to_string(),
            memory: card.memory,
            near: card.nearest_cpus.clone(),
            is_numa_node: false,
            number: None,
            uuid: card.uuid.clone(),
            only_by_name: false,
            driver: None,
        }
    }

    /// What every process on the machine knows it by, whichever cards that process may see.
    pub fn identity(&self) -> String {
        match (&self.uuid, self.pci) {
            // An NVIDIA card's id may be only the start of its UUID. Another maker's is a number
            // where UUIDs repeat.
            (Some(uuid), _) if self.driver.is_some() && !self.id.starts_with("MIG-") => uuid.clone(),
            (_, Some(pci)) if self.id.parse::<u32>().is_ok() => format!("{pci}/{}", self.id),
            _ => self.id.clone(),
        }
    }

    /// Whether its UUID begins with `start`, in either case.
    fn has_uuid(&self, start: &str) -> bool {
        let begins =
            |uuid: &str| uuid.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
        !start.is_empty() && self.uuid.as_deref().is_some_and(begins)
    }
}

/// Names GPUs by UUID in place of number, unless one of that maker's lacks a UUID of its own:
/// partitions share their card's, and some firmware gives every card the same.
fn prefer_uuids(gpus: &mut [Gpu]) {
    let is_unique =
        |gpu: &Gpu| gpu.uuid.is_some() && gpus.iter().filter(|other| other.uuid == gpu.uuid).count() == 1;
    let by_number = Vec::from_iter(gpus.iter().filter(|gpu| !is_unique(gpu)).map(|gpu| gpu.vendor));
    for gpu in gpus.iter_mut().filter(|gpu| !by_number.contains(&gpu.vendor)) {
        gpu.id = gpu.uuid.clone().unwrap_or_default();
    }
}

impl Device for Gpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn backend(&self) -> &str {
        match self.vendor {
            Vendor::Nvidia => "cuda",
            Vendor::Amd => "rocm",
            Vendor::Intel => "level-zero",
            _ => "other",
        }
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn has(&self, capability: Capability) -> bool {
        self.driver.as_ref().is_none_or(|device| device.has(capability))
    }
}

/// The visible GPUs, or why there are none.
#[derive(Default)]
pub(super) struct Found {
    gpus: Vec<Gpu>,
    failure: Option<device_select::Error>,
    /// Whether the failure is worth a warning even if no GPU was asked for.
    is_surprising: bool,
}

pub(super) fn of_topology(topology: &Topology) -> Found {
    let mut gpus = Vec::<Gpu>::new();
    for card in topology.gpus() {
        if card.rocm_devices.is_empty() {
            gpus.push(Gpu::of_card(card, gpus.iter().filter(|gpu| gpu.vendor == card.vendor).count()));
        }
        gpus.extend(card.rocm_devices.iter().map(|device| rocm::of_device(card, device)));
    }
    prefer_uuids(&mut gpus);
    Found { gpus, ..Found::default() }
}

pub(super) fn of_driver(topology: &Topology) -> Found {
    let describe = |device: CudaDevice| {
        // The driver may number cards in any order, so only the address ties one to its CPUs.
        let pci = device.pci().parse().ok();
        let on_bus = pci.and_then(|pci| topology.gpu(pci));
        Gpu {
            name: device.name().into(),
            vendor: Vendor::Nvidia,
            pci,
            id: device.visible_id().into(),
            memory: Some(device.memory()),
            near: on_bus.map_or(topology.cpus(), |gpu| &gpu.nearest_cpus).clone(),
            is_numa_node: topology.numa_nodes().iter().any(|node| node.is_gpu_memory),
            number: None,
            uuid: Some(device.uuid().into()),
            only_by_name: false,
            driver: Some(device),
        }
    };
    let mut found = match cuda::devices() {
        Ok(devices) => {
            let mut gpus = devices.into_iter().map(describe).collect();
            let visible = std::env::var(cuda::VISIBLE_DEVICES).ok();
            add_mig_instances(&mut gpus, visible.as_deref().unwrap_or_default(), topology.cpus());
            if !numbers::is_under_mps() {
                numbers::assign(&mut gpus, visible.as_deref());
            }
            Found { gpus, ..Found::default() }
        }
        Err(failure) => {
            let is_surprising = failure != device_select::Error::NoDriver;
            Found { gpus: Vec::new(), failure: Some(failure), is_surprising }
        }
    };
    found.gpus.extend(rocm::visible(topology, |name| std::env::var(name).ok()));
    found
}

/// A driver shows one process only some of the MIG instances that it was given, often just one.
/// Each of the others can still serve a child.
fn add_mig_instances(gpus: &mut Vec<Gpu>, visible: &str, cpus: &CpuSet) {
    for id in visible.split(',').map(str::trim).filter(|id| id.starts_with("MIG-")) {
        if !gpus.is_empty() && gpus.iter().all(|gpu| gpu.id != id) {
            let name = "MIG instance".into();
            let id = id.to_owned();
            let near = cpus.clone();
            let uuid = Some(id.clone());
            gpus.push(Gpu {
                name,
                vendor: Vendor::Nvidia,
                pci: None,
                id,
                memory: None,
                near,
                is_numa_node: false,
                number: None,
                uuid,
                only_by_name: false,
                driver: None,
            });
        }
    }
}

impl Found {
    pub fn count(&self) -> usize {
        self.gpus.len()
    }

    /// The chosen GPUs, and warnings.
    pub fn select(self, choice: &GpuChoice) -> Result<(Vec<Gpu>, Vec<String>), String> {
        let (mut chosen, warnings) = match choice {
            GpuChoice::List(entries) => (self.listed(entries)?, Vec::new()),
            _ => self.usable(),
        };
        if let GpuChoice::Count(count) = *choice {
            if count > chosen.len() {
                return Err(format!(
                    "--gpus asks for {count}, but {} can be used; {}",
                    chosen.len(),
                    self.inventory()
                ));
            }
            chosen.truncate(count);
        }
        Ok((chosen.into_iter().map(|at| self.gpus[at].clone()).collect(), warnings))
    }

    /// Commands bring their own runtimes, so GPUs of different makers can serve side by side.
    fn usable(&self) -> (Vec<usize>, Vec<String>) {
        let mut warnings = Vec::new();
        if self.is_surprising
            && let Some(failure) = &self.failure
        {
            let which = if self.gpus.is_empty() { "" } else { "NVIDIA " };
            warnings.push(format!("no {which}GPUs are used, because {failure}"));
        }
        let mut usable = Vec::new();
        for at in (0..self.gpus.len()).filter(|&at| !self.gpus[at].only_by_name) {
            match Selector::explicit([at]).select(&self.gpus) {
                Ok(_) => usable.push(at),
                Err(device_select::Error::Incapable { name, lacks, .. }) => {
                    warnings.push(format!("GPU {at} ({name}) is not used: it {}", Verdict::Lacks(lacks)));
                }
                Err(other) => warnings.push(other.to_string()),
            }
        }
        (usable, warnings)
    }

    fn listed(&self, entries: &[String]) -> Result<Vec<usize>, String> {
        let mut positions = Vec::new();
        for entry in entries {
            let unknown =
                || format!("--gpus names `{entry}`, but there is no such GPU; {}", self.inventory());
            positions.extend(self.resolve(entry).ok_or_else(unknown)?);
        }
        let selection = Selector::explicit(positions).select(&self.gpus);
        Ok(selection.map_err(|error| format!("cannot use those GPUs: {error}"))?.chosen().to_vec())
    }

    fn resolve(&self, entry: &str) -> Option<Vec<usize>> {
        if let Ok(range) = entry.parse::<CpuSet>() {
            return range.iter().map(|at| Some(at.0 as usize).filter(|&at| at < self.gpus.len())).collect();
        }
        let those = |is_named: &dyn Fn(&Gpu) -> bool| {
            Vec::from_iter((0..self.gpus.len()).filter(|&at| is_named(&self.gpus[at])))
        };
        match entry.parse() {
            // An address names all of a card's partitions.
            Ok(pci) => Some(those(&|gpu| gpu.pci == Some(pci))).filter(|named| !named.is_empty()),
            Err(_) => {
                Some(those(&|gpu| gpu.id == entry || gpu.has_uuid(entry))).filter(|named| named.len() == 1)
            }
        }
    }

    fn inventory(&self) -> String {
        let describe =
            |(at, gpu): (usize, &Gpu)| format!("{at} ({})", gpu.pci.map_or(gpu.id.clone(), String::from));
        match &self.failure {
            Some(failure) if self.gpus.is_empty() => failure.to_string(),
            None if self.gpus.is_empty() => "no GPU is visible".into(),
            _ => format!(
                "the GPUs are {}",
                Vec::from_iter(self.gpus.iter().enumerate().map(describe)).join(", ")
            ),
        }
    }
}

pub(super) fn environment(topology: &Topology, shown: &[&Gpu]) -> Vec<(&'static str, String)> {
    let ids =
        |vendor| Vec::from_iter(shown.iter().filter(|gpu| gpu.vendor == vendor).map(|gpu| gpu.id.as_str()));
    let nvidia = Vec::from_iter(shown.iter().filter(|gpu| gpu.vendor == Vendor::Nvidia));
    let intel = ids(Vendor::Intel);
    let has_nvidia = !nvidia.is_empty() || topology.gpus().iter().any(|gpu| gpu.vendor == Vendor::Nvidia);
    let mut variables = rocm::environment(topology, &ids(Vendor::Amd), has_nvidia);
    if has_nvidia || variables.is_empty() {
        let names = nvidia.iter().map(|gpu| match gpu.number {
            Some(Number::OnBus(number) | Number::AsGiven(number)) => number.to_string(),
            None => gpu.id.clone(),
        });
        variables.push((cuda::VISIBLE_DEVICES, Vec::from_iter(names).join(",")));
    }
    if nvidia.iter().any(|gpu| matches!(gpu.number, Some(Number::OnBus(_))) || gpu.id.parse::<u32>().is_ok())
    {
        variables.push((numbers::ORDER, numbers::BY_BUS.into()));
    }
    // Level Zero takes an empty mask for no mask, so its GPUs cannot be hidden.
    if !intel.is_empty() {
        variables.push((LEVEL_ZERO_MASK, intel.join(",")));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mig_instance_reaches_a_child_unchanged_though_the_driver_lists_only_the_first() {
        let topology = Topology::builder().gpu(0).build().unwrap();
        let mut gpus = of_topology(&topology).gpus;
        gpus[0].id = "MIG-c2".into();
        add_mig_instances(&mut gpus, "MIG-c2,MIG-GPU-a0/3/0", topology.cpus());
        let given = gpus.iter().flat_map(|gpu| environment(&topology, &[gpu]));
        assert!(given.map(|(_, id)| id).eq(["MIG-c2", "MIG-GPU-a0/3/0"]));
    }

    /// The ids of the GPUs that `choice` picks, on a machine whose cards hold these objects.
    fn ids(maker: &str, cards: &[String], choice: &str) -> String {
        let card = |(at, inside)| {
            format!(
                r#"<object type="PCIDev" pci_busid="0000:0{at}:00.0" pci_type="0302 [{maker}:1]">{inside}</object>"#
            )
        };
        let cards: String = cards.iter().enumerate().map(card).collect();
        let cpu = r#"<object type="Machine" cpuset="0x1"><object type="PU" os_index="0"/>"#;
        let topology = Topology::from_xml(&format!("<topology>{cpu}{cards}</object></topology>")).unwrap();
        let (gpus, _) = of_topology(&topology).select(&choice.parse().unwrap()).unwrap();
        Vec::from_iter(gpus.into_iter().map(|gpu| gpu.id)).join(" ")
    }

    fn rocm_device(number: u32, uuid: &str) -> String {
        format!(r#"<object type="OSDev" name="rsmi{number}"><info name="AMDUUID" value="{uuid}"/></object>"#)
    }

    #[test]
    fn partitions_go_by_rocms_numbers_and_an_address_names_all_of_a_cards() {
        let cards = [[2, 3], [0, 1]]
            .map(|parts| parts.map(|number| rocm_device(number, &format!("a{}", parts[0]))).concat());
        assert_eq!(ids("1002", &cards, "all"), "2 3 0 1");
        assert_eq!(ids("1002", &cards, "0000:01:00.0"), "0 1");
    }

    #[test]
    fn a_uuid_has_all_its_digits_and_a_blank_or_repeated_one_gives_way_to_numbers() {
        let cards = |uuids: [&str; 2]| [rocm_device(0, uuids[0]), rocm_device(1, uuids[1])];
        assert_eq!(
            ids("1002", &cards(["a7c19da329a2b8c", "4b2293c2b81539dc"]), "GPU-0A7c"),
            "GPU-0a7c19da329a2b8c"
        );
        assert_eq!(ids("1002", &cards(["0000000000000000"; 2]), "all"), "0 1");
        let blank = r#"<info name="NVIDIAUUID" value="GPU-00000000"/>"#;
        assert_eq!(ids("10de", &[blank.into(), blank.into()], "all"), "0 1");
    }
}
