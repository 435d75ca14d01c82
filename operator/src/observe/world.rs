//! Watches the cluster. Besides Nodes and namespaces, only what is labelled as a cache's is seen,
//! and its workers only while they are pending.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use parking_lot::RwLock;
use tokio::sync::{Semaphore, broadcast};

use super::{Fleet, Host, Namespace, Pod, Revision, Starter, Workload};
use crate::cache::Cache;
use crate::kubernetes::{Kind, Kubernetes, Object, Place};
use crate::layout::label;
use crate::settings::Settings;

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
    /// A change to an object of the cache with this UID.
    Of(String),
    ForAll,
}

pub struct World {
    pub caches: View<Cache>,
    pub hosts: View<Host>,
    pub namespaces: View<Namespace>,
    pub pods: View<Pod>,
    pub starters: View<Starter>,
    pub revisions: View<Revision>,
    pub children: View<Object>,
    changes: broadcast::Sender<Change>,
}

impl World {
    /// Returns once everything has been listed.
    pub async fn watch(kubernetes: &Kubernetes, settings: &Settings) -> World {
        let (changes, listed) = (broadcast::Sender::new(CHANGES_QUEUED), Semaphore::new(0).into());
        let mut watches =
            Watches { kubernetes, settings, changes: changes.clone(), listed, started: 0 };
        let world = World {
            caches: watches.start(&[Kind::Cache], |cache| Cache::validate(&cache).ok()),
            hosts: watches.start(&[Kind::Node], Host::read),
            namespaces: watches.start(&[Kind::Namespace], Namespace::read),
            pods: watches.start(&[Kind::Pod], Pod::read),
            starters: watches.starters(),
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

trait Item: PartialEq + Send + Sync + 'static {}

impl<T: PartialEq + Send + Sync + 'static> Item for T {}

type Read<T> = fn(Object) -> Option<T>;

struct Watches<'a> {
    kubernetes: &'a Kubernetes,
    settings: &'a Settings,
    changes: broadcast::Sender<Change>,
    listed: Arc<Semaphore>,
    started: u32,
}

impl Watches<'_> {
    fn start<T: Item>(&mut self, kinds: &[Kind], read: Read<T>) -> View<T> {
        let view = View(Arc::default());
        for &kind in kinds {
            match kind {
                Kind::Cache | Kind::Node | Kind::Namespace => {
                    self.fill(&view, kind, "", watcher::Config::default(), read);
                }
                _ => self.fill_from_scope(
                    &view,
                    kind,
                    watcher::Config::default().labels(label::UID),
                    read,
                ),
            }
        }
        view
    }

    fn starters(&mut self) -> View<Starter> {
        let view = View(Arc::default());
        let config =
            watcher::Config::default().labels(label::WORKER_OF).fields("status.phase=Pending");
        self.fill_from_scope(&view, Kind::Pod, config, Starter::read);
        view
    }

    fn fill_from_scope<T: Item>(
        &mut self,
        view: &View<T>,
        kind: Kind,
        config: watcher::Config,
        read: Read<T>,
    ) {
        for namespace in self.settings.scope() {
            self.fill(view, kind, namespace, config.clone(), read);
        }
    }

    fn fill<T: Item>(
        &mut self,
        view: &View<T>,
        kind: Kind,
        namespace: &str,
        config: watcher::Config,
        read: Read<T>,
    ) {
        let (items, settings) = (view.0.clone(), self.settings.clone());
        let source = kind.at(namespace, "");
        let mut copy =
            Replica { source: source.clone(), settings, read, items, relisted: BTreeMap::new() };
        self.follow(source, config, Box::new(move |event| copy.take(event)));
    }

    /// `take` says whether an event changed anything that the operator keeps.
    fn follow(
        &mut self,
        Place { kind, namespace, .. }: Place,
        config: watcher::Config,
        mut take: Box<dyn FnMut(Event<Object>) -> bool + Send>,
    ) {
        let events =
            watcher::watcher(self.kubernetes.api(kind, &namespace), config.page_size(PAGE));
        let mut events = events.default_backoff().boxed();
        let (changes, mut listed) = (self.changes.clone(), Some(self.listed.clone()));
        self.started += 1;
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let event = event.inspect_err(|error| tracing::warn!("watching {kind:?}: {error}"));
                let Ok(event) = event else { continue };
                let owner = match &event {
                    Event::Apply(it) | Event::Delete(it) => [label::UID, label::WORKER_OF]
                        .iter()
                        .find_map(|name| it.labels().get(*name))
                        .cloned(),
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

/// Keeps the objects of one kind in a view: those of one namespace, or of all.
struct Replica<T> {
    source: Place,
    settings: Settings,
    read: Read<T>,
    items: Arc<RwLock<BTreeMap<Place, T>>>,
    /// A new list takes the place of the old one only when it is whole.
    relisted: BTreeMap<Place, T>,
}

impl<T: PartialEq> Replica<T> {
    fn take(&mut self, event: Event<Object>) -> bool {
        let Replica { source, settings, read, items, relisted } = self;
        let (mut items, kind) = (items.write(), source.kind);
        let read = |place: &Place, object| {
            let home = if kind == Kind::Namespace { &place.name } else { &place.namespace };
            read(object).filter(|_| home.is_empty() || settings.serves(home))
        };
        match event {
            Event::Init => relisted.clear(),
            Event::InitApply(object) => {
                let place = kind.place_of(&object);
                relisted.extend(read(&place, object).map(|item| (place, item)));
            }
            Event::InitDone => {
                let is_relisted = |place: &Place| {
                    place.kind == kind
                        && (source.namespace.is_empty() || place.namespace == source.namespace)
                };
                items.retain(|place, _| !is_relisted(place));
                items.append(relisted);
                return true;
            }
            Event::Apply(object) => {
                let place = kind.place_of(&object);
                let (old, new) = (items.remove(&place), read(&place, object));
                let changed = old != new;
                items.extend(new.map(|item| (place, item)));
                return changed;
            }
            Event::Delete(object) => return items.remove(&kind.place_of(&object)).is_some(),
        }
        false
    }
}
