//! Tests of what the operator builds and decides. `tests/e2e` runs it on a cluster.

mod admission;
mod builders;
mod cleanup;
mod conditions;
mod credentials;
mod downgrade;
mod drains;
mod drift;
mod generated;
mod pod_commands;
mod recovery;
mod rollout;
mod scene;
mod selection;
mod snapshot;
mod teams;
mod tokens;
