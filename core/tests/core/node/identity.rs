use tpucache_core::contacts::Contacts;
use tpucache_core::greeting::Size;
use tpucache_core::node::identity::{Identity, Opening, Origin, Wishes};
use tpucache_core::{ClusterId, Epoch, Member, NodeId, Time};

use super::linked;
use crate::world::member;

const EPOCH: Epoch = Epoch { counter: 1, id: 1 };

fn of_cluster_a(origin: Origin) -> Identity {
    let cluster = Some(ClusterId("a".into()));
    Identity { cluster, epoch: Some(EPOCH), ..Identity::new(NodeId(1), origin) }
}

fn joining() -> Wishes {
    Wishes { seeds: vec!["n2:7701".into()], ..Wishes::default() }
}

#[test]
fn an_empty_node_founds_a_cluster_only_if_it_knows_of_no_other_node() {
    let empty = Identity::new(NodeId(1), Origin::Served);
    let opening = |known, wishes| empty.opening(&member(1), &linked(known), &wishes);
    assert_eq!(opening(&[1], Wishes::default()), Opening::Found);
    assert_eq!(opening(&[1, 2], Wishes::default()), Opening::Wait);
    assert_eq!(opening(&[], joining()), Opening::Wait);
}

#[test]
fn a_node_resumes_its_epoch_unless_run_made_it_and_it_has_yet_to_join_others() {
    let opening =
        |origin, known, wishes| of_cluster_a(origin).opening(&member(1), &linked(known), &wishes);
    assert_eq!(opening(Origin::Run, &[1], joining()), Opening::SetApart(EPOCH));
    assert_eq!(opening(Origin::Run, &[1], Wishes::default()), Opening::Resume(EPOCH));
    assert_eq!(opening(Origin::Run, &[1, 2], joining()), Opening::Resume(EPOCH));
    assert_eq!(opening(Origin::Served, &[1], joining()), Opening::Resume(EPOCH));
}

#[test]
fn only_a_lone_directory_of_run_takes_another_cluster_id() {
    let wishes = Wishes { cluster: Some(ClusterId("b".into())), ..Wishes::default() };
    let cluster = |origin, known| {
        of_cluster_a(origin).started(&known, &wishes, Time(1)).map(|identity| identity.cluster)
    };
    assert_eq!(cluster(Origin::Run, linked(&[1])), Ok(wishes.cluster.clone()));
    let without_ports = Contacts::of(&Member { address: String::new(), ..member(1) });
    assert_eq!(cluster(Origin::Served, without_ports), Ok(wishes.cluster.clone()));
    assert!(cluster(Origin::Run, linked(&[1, 2])).is_err());
    assert!(cluster(Origin::Served, linked(&[1])).is_err());
}

#[test]
fn each_start_is_greater_even_if_the_clock_was_set_back() {
    let last = Identity { start: 100, ..of_cluster_a(Origin::Served) };
    let start = |now| last.clone().started(&linked(&[]), &joining(), Time(now)).unwrap().start;
    assert_eq!([500, 50].map(start), [500, 101]);
}

#[test]
fn a_movable_node_is_bound_to_no_cluster_until_it_has_company() {
    let identity = of_cluster_a(Origin::Movable);
    let sizes = [&[1][..], &[1, 2]].map(|known| identity.size(&linked(known), &joining()));
    assert_eq!(sizes, [Size::Movable, Size::Several]);
    assert_eq!(
        sizes.map(|it| identity.meant_for(it, &joining())),
        [None, identity.cluster.clone()]
    );
    assert_eq!(identity.size(&linked(&[1]), &Wishes::default()), Size::Alone);
}
