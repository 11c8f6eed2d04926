use device_select::{Backend, Bodies, Description, Device, Driving, Selector, Verdict, cards};

fn at(backend: &str, address: &str) -> Description {
    Description::gpu("model", backend).with_address(address)
}

fn backends(devices: Vec<Description>) -> Vec<String> {
    let names = |card: &device_select::Card<Description>| {
        Vec::from_iter(card.listings().iter().map(Device::backend)).join("+")
    };
    cards(devices).iter().map(names).collect()
}

#[test]
fn listings_are_joined_by_address_or_else_by_name_and_never_within_a_backend() {
    assert_eq!(backends(vec![at("a", "1f"), at("a", "2f"), at("b", "2F"), at("b", "3f")]), ["a", "a+b", "b"]);
    assert_eq!(backends(vec![at("a", "1"), at("a", "1"), at("b", "1")]), ["a+b", "a"]);
    let unplaced = |name| Description::gpu(name, "b");
    assert_eq!(
        backends(vec![at("a", "1"), at("a", "2"), unplaced("model"), unplaced("model"), unplaced("other")]),
        ["a+b", "a+b", "b"]
    );
}

#[test]
fn backends_mix_only_on_request() {
    let devices = [at("a", "1"), at("b", "2"), at("b", "3")];
    assert_eq!(Selector::automatic().select(&devices).unwrap().chosen(), [1, 2]);
    assert_eq!(Selector::automatic().any_backend().select(&devices).unwrap().chosen(), [0, 1, 2]);
    assert_eq!(Selector::explicit([2, 0]).any_backend().select(&devices).unwrap().chosen(), [2, 0]);
}

#[test]
fn a_software_adapter_is_chosen_only_from_a_list() {
    let devices = [Description::software("llvmpipe", "wgpu"), Description::host()];
    assert_eq!(
        Selector::automatic().select(&devices).unwrap().verdicts(),
        [Verdict::Software, Verdict::Fallback]
    );
    assert_eq!(Selector::explicit([0]).select(&devices).unwrap().chosen(), [0]);
}

#[test]
fn a_card_gets_the_best_backend_that_has_bodies_unless_that_would_strand_tasks() {
    let choose = |cuda: [usize; 2], wgpu: [usize; 2]| {
        let [cuda, wgpu] = [cuda, wgpu].map(|[all, gpu_only]| Bodies { all, gpu_only });
        let Driving { backend, why, .. } = Driving::choose(&[(Backend::WGPU, wgpu), (Backend::CUDA, cuda)]);
        format!("{}: {why}", backend.map_or("none", Backend::name))
    };
    assert_eq!(choose([1, 0], [9, 0]), "cuda: it is the best backend for this card");
    assert_eq!(choose([0, 0], [9, 0]), "wgpu: no task has a body for cuda");
    assert_eq!(choose([9, 1], [2, 2]), "wgpu: fewer of the tasks that need a GPU have a body for cuda");
    assert_eq!(choose([0, 0], [0, 0]), "none: no task has a body for cuda or wgpu");
}
