//! What a store gives up, and what it takes in.

use std::sync::Arc;
use std::time::Instant;

use tpucache_core::catalog::{BucketCommand, Command};
use tpucache_core::eviction::{Appraiser, Contents, Role, Roles, Scale, Space};
use tpucache_core::sharing::Shares;
use tpucache_core::{Blob, Entry, Notes, Programs, Team, Time, Uid, notes};

use crate::world::{World, blob, key, seconds, team};

const MIB: u64 = 1 << 20;
const IMPORTED: (&str, &str) = (notes::IMPORTED_FROM, "[]");

/// A store of 8 MiB. Each entry's uid is its place in `names`.
struct Store {
    world: World,
    contents: Contents<()>,
    roles: Roles,
    names: Vec<(String, Blob)>,
    now: Instant,
}

impl Store {
    /// With entries of 1 MiB that were put a second apart.
    fn of(names: &[&str]) -> Store {
        let (world, contents) = (World::with_nodes(1), Contents::new(8 * MIB));
        let (roles, now) = (Roles::default(), Instant::now());
        let mut store = Store { world, contents, roles, names: Vec::new(), now };
        names.iter().for_each(|name| _ = store.put(name, MIB, &[]));
        store
    }

    /// Teams `a` and `b` have half of it each. An entry whose name has a `/` is that team's.
    fn of_two_teams() -> Store {
        let mut store = Store::of(&[]);
        let wishes = [(team("a"), None), (team("b"), None)].into();
        store.world.apply(Command::Upgrade(3));
        store.world.apply(Command::Share(Shares::divide(&wishes, &[8 * MIB])));
        store
    }

    fn put(&mut self, name: &str, size: u64, notes: &[(&str, &str)]) -> Blob {
        let key = key(name).in_team(name.split_once('/').map_or(Team::DEFAULT, |(it, _)| team(it)));
        let (blob, uid) = (Blob { size, ..blob(name) }, Uid(self.names.len() as u64));
        let notes = Notes::from_iter(notes.iter().map(|&(name, note)| (name.into(), note.into())));
        let programs = Programs::single(blob);
        let entry = Entry { uid, key, programs, notes: notes.into(), created: Time(0), host: None };
        self.pass(1);
        self.world.apply(Command::Put { entry: Arc::new(entry), replaces: Vec::new() });
        self.contents.insert(blob, ());
        self.names.push((name.into(), blob));
        blob
    }

    fn pass(&mut self, span: u64) {
        (self.world.now, self.now) = (self.world.now + seconds(span), self.now + seconds(span));
    }

    fn set_role(&mut self, name: &str, role: Role) {
        self.roles.set(self.world.catalog.blobs().id_of(blob(name).digest).unwrap(), role);
    }

    fn look<T>(&mut self, look: impl FnOnce(&mut Contents<()>, Scale) -> T) -> T {
        let appraiser = Appraiser { catalog: &self.world.catalog, age: self.world.now };
        look(&mut self.contents, Scale { appraiser, roles: &self.roles, now: self.now })
    }

    fn victims(&mut self, space: Space) -> Vec<&str> {
        let victims = self.look(|contents, scale| contents.victims(space, 1, scale));
        let name = |victim| &*self.names.iter().find(|(_, blob)| *blob == victim).unwrap().0;
        victims.into_iter().map(name).collect()
    }

    /// All that may go, the first to go first.
    fn order(&mut self) -> Vec<&str> {
        self.victims(Space::of_bytes(u64::MAX))
    }
}

#[test]
fn of_equals_the_oldest_goes_and_no_more_than_have_to() {
    let mut store = Store::of(&["a", "b", "c"]);
    assert_eq!(store.victims(Space::of_bytes(MIB + 1)), ["a", "b"]);
    assert_eq!(store.victims(Space { bytes: 0, files: 1 }), ["a"]);
}

#[test]
fn hits_on_any_host_keep_a_copy() {
    let mut store = Store::of(&["read", "unread"]);
    store.world.apply(Command::Count(vec![(Uid(0), 1)]));
    assert_eq!(store.order(), ["unread", "read"]);
}

#[test]
fn the_second_copy_of_a_hot_program_outlasts_the_last_copy_of_a_cold_one() {
    let mut store = Store::of(&["hot", "cold", "backup", "spare"]);
    store.world.apply(Command::Count(vec![(Uid(0), 200)]));
    for (name, role) in [("hot", Role::Anchor), ("backup", Role::Backup), ("spare", Role::Spare)] {
        store.set_role(name, role);
    }
    assert_eq!(store.order(), ["spare", "backup", "cold", "hot"]);
}

#[test]
fn what_was_hot_long_ago_goes_before_what_is_new() {
    let mut store = Store::of(&["old"]);
    store.world.apply(Command::Count(vec![(Uid(0), 200)]));
    store.pass(7 * 86_400);
    store.put("new", MIB, &[]);
    assert_eq!(store.order(), ["old", "new"]);
}

