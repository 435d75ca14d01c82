//! Which pods get which cache, and what is added to them.

use serde_json::{Value, json};
use tpucache_operator::build::worker::Injection;
use tpucache_operator::cache::Cache;
use tpucache_operator::decide::admission::{Choice, choose};
use tpucache_operator::kubernetes::Object;
use tpucache_operator::layout::label::CACHE;
use tpucache_operator::observe::{Namespace, items};
use tpucache_operator::resource::Storage;

use crate::scene::{cache, namespace, object, settings};
use crate::snapshot::assert_current;

fn pod(label: Option<&str>, spec: Value) -> Object {
    let labels = label.map(|name| json!({CACHE: name}));
    object(json!({"metadata": {"name": "p", "labels": labels}, "spec": spec}))
}

fn chosen(pod: &Object, namespace: &Namespace, caches: &[Cache]) -> String {
    match choose(pod, &[], namespace, caches, &settings()) {
        Choice::Use(cache, _) => format!("the cache in {}", cache.namespace),
        Choice::Refuse(why) => why,
        Choice::Ignore => "ignored".into(),
    }
}

fn inject(cache: &Cache, namespace: &Namespace, mut pod: Object) -> Object {
    let (grant, settings) = (cache.grant(namespace).unwrap(), &settings());
    let cluster_ip = &|suffix: &str| Some([10, 0, 0, if suffix == "local" { 1 } else { 2 }].into());
    let socket = cache.spec.hosts.storage == Storage::HostPath && namespace.allows_host_path();
    Injection { cache, grant, socket, settings, cluster_ip }.apply(&mut pod);
    pod
}

fn variable<'a>(pod: &'a Object, name: &str) -> &'a Value {
    let env = items(&pod.data["spec"]["containers"][0]["env"]);
    &env.iter().rfind(|variable| variable["name"] == name).unwrap()["value"]
}

#[test]
fn a_label_gets_nothing_that_the_cache_does_not_grant() {
    let (caches, web) = ([cache(json!({}))], namespace("web", &[]));
    for name in ["c", "c.ml"] {
        let refusal = chosen(&pod(Some(name), json!({})), &web, &caches);
        assert!(refusal.contains("leaves out namespace web"), "{refusal}");
    }
    assert!(chosen(&pod(Some("d"), json!({})), &web, &caches).contains("there is no"));
}

#[test]
fn a_namespaces_label_counts_for_its_pods_unless_they_opt_out() {
    let (caches, ml) = ([cache(json!({}))], namespace("ml", &[(CACHE, "c")]));
    assert_eq!(chosen(&pod(None, json!({})), &ml, &caches), "the cache in ml");
    assert_eq!(chosen(&pod(Some("none"), json!({})), &ml, &caches), "ignored");
}

#[test]
fn all_pods_means_those_that_ask_for_tpus() {
    let ml = namespace("ml", &[]);
    let tpus =
        pod(None, json!({"containers": [{"resources": {"limits": {"google.com/tpu": "4"}}}]}));
    let for_all = [cache(json!({"workers": [{"allPods": true}]}))];
    assert_eq!(chosen(&tpus, &ml, &for_all), "the cache in ml");
    assert_eq!(chosen(&pod(None, json!({"containers": [{}]})), &ml, &for_all), "ignored");
    assert_eq!(chosen(&tpus, &ml, &[cache(json!({}))]), "ignored");
}

#[test]
fn of_namesakes_the_pods_own_namespace_wins_and_then_the_oldest() {
    let open = cache(json!({"workers": [{"namespaceSelector": {}}]}));
    let caches = [Cache { namespace: "new".into(), created: 9, ..open.clone() }, open];
    let choice = |name, from| chosen(&pod(Some(name), json!({})), &namespace(from, &[]), &caches);
    assert_eq!(choice("c", "web"), "the cache in ml");
    assert_eq!(choice("c", "new"), "the cache in new");
    assert_eq!(choice("c.new", "web"), "the cache in new");
}

#[test]
fn a_worker_gets_all_it_needs_once_and_keeps_its_own_settings() {
    let (cache, ml) = (cache(json!({"workers": [{"injectPackage": true}]})), namespace("ml", &[]));
    let env =
        json!([{"name": "PYTHONPATH", "value": "/app"}, {"name": "TPUCACHE_JOB", "value": "own"}]);
    let spec = json!({
        "hostNetwork": true,
        "dnsPolicy": "ClusterFirst",
        "initContainers": [{"name": "warm-up"}],
        "containers": [{"name": "train", "env": env}],
    });
    let once = inject(&cache, &ml, pod(Some("c"), spec));
    assert_current("operator/tests/snapshots/worker.yaml", &serde_yaml::to_string(&once).unwrap());
    assert_eq!(inject(&cache, &ml, once.clone()), once);
}

#[test]
fn a_worker_that_may_not_mount_the_socket_uses_the_services_by_name_or_address() {
    let restricted = namespace("ml", &[("pod-security.kubernetes.io/enforce", "restricted")]);
    let worker = |dns| pod(Some("c"), json!({"dnsPolicy": dns, "containers": [{"name": "w"}]}));
    let by_name = inject(&cache(json!({})), &restricted, worker("ClusterFirst"));
    assert_eq!(variable(&by_name, "TPUCACHE_ADDR"), "c-local.ml.svc:7700,c-stable.ml.svc:7700");
    assert!(!by_name.data.to_string().contains("hostPath"));

    let empty_dir = cache(json!({"hosts": {"storage": "EmptyDir"}}));
    let by_address = inject(&empty_dir, &namespace("ml", &[]), worker("Default"));
    assert_eq!(variable(&by_address, "TPUCACHE_ADDR"), "10.0.0.1:7700,10.0.0.2:7700");
}

