//! A mirror as the leader sees one: it pings, asks, and takes the catalog. It stores nothing.

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tpucache_core::RequestId;
use tpucache_core::uplink::{Answer, Ask, Down, PING_EVERY, Up};

use crate::member;
use crate::wire::{Door, Greeting, Hello, Link, Purpose, RaftCall, Reply};

pub struct Host {
    orders: mpsc::Sender<Order>,
}

struct Order {
    ask: Ask,
    answer: oneshot::Sender<Answer>,
}

impl Host {
    pub async fn join(leader: &str, me: Greeting) -> Result<Host> {
        let (_, epoch) = me.of.clone().context("the leader is of no cluster")?;
        let (mut link, reply) = Link::dial(leader, me, Purpose::Uplink(epoch)).await?;
        if let Some(why) = reply.refusal {
            bail!("the leader refused: {why}");
        }
        let Door::Open = link.receive().await.context("the door stayed shut")?;
        link.send(&ping()).await?;
        link.send(&Up::Replayed).await?;
        let (orders, queue) = mpsc::channel(1);
        spawn_link("an uplink", keep_uplink(link, queue));
        let host = Host { orders };
        host.ask(Ask::Sync).await?;
        Ok(host)
    }

    /// The first answer that says more than to wait.
    pub async fn ask(&self, ask: Ask) -> Result<Answer> {
        let (answer, answered) = oneshot::channel();
        self.orders.send(Order { ask, answer }).await.ok().context("the uplink is gone")?;
        answered.await.context("the uplink is gone")
    }
}

/// A link that breaks is a line on stderr, and the benchmark counts those.
pub fn spawn_link(what: &'static str, link: impl Future<Output = Result<()>> + Send + 'static) {
    tokio::spawn(async move { link.await.map_err(|error| eprintln!("{what} broke: {error:#}")) });
}

fn ping() -> Up {
    Up::Ping { room: 0, lookups: Default::default() }
}

/// An ask stands until the host's next one, as a download's would while it lasts.
async fn keep_uplink(mut link: Link, mut orders: mpsc::Receiver<Order>) -> Result<()> {
    let mut pings = tokio::time::interval(PING_EVERY);
    let (mut latest, mut waiter, mut stands) =
        (RequestId([0; 16]), None::<oneshot::Sender<_>>, false);
    loop {
        tokio::select! {
            _ = pings.tick() => link.send(&ping()).await?,
            order = orders.recv() => {
                let Some(Order { ask, answer }) = order else { return Ok(()) };
                if stands {
                    link.send(&Up::Withdraw(latest)).await?;
                }
                (latest, waiter, stands) = (RequestId(rand::random()), Some(answer), true);
                link.send(&Up::Ask(latest, ask)).await?;
            }
            message = link.receive::<(u64, Down)>() => {
                if let (_, Down::Answer(id, answer)) = message?
                    && id == latest
                    && answer != Answer::Waiting
                {
                    stands = !answer.is_final();
                    if let Some(waiter) = waiter.take() {
                        drop(waiter.send(answer));
                    }
                }
            }
        }
    }
}

/// Answers the leader's feed of the catalog, as whichever host it asks for.
pub async fn take_feed(mut link: Link, template: Greeting) -> Result<()> {
    let hello: Hello = link.receive().await?;
    let number = hello.expects.context("the caller asks for nobody")?.0 as usize;
    let from = Greeting { member: member(number, &template.member.address), ..template };
    link.send(&Reply { from, refusal: None }).await?;
    loop {
        match link.receive().await? {
            RaftCall::Applied => link.send(&None::<()>).await?,
            RaftCall::Append(_) => link.send(&"Success").await?,
            RaftCall::Install(vote, _) => {
                while !link.receive::<Bytes>().await?.is_empty() {}
                link.send(&json!({ "vote": vote })).await?;
            }
        }
    }
}
