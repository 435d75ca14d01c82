//! Asking about an entry without fetching it.

use tpucache_core::Result;
use tpucache_proto::v1::{self, DescribeRequest};

use crate::read::found;
use crate::{Client, Key};

impl Client {
    /// The key's entry, as the leader knows it.
    pub async fn describe(&self, key: &Key) -> Result<Option<v1::EntryInfo>> {
        let describe = async |client: Client, name: tpucache_core::Key| {
            let request =
                &DescribeRequest { key: Some((&name).into()), impatient: client.impatient };
            found(
                client.unary(|mut grpc| async move { grpc.describe(request.clone()).await }).await,
            )
        };
        self.by_either_name(key, describe).await
    }
}
