//! The Secrets and the ConfigMaps.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;

use super::{Manifest, default};
use crate::cache::Cache;
use crate::decide::credentials::{Data, Trust};
use crate::decide::recovery::Ledger;
use crate::decide::tokens::Tokens;
use crate::kubernetes::{Kind, Object, Place};
use crate::observe::Host;

pub const DOMAINS_KEY: &str = "domains.json";
const LEDGER_KEY: &str = "ledger.json";
const LEDGER_SUFFIX: &str = "epoch";

/// The source of the other Secrets. No pod mounts it.
pub fn authority_secret(cache: &Cache, trust: &Trust, tokens: &Tokens) -> Manifest {
    let data = secret_with(&trust.of_authority(), &tokens.of_authority());
    Manifest::child(cache, Kind::Secret, "authority", data)
}

pub fn nodes_secret(cache: &Cache, trust: &Trust, tokens: &Tokens) -> Manifest {
    let data = secret_with(&trust.of_server(), &tokens.of_nodes());
    Manifest::child(cache, Kind::Secret, "nodes", data)
}

pub fn worker_secret(cache: &Cache, trust: &Trust, namespace: &str, token: &str) -> Manifest {
    let data = secret(&[("ca.crt", &trust.authorities), ("token", token)]);
    Manifest::labelled(cache, Kind::Secret.at(namespace, &cache.worker_secret()), data)
}

pub fn webhook_secret(place: Place, trust: &Trust) -> Manifest {
    Manifest::new(place, secret(&[trust.of_authority(), trust.of_server()].concat()))
}

/// The ConfigMap that tells each host's node its failure domain. A pod cannot read its Node's
/// labels, and nodes have no Kubernetes credentials.
pub fn domains(cache: &Cache, machines: &[Host]) -> Manifest {
    let data = config_map(DOMAINS_KEY, json!(cache.domains(machines)).to_string());
    Manifest::child(cache, Kind::ConfigMap, "domains", data)
}

pub fn ledger(cache: &Cache, ledger: &Ledger) -> Manifest {
    let data = config_map(LEDGER_KEY, format!("{:#}", json!(ledger)));
    Manifest::child(cache, Kind::ConfigMap, LEDGER_SUFFIX, data)
}

pub fn ledger_place(cache: &Cache) -> Place {
    super::place(cache, Kind::ConfigMap, LEDGER_SUFFIX)
}

pub fn ledger_in(config_map: &Object) -> Option<Ledger> {
    serde_json::from_str(config_map.data["data"][LEDGER_KEY].as_str()?).ok()
}

fn secret_with(keys: &[(&str, &str)], more: &Data) -> Secret {
    let more = more.iter().map(|(key, text)| (key.as_str(), text.as_str()));
    secret(&Vec::from_iter(keys.iter().copied().chain(more)))
}

fn secret(keys: &[(&str, &str)]) -> Secret {
    let encoded = keys.iter().map(|&(key, text)| (key.into(), ByteString(text.into())));
    Secret { data: Some(encoded.collect()), ..default() }
}

fn config_map(key: &str, text: String) -> ConfigMap {
    ConfigMap { data: Some([(key.into(), text)].into()), ..default() }
}
