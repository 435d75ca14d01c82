//! Keeps the store within its capacity and its disk, at the cost of the copies that are worth least.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tpucache_core::eviction::{Appraiser, Contents, KeepFree, Role, Roles, Scale, Space};
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Blob, BlobIds, Key, Scope, Team};

use crate::inventory::Inventory;
use crate::replica::Replica;
use crate::seams::clock::{beat, instant};
use crate::seams::threads::blocking;
use crate::store::{Check, Reservation, Store};
use crate::tasks::until;
use crate::uplink::Uplink;

/// How long a call waits for evictions. Last copies may take longer to move, and go on doing so.
const TIDY_WITHIN: Duration = Duration::from_secs(1);
/// How often the leader may have the node choose again.
const SECOND_THOUGHTS: usize = 2;
/// Others fill the disk too.
const LOOK_AT_DISK_EVERY: Duration = Duration::from_secs(2);
/// How long a blob waits for those before it, whose room it can then take.
const ROOM_WITHIN: Duration = Duration::from_secs(20);
const ARRIVALS_WITHIN: Duration = Duration::from_secs(2);
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(20);

pub struct Evictor {
    pub inventory: Arc<Inventory>,
    store: Arc<Store>,
    replica: Arc<Replica>,
    uplink: Arc<Uplink>,
    roles: Mutex<Roles>,
    /// The number of the last call for a round of evictions, and of the last that has had one.
    called: watch::Sender<u64>,
    served: watch::Sender<u64>,
    /// The bytes that wait for room on the disk.
    waiting: AtomicU64,
    /// The bytes of the copies that have been accepted, and are on their way.
    accepted: AtomicU64,
    /// The victims that the leader is being asked about, or already takes for gone.
    parting: Mutex<Vec<Blob>>,
    /// So that two puts do not both count on the same free room.
    reserving: Mutex<()>,
    pub evicted_bytes: AtomicU64,
}

/// Bytes that stay in a sum until this is dropped.
pub struct Counted<'a>(&'a AtomicU64, u64);

impl Evictor {
    pub fn new(inventory: Arc<Inventory>, replica: Arc<Replica>, uplink: Arc<Uplink>) -> Evictor {
        Evictor {
            store: inventory.store.clone(),
            inventory,
            replica,
            uplink,
            roles: Mutex::default(),
            called: watch::Sender::default(),
            served: watch::Sender::default(),
            waiting: AtomicU64::new(0),
            accepted: AtomicU64::new(0),
            parting: Mutex::default(),
            reserving: Mutex::default(),
            evicted_bytes: AtomicU64::new(0),
        }
    }

    pub async fn run(self: Arc<Self>) {
        let mut looks = beat(LOOK_AT_DISK_EVERY);
        loop {
            let served = *self.served.borrow();
            tokio::select! {
                () = until(&self.called, |&called| (called > served).then_some(())) => {}
                _ = looks.tick(), if self.minds_the_host() => {}
                _ = tokio::time::sleep(LOOK_AT_DISK_EVERY), if self.store.excess() > 0 => {}
            }
            let called = *self.called.borrow();
            self.round().await;
            self.served.send_replace(called);
        }
    }

    /// Has the store brought within its capacity, and waits a moment for that.
    pub async fn tidy(&self) {
        if self.store.excess() > 0 {
            self.await_round().await;
        }
    }

    pub fn set_roles(&self, roles: Roles) {
        *self.roles.lock() = roles;
    }

    /// Tells the leader what room would cost here, unless there is plenty.
    pub fn tell_prices(&self) {
        let (room, used) = (self.inventory.room(), self.store.usage().used);
        if room < used {
            let prices = self.appraise(|contents, scale| contents.prices(scale));
            self.uplink.tell(|| Some(Up::Prices { room, prices }));
        }
    }

