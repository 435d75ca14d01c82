//! The Secrets and the ConfigMaps.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Manifest;
use crate::cache::Cache;
use crate::decide::credentials::{Tokens, Trust};
use crate::decide::recovery::Ledger;
use crate::kubernetes::{Kind, Place};
use crate::observe::Host;
use crate::resource::Access;

pub const DOMAINS_KEY: &str = "domains.json";
pub const LEDGER_KEY: &str = "ledger.json";

/// The source of the other Secrets. No pod mounts it.
pub fn authority_secret(cache: &Cache, trust: &Trust, tokens: &Tokens) -> Manifest {
    let data = secret(&[&trust.of_authority()[..], &tokens.keys()].concat());
    Manifest::child(cache, Kind::Secret, "authority", data)
}

pub fn nodes_secret(cache: &Cache, trust: &Trust, tokens: &Tokens) -> Manifest {
    let data = secret(&[&trust.of_server()[..], &tokens.keys()].concat());
    Manifest::child(cache, Kind::Secret, "nodes", data)
}

pub fn worker_secret(
    cache: &Cache,
    trust: &Trust,
    tokens: &Tokens,
    namespace: &str,
    access: Access,
) -> Manifest {
    let data = secret(&[("ca.crt", &trust.authorities), ("token", tokens.current(access))]);
    Manifest::labelled(cache, Kind::Secret.at(namespace, &cache.worker_secret()), data)
}

pub fn webhook_secret(place: Place, trust: &Trust) -> Manifest {
    Manifest::new(place, secret(&[trust.of_authority(), trust.of_server()].concat()))
}

/// A pod cannot read its Node's labels, and nodes have no credentials to ask with.
pub fn domains(cache: &Cache, machines: &[Host]) -> Manifest {
    let data = json!({"data": {DOMAINS_KEY: json!(cache.domains(machines)).to_string()}});
    Manifest::child(cache, Kind::ConfigMap, "domains", data)
}

pub fn ledger(cache: &Cache, ledger: &Ledger) -> Manifest {
    let data = json!({"data": {LEDGER_KEY: format!("{:#}", json!(ledger))}});
    Manifest::child(cache, Kind::ConfigMap, "epoch", data)
}

fn secret(keys: &[(&str, &str)]) -> Value {
    let encoded = keys.iter().map(|&(key, text)| (key, json!(ByteString(text.into()))));
    json!({"data": Value::from_iter(encoded)})
}
