//! Watches the cluster. Besides Nodes and namespaces, only what is labelled as a cache's is seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use parking_lot::RwLock;
use tokio::sync::{Semaphore, broadcast};

use super::{Fleet, Host, Namespace, Pod, Revision, Workload};
use crate::cache::Cache;
use crate::kubernetes::{Kind, Kubernetes, Object, Place};
use crate::layout::label;

const CHILDREN: [Kind; 7] = [
    Kind::ConfigMap,
    Kind::DaemonSet,
    Kind::NetworkPolicy,
    Kind::PodDisruptionBudget,
    Kind::Secret,
    Kind::Service,
    Kind::StatefulSet,
];
/// A page is parsed whole before it is cut down, so its size sets the peak of memory.
const PAGE: u32 = 25;
const CHANGES_QUEUED: usize = 256;

#[derive(Clone, Debug)]
pub enum Change {
    /// To the cache with this UID.
    Of(String),
    ForAll,
}

pub struct World {
    pub caches: View<Cache>,
    pub hosts: View<Host>,
    pub namespaces: View<Namespace>,
    pub pods: View<Pod>,
    pub revisions: View<Revision>,
    pub children: View<Object>,
    changes: broadcast::Sender<Change>,
}

impl World {
    /// Returns once everything has been listed.
    pub async fn watch(kubernetes: &Kubernetes) -> World {
        let (changes, listed) = (broadcast::Sender::new(CHANGES_QUEUED), Semaphore::new(0).into());
        let mut watches = Watches { kubernetes, changes: changes.clone(), listed, started: 0 };
        let world = World {
            caches: watches.start(&[Kind::Cache], |cache| Cache::validate(&cache).ok()),
            hosts: watches.start(&[Kind::Node], Host::read),
            namespaces: watches.start(&[Kind::Namespace], Namespace::read),
            pods: watches.start(&[Kind::Pod], Pod::read),
            revisions: watches.start(&[Kind::ControllerRevision], Revision::read),
            children: watches.start(&CHILDREN, Some),
            changes,
        };
        drop(watches.listed.acquire_many(watches.started).await);
        world
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }

    /// Waits until the watches show something, but no longer than `patience`.
    pub async fn until(&self, patience: Duration, seen: impl Fn() -> bool) {
        let mut changes = self.changes();
        let wait = async {
            while !seen() {
                drop(changes.recv().await);
            }
        };
        drop(tokio::time::timeout(patience, wait).await);
    }

    /// Waits until the watch of a workload shows the spec that was just applied, or a later one.
    pub async fn until_shown(&self, patience: Duration, place: &Place, applied: &Object) {
        let is_shown = |seen: Object| {
            seen.uid() == applied.uid() && seen.metadata.generation >= applied.metadata.generation
        };
        if matches!(place.kind, Kind::DaemonSet | Kind::StatefulSet) {
            self.until(patience, || self.children.get(place).is_some_and(is_shown)).await;
        }
    }

    pub fn fleet(&self, cache: &Cache) -> Fleet {
        let workload = |kind| self.children_of(cache, kind).first().map(Workload::read);
        Fleet::new(
            cache,
            self.pods.select(|_, pod| pod.cache == cache.uid),
            &self.revisions.select(|_, revision| revision.cache == cache.uid),
            &self.hosts.all(),
            [Kind::DaemonSet, Kind::StatefulSet].map(|kind| workload(kind).unwrap_or_default()),
        )
    }

    pub fn namespace(&self, name: &str) -> Option<Namespace> {
        self.namespaces.get(&Kind::Namespace.at("", name))
    }

    pub fn children_of(&self, cache: &Cache, kind: Kind) -> Vec<Object> {
        self.children.select(|place, child| {
            place.kind == kind && child.labels().get(label::UID) == Some(&cache.uid)
        })
    }
}

pub struct View<T>(Arc<RwLock<BTreeMap<Place, T>>>);

impl<T: Clone> View<T> {
    pub fn get(&self, place: &Place) -> Option<T> {
        self.0.read().get(place).cloned()
    }

    pub fn all(&self) -> Vec<T> {
        self.select(|_, _| true)
    }

    pub fn select(&self, wanted: impl Fn(&Place, &T) -> bool) -> Vec<T> {
        let all = self.0.read();
        all.iter().filter(|(place, item)| wanted(place, item)).map(|(_, it)| it.clone()).collect()
    }
}

struct Watches<'a> {
    kubernetes: &'a Kubernetes,
    changes: broadcast::Sender<Change>,
    listed: Arc<Semaphore>,
    started: u32,
}

impl Watches<'_> {
    fn start<T>(&mut self, kinds: &[Kind], read: fn(Object) -> Option<T>) -> View<T>
    where
        T: PartialEq + Send + Sync + 'static,
    {
        let view = View(Arc::default());
        for &kind in kinds {
            let mut copy = Replica { kind, read, items: view.0.clone(), relisted: BTreeMap::new() };
            self.follow(kind, Box::new(move |event| copy.take(event)));
        }
        view
    }

    /// `take` says whether an event changed anything that the operator keeps.
    fn follow(&mut self, kind: Kind, mut take: Box<dyn FnMut(Event<Object>) -> bool + Send>) {
        let config = match kind {
            Kind::Cache | Kind::Node | Kind::Namespace => watcher::Config::default(),
            _ => watcher::Config::default().labels(label::UID),
        };
        let events = watcher::watcher(self.kubernetes.api(kind, ""), config.page_size(PAGE));
        let mut events = events.default_backoff().boxed();
        let (changes, mut listed) = (self.changes.clone(), Some(self.listed.clone()));
        self.started += 1;
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let event = event.inspect_err(|error| tracing::warn!("watching {kind:?}: {error}"));
                let Ok(event) = event else { continue };
                let owner = match &event {
                    Event::Apply(it) | Event::Delete(it) => it.labels().get(label::UID).cloned(),
                    _ => None,
                };
                let complete = matches!(event, Event::InitDone);
                if take(event) {
                    drop(changes.send(owner.map_or(Change::ForAll, Change::Of)));
                }
                if let Some(listed) = listed.take_if(|_| complete) {
                    listed.add_permits(1);
                }
            }
        });
    }
}

/// Keeps the objects of one kind in a view.
struct Replica<T> {
    kind: Kind,
    read: fn(Object) -> Option<T>,
    items: Arc<RwLock<BTreeMap<Place, T>>>,
    /// A new list takes the place of the old one only when it is whole.
    relisted: BTreeMap<Place, T>,
}

impl<T: PartialEq> Replica<T> {
    fn take(&mut self, event: Event<Object>) -> bool {
        let mut items = self.items.write();
        match event {
            Event::Init => self.relisted.clear(),
            Event::InitApply(object) => {
                let place = self.kind.place_of(&object);
                self.relisted.extend((self.read)(object).map(|item| (place, item)));
            }
            Event::InitDone => {
                items.retain(|place, _| place.kind != self.kind);
                items.append(&mut self.relisted);
                return true;
            }
            Event::Apply(object) => {
                let place = self.kind.place_of(&object);
                let (old, new) = (items.remove(&place), (self.read)(object));
                let changed = old != new;
                items.extend(new.map(|item| (place, item)));
                return changed;
            }
            Event::Delete(object) => return items.remove(&self.kind.place_of(&object)).is_some(),
        }
        false
    }
}
