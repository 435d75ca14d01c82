//! Many hosts on one thread, each with real sockets to a real leader.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};
use tpucache_core::meeting::{Arrival, Kind, Stage, Verdict};
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Digest, Key, Locator};

use crate::host::{Host, spawn_link, take_feed};
use crate::member;
use crate::wire::{Greeting, Link, Purpose, Reply};

const TURNS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Crowd {
    /// The leader's peer address, on loopback and without TLS.
    #[arg(long)]
    leader: String,
    #[arg(long)]
    hosts: usize,
    /// A file whose bytes are a blob of the cluster.
    #[arg(long)]
    blob: PathBuf,
}

/// Prints the seconds that each kind of answer takes, then idles until it is killed.
#[tokio::main(flavor = "current_thread")]
pub async fn run(crowd: Crowd) -> Result<()> {
    let digest = Digest::of(&std::fs::read(&crowd.blob)?);
    let (hosts, join) = tokio::time::timeout(PATIENCE, join(&crowd)).await??;
    println!("{}", tokio::time::timeout(PATIENCE, measure(&hosts, join, digest)).await??);
    std::future::pending().await
}

async fn join(Crowd { leader, hosts, .. }: &Crowd) -> Result<(Vec<Host>, Duration)> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(u32::try_from(*hosts)?)?;
    let address = listener.local_addr()?.to_string();
    let stranger = Greeting { member: member(0, &address), of: None };
    let (_, Reply { from: Greeting { of, .. }, .. }) =
        Link::dial(leader, stranger, Purpose::Greet).await?;
    let greeting = |number| Greeting { member: member(number, &address), of: of.clone() };
    tokio::spawn(take_feeds(listener, greeting(0)));

    let start = Instant::now();
    let hosts = (1..=*hosts).map(|number| Host::join(leader, greeting(number)));
    Ok((try_join_all(hosts).await?, start.elapsed()))
}

async fn take_feeds(listener: TcpListener, template: Greeting) -> Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        spawn_link("a feed", take_feed(Link::new(stream)?, template.clone()));
    }
}

async fn measure(hosts: &[Host], join: Duration, digest: Digest) -> Result<serde_json::Value> {
    let miss = Ask::Resolve(Locator::Key(Key::plain("absent")?));
    let source = Ask::Source { digest, avoid: Vec::new(), reading: None };
    let arrive = |rank: usize| {
        Ask::Arrive(Arrival {
            team: tpucache_core::Team::DEFAULT,
            name: "step".into(),
            kind: Kind::Barrier,
            size: hosts.len() as u32,
            rank: Some(rank as u32),
            value: Default::default(),
            stage: Stage::Waiting,
            out_of_touch: None,
            waited: Default::default(),
        })
    };
    let is_missing = |answer: &Answer| *answer == Answer::Missing;
    let is_source = |answer: &Answer| matches!(answer, Answer::Source(_));
    let has_passed = |answer: &Answer| matches!(answer, Answer::Met(Verdict::Passed(_)));

    let [mut one_miss, mut misses, mut sources, mut barrier] = [const { Vec::new() }; 4];
    for _ in 0..TURNS {
        misses.push(all_ask(hosts, |_| miss.clone(), is_missing).await?);
        for host in hosts.chunks(1).take(100) {
            one_miss.push(all_ask(host, |_| miss.clone(), is_missing).await?);
        }
        sources.push(all_ask(hosts, |_| source.clone(), is_source).await?);
        // Ends the downloads before the next clock starts.
        all_ask(hosts, |_| Ask::Sync, |answer| *answer == Answer::Done).await?;
        barrier.push(all_ask(hosts, arrive, has_passed).await?);
    }
    Ok(json!({
        "join": join.as_secs_f64(),
        "one_miss": median_seconds(one_miss),
        "misses": median_seconds(misses),
        "sources": median_seconds(sources),
        "barrier": median_seconds(barrier),
    }))
}

/// The time until the last of the hosts has its answer.
async fn all_ask(
    hosts: &[Host],
    ask: impl Fn(usize) -> Ask,
    is_right: impl Fn(&Answer) -> bool,
) -> Result<Duration> {
    let start = Instant::now();
    let asks = hosts.iter().enumerate().map(|(rank, host)| host.ask(ask(rank)));
    for answer in try_join_all(asks).await? {
        ensure!(is_right(&answer), "the leader answered {answer:?}");
    }
    Ok(start.elapsed())
}

fn median_seconds(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}
