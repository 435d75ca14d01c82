//! `jobs/` has each job's latest runs, under the hash of its name.

use std::io;
use std::sync::Arc;

use object_store::path::Path;
use tpucache_core::jobs::Run;
use tpucache_core::{Digest, InTeam};

use super::objects::Bucket;
use crate::seams::disk::if_present;

fn path(job: &InTeam<String>) -> Path {
    format!("jobs/{}", Digest::in_team(job.team, job.name.as_bytes())).into()
}

impl Bucket {
    /// The latest first.
    pub async fn runs(&self, job: &InTeam<String>) -> io::Result<Vec<Arc<Run>>> {
        Ok(if_present(self.read(&path(job)).await)?.flatten().unwrap_or_default())
    }

    pub async fn write_runs(&self, job: &InTeam<String>, runs: &[Arc<Run>]) -> io::Result<()> {
        self.write(&path(job), &runs).await
    }
}
