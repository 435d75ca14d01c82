//! Explaining misses as they happen, and answering for them afterwards.

use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::why::{self, About, Casebook, Cases, Evidence, InactiveWorker, Miss};
use tpucache_core::{Locator, limits};
use tpucache_proto::v1::{ReportRequest, WhyResponse};

use crate::node::{Node, now};

/// Who makes a call, as its headers say.
#[derive(Clone, Default)]
pub struct Caller {
    pub job: String,
    /// Its misses are not to be counted: it looks again, or reports them itself.
    pub uncounted: bool,
}

impl Node {
    /// A lookup has found nothing.
    pub fn missed(&self, caller: &Caller, locator: &Locator) {
        match locator {
            _ if caller.uncounted => {}
            Locator::Uid(_) => self.usage.miss_by_uid(),
            Locator::Key(key) => {
                drop(self.explain(caller, [Evidence::of_lookup(key.clone(), now())]))
            }
        }
    }

    /// It goes by the replica, so that no worker waits for a leader to be told why it compiles.
    pub fn explain(&self, caller: &Caller, all: impl IntoIterator<Item = Evidence>) -> Vec<Miss> {
        let explain = |evidence: Evidence| {
            let reported_again_later = evidence.compiles && evidence.compiled_in.is_none();
            let miss = evidence.explain(&self.replica.read(), &caller.job, &self.me.name, now());
            if !reported_again_later && !caller.uncounted {
                self.usage.miss(&miss);
            }
            miss
        };
        let misses: Vec<Miss> = all.into_iter().map(explain).collect();
        self.file(Cases { misses: misses.iter().rev().cloned().collect(), ..Cases::default() });
        misses
    }

    pub fn note_inactive(&self, caller: Caller, report: &ReportRequest) {
        let [worker, problem] = [&report.worker, &report.problem].map(|it| limits::abridge(it));
        let deliberate = report.deliberate;
        if !deliberate {
            tracing::warn!(?worker, ?problem, "a worker cannot use the cache");
            self.usage.inactive_worker();
        }
        let (job, node) = (caller.job, self.me.name.clone());
        let inactive = vec![InactiveWorker { worker, job, node, problem, deliberate, at: now() }];
        self.file(Cases { inactive, ..Cases::default() });
    }

    fn file(&self, cases: Cases) {
        let news = self.cases.file(cases);
        self.uplink.tell(|| news);
    }

    pub async fn why(&self, about: About) -> WhyResponse {
        let (cases, partial) = self.cases_in_cluster(&about).await;
        let state = match &about {
            About::Key(key) => why::state(&self.replica.read(), key, &cases.misses, now()),
            _ => Vec::new(),
        };
        WhyResponse {
            known: cases != Cases::default()
                || state.iter().any(|reason| reason.kind != why::Kind::NeverStored),
            misses: cases.misses.into_iter().map(Into::into).collect(),
            state: state.into_iter().map(Into::into).collect(),
            inactive_workers: cases.inactive.into_iter().map(Into::into).collect(),
            partial,
        }
    }

    /// The leader's cases with this node's own, and whether the leader's are missing.
    pub(super) async fn cases_in_cluster(&self, about: &About) -> (Cases, bool) {
        let own = self.cases.about(about);
        match self.consult(Ask::Cases(about.clone())).await {
            Some(Answer::Cases(leaders)) => (Casebook::merge([leaders, own], about, now()), false),
            _ => (own, true),
        }
    }
}
