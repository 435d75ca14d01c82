//! Which nodes may open a link with each other.

use tpucache_core::greeting::{Caller, Greeting};
use tpucache_core::{ClusterId, Epoch, OLDEST_PROTOCOL, PROTOCOL};

use crate::world::member;

fn node(id: u64, cluster: Option<&str>) -> Greeting {
    let epoch = Epoch::after(None, id);
    Greeting { member: member(id), of: cluster.map(|name| (ClusterId(name.into()), epoch)) }
}

fn refusal(we: &Greeting, they: &Greeting, caller: Caller) -> Option<String> {
    we.admit(they, we.of.clone().map(|(cluster, _)| cluster), caller).err()
}

#[test]
fn a_node_of_the_same_cluster_is_admitted_with_its_own_epoch() {
    let (we, they) = (node(1, Some("a")), node(2, Some("a")));
    let (cluster, epoch) = they.of.clone().unwrap();
    assert_ne!(we.of, they.of);
    for caller in [Caller::We, Caller::They] {
        assert_eq!(we.admit(&they, Some(cluster.clone()), caller), Ok((&cluster, epoch)));
    }
}

#[test]
fn a_stranger_a_newcomer_and_a_copy_are_refused_whoever_calls() {
    let cases = [
        (node(2, Some("b")), "\"n2\" is of another cluster, b"),
        (node(2, None), "\"n2\" has not joined"),
        (node(1, Some("a")), "a copy of its data directory"),
    ];
    for (they, why) in &cases {
        for caller in [Caller::We, Caller::They] {
            assert!(refusal(&node(1, Some("a")), they, caller).unwrap().contains(why), "{why}");
        }
    }
}

#[test]
fn a_new_node_joins_only_a_cluster_that_it_sought_and_is_meant_for() {
    let (we, they) = (node(1, None), node(2, Some("a")));
    assert_eq!(refusal(&we, &they, Caller::We), None);
    assert!(refusal(&we, &they, Caller::They).unwrap().contains("\"n1\" has not joined"));
    let misled = we.admit(&they, Some(ClusterId("b".into())), Caller::We);
    assert!(misled.unwrap_err().contains("another cluster"));
}

#[test]
fn only_a_protocol_that_is_no_longer_spoken_is_refused() {
    let speaking = |protocol| {
        let mut they = node(2, Some("a"));
        they.member.protocol = protocol;
        refusal(&node(1, Some("a")), &they, Caller::They)
    };
    assert_eq!([OLDEST_PROTOCOL, PROTOCOL + 1].map(speaking), [None, None]);
    assert!(speaking(OLDEST_PROTOCOL - 1).unwrap().contains("oldest still spoken"));
}
