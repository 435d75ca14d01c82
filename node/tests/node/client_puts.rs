//! What a put tells its caller on the way.

use tokio::sync::watch;
use tpucache_client::PutOptions;

use crate::Cache;

#[tokio::test]
async fn a_put_counts_the_bytes_that_it_sends() {
    let cache = Cache::start().await;
    let (size, (sent, count)) = (5_000_001, watch::channel(0));
    let mut options = PutOptions::default();
    options.sent = Some(sent);

    cache.client(0).put_with(&"k".into(), &vec![1; size].into(), options).await.unwrap();

    assert_eq!(*count.borrow(), size as u64);
}
