//! Every object that the operator builds, against a snapshot.

use serde_json::json;
use tpucache_operator::build::{self, Manifest, data, network, workloads};
use tpucache_operator::cache::Cache;
use tpucache_operator::decide::credentials::Trust;
use tpucache_operator::decide::tokens::Tokens;
use tpucache_operator::observe::secret_data;
use tpucache_operator::settings::Settings;

use crate::scene::{Scene, cache, labels, settings};
use crate::snapshot::assert_current;

fn assert_snapshot(name: &str, manifests: &[Manifest]) {
    let documents = manifests.iter().map(|it| serde_yaml::to_string(&it.object).unwrap());
    let text = documents.collect::<Vec<_>>().join("---\n");
    assert_current(&format!("operator/tests/snapshots/{name}.yaml"), &text);
}

fn credentials() -> (Trust, Tokens) {
    let trust = Trust {
        authorities: "ca".into(),
        authority_key: "ca key".into(),
        authority_until: "2030-01-01T00:00:00Z".into(),
        certificate: "certificate".into(),
        key: "key".into(),
    };
    let tokens = json!({
        "own": {"Write": "write\nold", "Read": "read"},
        "namespaces": {"web": ["Read", "web's"]},
        "spares": {"Write": ["spare"], "Read": []},
    });
    (trust, serde_json::from_value(tokens).unwrap())
}

fn shaped_by_the_spec(cache: &Cache, settings: &Settings, secret: Option<&str>) -> Vec<Manifest> {
    vec![
        workloads::daemon_set(cache, settings, secret),
        workloads::stateful_set(cache, settings, secret, cache.spec.stable_nodes.replicas as usize),
        network::local_service(cache),
        network::stable_service(cache),
        network::network_policy(cache),
    ]
}

#[test]
fn an_empty_spec() {
    let Scene { cache, machines, .. } = &Scene::new(json!({}), &["a1", "b1"]);
    let (trust, tokens) = &credentials();
    let mut manifests = shaped_by_the_spec(cache, &settings(), None);
    manifests.extend([
        network::peers_service(cache),
        workloads::disruption_budget(cache, true),
        data::domains(cache, machines),
        data::authority_secret(cache, trust, tokens),
        data::nodes_secret(cache, trust, tokens),
        build::cleaner(cache, &settings(), "ml", "a1"),
    ]);
    assert_snapshot("default", &manifests);
}

#[test]
fn a_spec_that_sets_everything() {
    let cache = cache(json!({
        "hosts": {
            "storage": "EmptyDir",
            "capacity": "1Gi",
            "nodeSelector": {"pool": "tpu"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "resources": {"limits": {"cpu": 2}},
            "priorityClassName": "high",
        },
        "stableNodes": {
            "replicas": 5,
            "volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "10Gi"}}}},
        },
        "workers": [{}, {"namespaceSelector": {"matchLabels": {"team": "research"}}}],
        "timeToLive": 0,
        "objectStore": {"url": "s3://b/$(HOST)", "secretRef": {"name": "keys"}, "serviceAccountName": "sa"},
        "tensorflowPort": true,
        "logFormat": "json",
    }));
    let settings = Settings { image_pull_secrets: vec!["registry".into()], ..settings() };
    assert_snapshot("everything", &shaped_by_the_spec(&cache, &settings, Some("digest")));
}

#[test]
fn a_workers_secret_holds_one_token_and_no_key() {
    let (trust, _) = credentials();
    let secret = data::worker_secret(&cache(json!({})), &trust, "web", "web's");
    assert_eq!(secret.place.to_string(), "Secret web/tpucache.ml.c");
    assert_eq!(secret_data(Some(&secret.object)), labels(&[("ca.crt", "ca"), ("token", "web's")]));
}

#[test]
fn with_no_workers_the_tensorflow_port_admits_nobody() {
    let policy = network::network_policy(&cache(json!({"tensorflowPort": true, "workers": []})));
    assert!(!policy.object.data.to_string().contains("7703"));
}
