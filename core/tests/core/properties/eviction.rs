//! A store's victims, against the worth of each of its copies.

use std::time::Instant;

use proptest::prelude::*;
use tpucache_core::catalog::Command;
use tpucache_core::eviction::{Appraiser, Contents, Role, Roles, Scale, Space, Worth};
use tpucache_core::{Blob, Uid};

use crate::world::{World, blob, key, put, seconds};

const ROLES: [Role; 5] = [Role::Spare, Role::Backup, Role::Anchor, Role::Last, Role::Promised];

fn bytes<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> u64 {
    blobs.into_iter().map(|blob| blob.size).sum()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn victims_are_the_cheapest_that_may_go_and_no_more_than_need_to_and_the_price_covers_them(
        needed in 1..200_u64,
        copies in prop::collection::vec(
            (1..40_u64, 0..50_u64, prop::sample::select(&ROLES[..]), prop::bool::weighted(0.1)),
            0..12,
        ),
    ) {
        let (mut world, mut contents) = (World::with_nodes(1), Contents::new(0));
        let (mut roles, mut may_go) = (Roles::default(), Vec::new());
        for (number, (size, hits, role, pinned)) in (0..).zip(copies) {
            let name = number.to_string();
            let blob = Blob { size, ..blob(&name) };
            world.now = world.now + seconds(3600);
            world.apply(put(key(&name), number, blob));
            world.apply(Command::Count(vec![(Uid(number), hits)]));
            world.apply(Command::Pin { key: key(&name), pinned });
            roles.set(world.catalog.blobs().id_of(blob.digest).unwrap(), role);
            contents.insert(blob, ());
            may_go.extend((!pinned).then_some((blob, role)));
        }
        let appraiser = Appraiser { catalog: &world.catalog, age: world.now };
        let scale = Scale { appraiser, roles: &roles, now: Instant::now() };
        let worth = |&(blob, role): &(Blob, Role)| appraiser.appraise(blob, role).worth;
        may_go.sort_by_key(worth);

        let victims = contents.victims(Space::of_bytes(needed), 1, scale);

        prop_assert!(may_go.iter().map(|(blob, _)| blob).take(victims.len()).eq(&victims));
        let is_enough = bytes(&victims) >= needed;
        prop_assert!(is_enough || victims.len() == may_go.len(), "too few go");
        prop_assert!(bytes(victims.iter().rev().skip(1)) < needed, "too many go");
        let price = contents.prices(scale).to_free(needed);
        prop_assert_eq!(price.is_some(), is_enough);
        let copies = may_go.iter().map(|&(blob, role)| appraiser.appraise(blob, role));
        let cost = Worth::mean(&Vec::from_iter(copies.take(victims.len())));
        prop_assert!(price.is_none_or(|price| price >= cost));
    }
}
