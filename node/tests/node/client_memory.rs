//! What the remote lookup has beyond the shared trait, and that the client can be spawned.

use futures::future::join_all;
use tpucache_client::{Bytes, Client, Error, Lookup, Meeting, ProgramRef, Target};

use crate::Cache;

async fn look_up(client: &Client, key: &str) -> Option<Bytes> {
    let at = ProgramRef::from_proto_key(&format!("{key}:0"), Target::Main).unwrap();
    Some(client.lookup(&at).await.ok()??.executable)
}

#[tokio::test]
async fn lookups_of_one_program_share_a_fetch() {
    let cache = Cache::start().await;
    let client = cache.client(0);
    client.put(&"k".into(), vec![1; 1 << 20]).await.unwrap();
    let together = join_all([(); 8].map(|()| look_up(&client, "k"))).await;
    let address = |bytes: &Option<Bytes>| bytes.as_ref().unwrap().as_ptr();
    assert!(together.iter().all(|bytes| address(bytes) == address(&together[0])));
    assert_ne!(address(&look_up(&client, "k").await), address(&together[0]));
}

#[tokio::test]
async fn the_least_recently_used_program_goes_and_the_newest_always_stays() {
    let cache = Cache::start().await;
    let client = cache.client(2000);
    for (key, size) in [("a", 1000), ("b", 1000), ("c", 1000)] {
        client.put(&key.into(), vec![1; size]).await.unwrap();
    }
    for key in ["a", "b", "a", "c"] {
        look_up(&client, key).await.unwrap();
    }
    // The memory does not see removals, so whatever is still found was kept.
    client.remove_prefix("").await.unwrap();
    let kept = async |keys: [&str; 3]| {
        join_all(keys.map(async |key| look_up(&client, key).await.is_some())).await
    };
    assert_eq!(kept(["a", "b", "c"]).await, [true, false, true]);

    client.put(&"huge".into(), vec![1; 5000]).await.unwrap();
    look_up(&client, "huge").await.unwrap();
    client.remove_prefix("").await.unwrap();
    assert_eq!(kept(["a", "c", "huge"]).await, [false, false, true]);
}

#[tokio::test]
async fn workers_on_tasks_of_their_own_compile_once_and_meet() {
    let cache = Cache::start().await;
    let workers = (0..4).map(|rank| {
        let client = cache.client(0);
        tokio::spawn(async move {
            let compile = async move || Ok::<_, Error>(vec![rank as u8].into());
            let program = client.get_or_compile(&"k".into(), compile, None).await?.into_bytes()?;
            client.agree(Meeting::new("same program", Some(rank), 4), program).await?;
            let concatenate = async |values: Vec<Bytes>| Ok(values.concat().into());
            client
                .rendezvous(
                    Meeting::new("ranks", Some(rank), 4),
                    rank.to_string().into(),
                    concatenate,
                )
                .await
        })
    });
    for outcome in join_all(workers).await {
        assert_eq!(outcome.unwrap(), Ok("0123".into()));
    }
}