#[test]
fn a_program_is_expected_back_at_its_own_pace() {
    let mut store = Store::of(&["hourly", "daily", "once"]);
    store.world.apply(Command::Upgrade(3));
    for hour in 1..=96 {
        store.pass(3600);
        let used = [Uid(0)].into_iter().chain((hour % 24 == 0).then_some(Uid(1)));
        store.world.apply(Command::Touch(used.collect()));
    }
    assert_eq!(store.order(), ["once", "daily", "hourly"]);
    store.pass(3 * 86_400);
    assert_eq!(store.order(), ["hourly", "once", "daily"]);
}

#[test]
fn a_byte_is_worth_its_share_of_the_compile() {
    let mut store = Store::of(&[]);
    for (name, size, seconds) in [("slow", 1, "600"), ("quick", 1, "2"), ("large", 4, "4")] {
        store.put(name, size * MIB, &[(notes::COMPILE_SECONDS, seconds)]);
    }
    assert_eq!(store.order(), ["large", "quick", "slow"]);
}

#[test]
fn what_the_bucket_has_goes_before_what_it_lacks() {
    let mut store = Store::of(&["unsaved", "saved"]);
    store.world.apply(Command::Bucket(BucketCommand::Attach(Some("gs://bucket".into()))));
    let chore = tpucache_core::catalog::Chore::Blob(blob("saved").digest);
    let serial = store.world.catalog.backlog().serial_of(&chore).unwrap();
    store.world.apply(Command::Bucket(BucketCommand::Followed(vec![(chore, serial)])));
    assert_eq!(store.order(), ["saved", "unsaved"]);
}

#[test]
fn a_host_keeps_the_spares_that_it_read_last_in_a_quarter_of_its_store() {
    let mut store = Store::of(&["cold", "a", "b", "c"]);
    for name in ["a", "b", "c"] {
        store.set_role(name, Role::Spare);
        store.contents.note_read(blob(name).digest, store.now);
        store.pass(1);
    }
    assert_eq!(store.order(), ["a", "cold", "b", "c"]);
}

#[test]
fn an_import_goes_before_what_is_in_use_until_it_is_used_itself() {
    let mut store = Store::of(&["used", "unused"]);
    store.world.apply(Command::Count(vec![(Uid(0), 1)]));
    store.put("import", MIB, &[IMPORTED, (notes::COMPILE_SECONDS, "600")]);
    assert_eq!(store.order(), ["unused", "import", "used"]);
    store.world.apply(Command::Count(vec![(Uid(2), 1)]));
    assert_eq!(store.order(), ["unused", "used", "import"]);
}

#[test]
fn pinned_and_held_blobs_stay() {
    let (mut store, held) = (Store::of(&["pinned", "held", "free"]), blob("held").digest);
    store.world.apply(Command::Pin { key: key("pinned"), pinned: true });
    (0..2).for_each(|_| store.contents.hold(held));
    store.contents.release(held, false);
    assert_eq!(store.order(), ["free"]);
    store.contents.release(held, false);
    assert_eq!(store.order(), ["held", "free"]);
}

#[test]
fn a_blob_that_is_still_arriving_pushes_nothing_out() {
    let mut store = Store::of(&["a"]);
    let arriving = store.put("arriving", 8 * MIB, &[]).digest;
    store.contents.hold(arriving);
    assert_eq!(store.contents.excess(), 0);
    store.contents.settle(arriving);
    assert_eq!(store.contents.excess(), MIB);
}

#[test]
fn a_copy_gets_a_place_only_at_the_cost_of_cheaper_ones() {
    let mut store = Store::of(&["here", "offered"]);
    let offered = blob("offered");
    store.contents.remove(offered.digest);
    let mut takes = |role, is_repair, shortage| {
        store.look(|it, scale| it.has_place_for((offered, role, is_repair), shortage, scale))
    };
    assert!(takes(Role::Last, false, MIB) && takes(Role::Promised, true, MIB));
    assert!(takes(Role::Spare, true, 0));
    assert!(!takes(Role::Backup, false, MIB) && !takes(Role::Last, true, MIB));
    assert!(!takes(Role::Promised, false, MIB + 1));
}

#[test]
fn a_large_store_finds_its_cheapest_among_the_old_and_the_new() {
    let names = Vec::from_iter((0..1000).map(|number| number.to_string()));
    let mut store = Store::of(&Vec::from_iter(names.iter().map(String::as_str)));
    for name in &names[..600] {
        assert_eq!(store.victims(Space::of_bytes(1)), [name]);
        store.contents.remove(blob(name).digest);
    }
    store.contents.insert(blob("999"), ());
    store.set_role("999", Role::Spare);
    assert_eq!(store.victims(Space::of_bytes(1)), ["999"]);
}

#[test]
fn a_team_over_its_share_loses_first_however_much_its_programs_are_worth() {
    let mut store = Store::of_two_teams();
    (1..=2).for_each(|it| _ = store.put(&format!("a/{it}"), MIB, &[]));
    (1..=6)
        .for_each(|it| _ = store.put(&format!("b/{it}"), MIB, &[(notes::COMPILE_SECONDS, "600")]));
    assert_eq!(store.victims(Space::of_bytes(4 * MIB)), ["b/1", "b/2", "a/1", "a/2"]);
}
