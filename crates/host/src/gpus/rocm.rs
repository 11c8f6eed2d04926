//! AMD's GPUs: which of them ROCm's masks leave visible, and the masks that show a command its own.

use topo::{Topology, Vendor};

use super::Gpu;

/// The low-level runtime's mask. The others then pick among what it leaves.
const RUNTIME_MASK: &str = "ROCR_VISIBLE_DEVICES";
/// The masks of HIP and OpenCL. The first that is set counts.
const UPPER_MASKS: [&str; 3] = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];
/// A processor's built-in graphics have at most this much memory set aside.
const BUILT_IN_BYTES: u64 = 4 << 30;

/// The live machine's devices that this process's masks leave, in the order that HIP gives them.
pub(super) fn visible(topology: &Topology, variable: impl Fn(&str) -> Option<String>) -> Vec<Gpu> {
    let mut devices = Vec::new();
    for card in topology.gpus() {
        let is_built_in = card.memory.is_some_and(|bytes| (1..=BUILT_IN_BYTES).contains(&bytes));
        let gpus = card.rocm_devices.iter().map(|device| (device.number, of_device(card, device)));
        devices.extend(gpus.map(|(number, gpu)| (number, Gpu { only_by_name: is_built_in, ..gpu })));
    }
    devices.sort_by_key(|(number, _)| *number);
    let mut gpus: Vec<_> = devices.into_iter().map(|(_, gpu)| gpu).collect();
    super::prefer_uuids(&mut gpus);

    let lower = variable(RUNTIME_MASK);
    // Slurm gives every mask the same list, which is meant once.
    let upper = UPPER_MASKS.into_iter().find_map(&variable).filter(|upper| Some(upper) != lower.as_ref());
    [lower, upper].into_iter().flatten().fold(gpus, |gpus, mask| apply(&mask, &gpus))
}

pub(super) fn of_device(card: &topo::Gpu, device: &topo::RocmDevice) -> Gpu {
    let whole = card.memory.filter(|_| card.rocm_devices.len() == 1);
    Gpu {
        uuid: device.uuid.clone(),
        memory: device.memory.or(whole),
        ..Gpu::of_card(card, device.number as usize)
    }
}

/// A mask ends at its first entry that names no device, or one for the second time.
fn apply(mask: &str, gpus: &[Gpu]) -> Vec<Gpu> {
    let mut chosen = Vec::new();
    for entry in mask.split(',').map(str::trim) {
        let is_named = |&at: &usize| entry.parse() == Ok(at) || gpus[at].has_uuid(entry);
        match Vec::from_iter((0..gpus.len()).filter(is_named))[..] {
            [at] if !chosen.contains(&at) => chosen.push(at),
            _ => break,
        }
    }
    chosen.into_iter().map(|at| gpus[at].clone()).collect()
}

/// The variables that show just the devices `ids`. The upper masks are set too, since inherited
/// ones would pick among these. `CUDA_VISIBLE_DEVICES` is left to NVIDIA's cards, if there are any.
pub(super) fn environment(
    topology: &Topology,
    ids: &[&str],
    has_nvidia: bool,
) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    if topology.gpus().iter().any(|gpu| gpu.vendor == Vendor::Amd) {
        let all = Vec::from_iter((0..ids.len()).map(|at| at.to_string())).join(",");
        let upper = UPPER_MASKS.into_iter().filter(|mask| !(has_nvidia && mask.starts_with("CUDA")));
        variables.push((RUNTIME_MASK, ids.join(",")));
        variables.extend(upper.map(|mask| (mask, all.clone())));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four cards, which ROCm numbers against the bus. Card k has the UUID `0a0...0k`.
    fn machine() -> Topology {
        let card = |k: u32| {
            format!(
                r#"<object type="PCIDev" pci_busid="0000:0{}:00.0" pci_type="0380 [1002:7408] [1002:0] 00">
                <object type="OSDev" name="rsmi{k}"><info name="AMDUUID" value="a0000000000000{k}"/></object></object>"#,
                4 - k
            )
        };
        let cards: String = (0..4).map(card).collect();
        let cpu = r#"<object type="Machine" cpuset="0x1"><object type="PU" os_index="0"/>"#;
        Topology::from_xml(&format!("<topology>{cpu}{cards}</object></topology>")).unwrap()
    }

    fn seen(variables: &[(&str, String)]) -> String {
        let get = |name: &str| Some(variables.iter().rfind(|(known, _)| *known == name)?.1.clone());
        visible(&machine(), get)
            .iter()
            .map(|gpu| gpu.id.strip_prefix("GPU-0a0000000000000").unwrap())
            .collect()
    }

    #[test]
    fn masks_stack() {
        let [rocr, hip, cuda, opencl] = [RUNTIME_MASK, UPPER_MASKS[0], UPPER_MASKS[1], UPPER_MASKS[2]];
        for (variables, expected) in [
            (&[][..], "0123"),
            (&[(rocr, "3,1,2"), (hip, "2,0")], "23"),
            (&[(rocr, "3,1,2"), (cuda, "1")], "1"),
            (&[(hip, "2"), (cuda, "1")], "2"),
            (&[(opencl, "1,3")], "13"),
            (&[(rocr, "2,3"), (cuda, "2,3"), (opencl, "2,3")], "23"),
            (&[(rocr, "GPU-0A00000000000002,0,7,1")], "20"),
            (&[(rocr, "1,1,2")], "1"),
            (&[(rocr, "GPU-0a")], ""),
            (&[(rocr, "")], ""),
        ] {
            let variables = Vec::from_iter(variables.iter().map(|&(name, value)| (name, value.to_owned())));
            assert_eq!(seen(&variables), expected, "{variables:?}");
        }
    }

    #[test]
    fn a_command_sees_its_own_cards_whatever_masks_it_inherits() {
        for has_nvidia in [false, true] {
            let mut variables = Vec::from(UPPER_MASKS.map(|mask| (mask, "3".to_owned())));
            variables.extend(environment(&machine(), &["GPU-0a00000000000002", "1"], has_nvidia));
            assert_eq!(seen(&variables), "21");
        }
    }
}