    /// Accepts a copy that the leader has ordered, if that is worth what it would displace.
    ///
    /// A copy that is on its way cannot be displaced, and may be worth less. So a last copy waits
    /// for those to arrive before it is refused.
    ///
    /// A blob that is about to be evicted here has to go first, and is then fetched again. Were it
    /// reported as the new copy, its other holder would be allowed to evict it too.
    pub async fn accept(&self, blob: Blob, role: Role, is_repair: bool) -> Option<Counted<'_>> {
        let deadline = Instant::now() + ARRIVALS_WITHIN;
        loop {
            let is_parting = self.parting.lock().contains(&blob);
            let accepted = if is_parting { None } else { self.accept_now(blob, role, is_repair) };
            let may_pass =
                is_parting || (role == Role::Last && self.accepted.load(Ordering::Relaxed) > 0);
            if accepted.is_some() || !may_pass || Instant::now() >= deadline {
                return accepted;
            }
            tokio::time::sleep(LOOK_FOR_ROOM_EVERY).await;
        }
    }

    pub fn accept_now(&self, blob: Blob, role: Role, is_repair: bool) -> Option<Counted<'_>> {
        let accepted = Counted::new(&self.accepted, blob.size);
        let needed = self.accepted.load(Ordering::Relaxed) + self.store.excess();
        let shortage = needed.saturating_sub(self.inventory.room());
        let has_place = shortage == 0
            || self.store.contains(blob.digest)
            || self
                .appraise(|it, scale| it.has_place_for((blob, role, is_repair), shortage, scale));
        has_place.then_some(accepted)
    }

    /// Whether the team can put so many bytes here without taking from another's share.
    pub fn has_share_for(&self, team: Team, size: u64) -> bool {
        let has_teams = self.replica.read().shares().has_teams();
        !has_teams || self.appraise(|it, scale| it.has_share_for(team, size, scale))
    }

    /// The entries that would be lost with this node, as far as it has been told.
    pub fn left_behind(&self) -> Vec<Key> {
        let (catalog, roles) = (self.replica.read(), self.roles.lock());
        let is_only_here = |blob: Blob| {
            catalog.blobs().id_of(blob.digest).is_some_and(|id| roles.of(id) == Role::Last)
                && self.store.contains(blob.digest)
                && !catalog.backlog().is_saved(blob.digest)
        };
        let entries = catalog.entries().with_prefix(Scope::All, "").map(|listing| &listing.entry);
        entries.filter(|entry| entry.blobs().any(is_only_here)).map(|it| it.key.clone()).collect()
    }

    /// Sets aside room on the disk for one blob, if that takes no eviction. Blocks.
    pub fn reserve_free_room(&self, size: u64) -> Option<Reservation> {
        let _first_come = self.reserving.lock();
        let fits = !self.is_overrun() && self.store.disk_room().ok()?.shortage(size).is_none();
        fits.then(|| self.store.reserve(size))
    }

    /// [`reserve`](Self::reserve), after waiting for last copies to move, and for other blobs that
    /// are in the way.
    pub async fn make_room(self: &Arc<Self>, size: u64) -> io::Result<Reservation> {
        let (this, deadline) = (self.clone(), Instant::now() + ROOM_WITHIN);
        let free = move || this.reserve_free_room(size).ok_or_else(|| this.plan(size).is_ok());
        match blocking(free).await {
            Ok(reservation) => return Ok(reservation),
            Err(evicting_helps) if evicting_helps => {
                let _waiting = Counted::new(&self.waiting, size);
                self.await_round().await;
            }
            Err(_) => {}
        }
        loop {
            let this = self.clone();
            let (reserved, may_pass) = blocking(move || {
                let (was_busy, reserved) = (this.store.is_busy(), this.reserve(size));
                let is_full =
                    reserved.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::StorageFull);
                let could_fit = || this.store.disk_room().is_ok_and(|it| size <= it.for_all_blobs);
                (reserved, is_full && was_busy && could_fit())
            })
            .await;
            if !may_pass || Instant::now() >= deadline {
                return reserved;
            }
            tokio::time::sleep(LOOK_FOR_ROOM_EVERY).await;
        }
    }

    /// Sets aside room on the disk for one blob. It evicts at once, but only if that is enough.
    /// Blocks.
    pub fn reserve(&self, size: u64) -> io::Result<Reservation> {
        let _first_come = self.reserving.lock();
        if self.is_overrun() {
            self.evict(&self.victims(Space::of_bytes(self.store.excess()), 1));
        }
        self.evict(&self.plan(size)?);
        Ok(self.store.reserve(size))
    }

    /// Whether blobs come in faster than last copies can move out.
    fn is_overrun(&self) -> bool {
        self.store.excess() > self.store.capacity / 2
    }

    fn minds_the_host(&self) -> bool {
        self.store.keep_free != KeepFree::default()
    }

    /// What has to go for a blob to fit on the disk. Blocks.
    fn plan(&self, size: u64) -> io::Result<Vec<Blob>> {
        let disk = self.store.disk_room()?;
        let shortage = disk.shortage(size);
        let victims = self.victims(shortage, disk.block_bytes);
        let [free, needed] =
            [disk.free.bytes, disk.free.bytes.saturating_add(shortage.bytes)].map(ByteSize);
        let reserve = if self.minds_the_host() { "--keep-free" } else { "the log's reserve" };
        let why = match shortage.less(victims.iter().copied(), disk.block_bytes) {
            Space { bytes: 0, files: 0 } => return Ok(victims),
            Space { bytes: 0, .. } => "it has no inodes to spare".into(),
            _ => format!("it has {free} free and needs {needed}, with {reserve}"),
        };
        Err(io::Error::new(io::ErrorKind::StorageFull, why))
    }

    async fn await_round(&self) {
        self.called.send_modify(|called| *called += 1);
        let call = *self.called.borrow();
        drop(timeout(TIDY_WITHIN, until(&self.served, |&it| (it >= call).then_some(()))).await);
    }

    async fn round(self: &Arc<Self>) {
        for thought in 0..=SECOND_THOUGHTS {
            let this = self.clone();
            let victims = blocking(move || this.choose()).await;
            if victims.is_empty() {
                break;
            }
            self.parting.lock().clone_from(&victims);
            if self.may_evict(&victims, thought == SECOND_THOUGHTS).await {
                let this = self.clone();
                blocking(move || this.evict(&victims)).await;
                break;
            }
        }
        self.parting.lock().clear();
    }

    /// Blocks.
    fn choose(&self) -> Vec<Blob> {
        self.inventory.sweep();
        let (waiting, excess) = (self.waiting.load(Ordering::Relaxed), self.store.excess());
        let disk = (waiting > 0 || self.minds_the_host()).then(|| self.store.disk_room().ok());
        let shortage = disk.flatten().map(|disk| disk.shortage(waiting)).unwrap_or_default();
        let victims = self.victims(Space { bytes: shortage.bytes.max(excess), ..shortage }, 1);
        // The leader must know of all that the node has, even of a victim that has only just come.
        self.inventory.report_changes();
        victims
    }

    /// Without a leader that can answer, the node goes by what it knows.
    async fn may_evict(&self, victims: &[Blob], insist: bool) -> bool {
        if self.uplink.leader().is_none_or(|leader| leader.protocol < 3) {
            return true;
        }
        let blobs: BlobIds = {
            let catalog = self.replica.read();
            victims.iter().filter_map(|blob| catalog.blobs().id_of(blob.digest)).collect()
        };
        let reply = self.uplink.query(Ask::Evict { blobs, insist }, Patience::NONE).await;
        !reply.is_ok_and(|reply| reply.answer == Answer::Reconsider)
    }

    /// Blocks.
    fn evict(&self, victims: &[Blob]) {
        if victims.is_empty() {
            return;
        }
        let gone = victims.iter().filter(|it| self.store.remove_unless_held(it.digest).is_some());
        self.evicted_bytes.fetch_add(gone.map(|blob| blob.size).sum(), Ordering::Relaxed);
        // The leader takes all of them for gone, though a put may have claimed one meanwhile.
        self.inventory.report(&self.replica.read(), victims.iter().map(|blob| blob.digest));
        self.tell_prices();
    }

    fn victims(&self, space: Space, block_bytes: u64) -> Vec<Blob> {
        self.appraise(|contents, scale| contents.victims(space, block_bytes, scale))
    }

    fn appraise<T>(&self, look: impl FnOnce(&mut Contents<Check>, Scale) -> T) -> T {
        let age = self.uplink.cluster_age(true);
        let (catalog, roles) = (self.replica.read(), self.roles.lock());
        let appraiser = Appraiser { catalog: &catalog, age };
        self.store.appraise(|it| look(it, Scale { appraiser, roles: &roles, now: instant() }))
    }
}

impl Counted<'_> {
    fn new(sum: &AtomicU64, bytes: u64) -> Counted<'_> {
        sum.fetch_add(bytes, Ordering::Relaxed);
        Counted(sum, bytes)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}