#[test]
fn the_job_is_named_after_what_outlasts_the_pod() {
    let job = |metadata| {
        let pod = object(json!({"metadata": metadata, "spec": {"containers": [{"name": "w"}]}}));
        variable(&inject(&cache(json!({})), &namespace("ml", &[]), pod), "TPUCACHE_JOB").clone()
    };
    let owner =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "serve-5d", "uid": ""}]);
    assert_eq!(
        job(json!({"labels": {"pod-template-hash": "5d"}, "ownerReferences": owner})),
        "serve"
    );
    assert_eq!(job(json!({"labels": {"jobset.sigs.k8s.io/jobset-name": "train"}})), "train");
    assert_eq!(job(json!({"generateName": "once-"})), "once");
}

#[test]
fn only_a_cache_in_a_trusted_namespace_enters_other_namespaces_pods_unasked() {
    let everywhere = cache(json!({"workers": [{"namespaceSelector": {}, "allPods": true}]}));
    let spec = json!({"containers": [{"resources": {"limits": {"google.com/tpu": "4"}}}]});
    let choice = |home: &str, label| {
        let caches = [Cache { namespace: home.into(), ..everywhere.clone() }];
        chosen(&pod(label, spec.clone()), &namespace("web", &[]), &caches)
    };
    for home in ["system", "platform", "web"] {
        assert_eq!(choice(home, None), format!("the cache in {home}"));
    }
    assert_eq!(choice("ml", None), "ignored");
    assert_eq!(choice("ml", Some("c.ml")), "the cache in ml");
}

fn skipping(container: Value) -> Object {
    let (mut pod, asked) = (pod(None, json!({"containers": [container]})), "true".into());
    pod.metadata.annotations = Some([("tpucache.dev/skip-tracing".into(), asked)].into());
    inject(&cache(json!({})), &namespace("ml", &[]), pod)
}

#[test]
fn a_code_version_follows_the_digest_the_command_the_arguments_and_the_environment() {
    let version = |field: &str, value: Value| {
        let mut container = json!({"name": "train", "image": "ml/train:v1@sha256:01"});
        container[field] = value;
        variable(&skipping(container), "TPUCACHE_CODE_VERSION").to_string()
    };
    let named = |name| json!([{"name": name, "value": "1"}]);

    let first = version("name", json!("train"));

    let changes = [
        version("image", json!("ml/train:v1@sha256:02")),
        version("command", json!(["python"])),
        version("args", json!(["python"])),
        version("env", named("RATE")),
        version("envFrom", json!([{"configMapRef": {"name": "settings"}}])),
    ];
    assert!(changes.iter().all(|changed| *changed != first), "{changes:?}");
    assert_eq!(version("image", json!("mirror/train@sha256:01")), first);
    assert_eq!(version("env", named("TPUCACHE_AUDIT")), first);
    assert_eq!(version("env", named("TPUCACHE_CODE_VERSION")), "\"1\"");
}

#[test]
fn an_image_that_is_named_by_a_tag_gets_no_code_version_and_the_pod_says_why() {
    let pod = skipping(json!({"name": "train", "image": "ml/train:v1"}));

    assert!(!pod.data["spec"].to_string().contains("TPUCACHE_CODE_VERSION"));
    let why = &pod.metadata.annotations.unwrap()["tpucache.dev/skip-tracing-declined"];
    assert!(why.contains("\"train\"") && why.contains("named by a tag"), "{why}");
}

#[test]
fn all_pods_covers_a_claim_of_tpus_and_no_other_claim() {
    let (caches, ml) = ([cache(json!({"workers": [{"allPods": true}]}))], namespace("ml", &[]));
    let gets_it = |request: Value| {
        let spec = json!({"spec": {"devices": {"requests": [request]}}});
        let claims = [object(json!({"metadata": {}, "spec": spec}))];
        choose(&pod(None, json!({})), &claims, &ml, &caches, &settings()) != Choice::Ignore
    };
    let tpus = json!({"deviceClassName": "tpu.google.com"});

    assert!(gets_it(json!({"exactly": tpus})) && gets_it(json!({"firstAvailable": [tpus]})));
    assert!(gets_it(tpus));
    assert!(!gets_it(json!({"name": "tpu.google.com", "deviceClassName": "gpu.example.com"})));
}

#[test]
fn the_copier_borrows_the_resources_of_the_roomiest_container_but_not_its_tpus() {
    let cache = cache(json!({"workers": [{"injectPackage": true}]}));
    let of_copier = |containers: Value| {
        let pod = pod(Some("c"), json!({"containers": containers}));
        inject(&cache, &namespace("ml", &[]), pod).data["spec"]["initContainers"][0]["resources"]
            .clone()
    };
    let sized = |amounts: Value| json!({"resources": {"requests": amounts, "limits": amounts}});
    let (small, large) =
        (json!({"cpu": "1", "memory": "900Mi"}), json!({"cpu": "8", "memory": "1Gi"}));
    let with_tpus = json!({"cpu": "8", "memory": "1Gi", "google.com/tpu": "4"});

    assert_eq!(of_copier(json!([sized(small), sized(with_tpus)])), sized(large)["resources"]);
    assert_eq!(of_copier(json!([{"name": "best-effort"}])), json!({}));
}
