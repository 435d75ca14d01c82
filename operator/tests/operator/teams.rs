//! Which team a namespace is in, and what the nodes are told of it.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tpucache_operator::cache::Cache;
use tpucache_operator::decide::credentials::Data;
use tpucache_operator::decide::teams::Plan;
use tpucache_operator::decide::tokens::{TEAMS_KEY, Tokens};
use tpucache_operator::observe::Namespace;
use tpucache_operator::resource::Access;

use crate::scene::{cache, namespace};

const DAY: u64 = 86_400;

fn with_teams() -> Cache {
    let of = |kind| json!({"matchLabels": {"kind": kind}});
    cache(json!({"workers": [
        {"namespaceSelector": {}},
        {"namespaceSelector": of("builds"), "team": "ci", "share": "1Gi"},
        {"namespaceSelector": of("guests"), "team": "ci", "access": "Read"},
        {"namespaceSelector": of("lab"), "teamPerNamespace": true, "reads": ["ci", "gone"]},
    ]}))
}

fn namespaces() -> Vec<Namespace> {
    let kinds = [("main", "builds"), ("guest", "guests"), ("ada", "lab"), ("web", "other")];
    kinds.map(|(name, kind)| namespace(name, &[("kind", kind)])).into()
}

fn renew(before: Option<&Tokens>, rotation: &str, seconds: u64) -> Tokens {
    let (cache, all) = (with_teams(), namespaces());
    let admit = |it| (cache.team_of(it), cache.grant(it).unwrap().access);
    let namespaces = all.iter().map(|it| (it.name.clone(), admit(it))).collect();
    let plan = Plan { namespaces, teams: cache.teams(&all), rotation: rotation.into() };
    let (ca, nodes) =
        before.map_or((Data::new(), Data::new()), |it| (it.of_authority(), it.of_nodes()));
    Tokens::renew(&ca, &nodes, plan, SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
}

fn token<'a>(tokens: &'a Tokens, namespace: &str) -> &'a str {
    tokens.of_namespaces().find(|(name, _)| *name == namespace).unwrap().1
}

fn file(tokens: &Tokens) -> Value {
    serde_json::from_str(&tokens.of_nodes()[TEAMS_KEY]).unwrap()
}

#[test]
fn a_rule_for_everybody_gives_no_rights_in_a_team() {
    let guest = namespace("guest", &[("kind", "guests")]);
    assert_eq!(with_teams().team_of(&guest), "ci");
    assert_eq!(with_teams().grant(&guest).unwrap().access, Access::Read);
}

#[test]
fn no_namespace_joins_a_team_by_its_name() {
    let team = |name| with_teams().team_of(&namespace(name, &[("kind", "lab")]));
    assert_eq!(["ada", "ci", "default"].map(team), ["ada", "namespace.ci", "namespace.default"]);
}

#[test]
fn the_nodes_know_each_token_in_its_own_team_alone() {
    let tokens = renew(None, "", 0);
    let [main, guest, ada, web] = ["main", "guest", "ada", "web"].map(|it| token(&tokens, it));
    let expected = json!({
        "ci": {"tokens": [main], "readTokens": [guest], "reads": [], "share": "1073741824"},
        "ada": {"tokens": [ada], "readTokens": null, "reads": ["ci"], "share": null},
    });
    assert_eq!(file(&tokens)["teams"], expected);
    assert_eq!(file(&tokens)["admins"]["tokens"], json!([tokens.own()]));
    let is_of_default = |token| tokens.of_nodes()["tokens"].lines().any(|line| line == token);
    assert_eq!([main, ada, web].map(is_of_default), [false, false, true]);
}

#[test]
fn a_token_is_replaced_in_steps_that_every_pod_can_follow() {
    for (rotation, start) in [("now", 60), ("", 30 * DAY)] {
        let mut steps = vec![renew(None, "", 0)];
        for seconds in [0, 119, 121, 239, 241] {
            steps.push(renew(steps.last(), rotation, start + seconds));
        }
        let accepts = |nodes: &Tokens, workers: &Tokens| {
            file(nodes)["teams"]["ada"]["tokens"]
                .as_array()
                .unwrap()
                .contains(&json!(token(workers, "ada")))
        };
        for pair in steps.windows(2) {
            assert!(accepts(&pair[0], &pair[1]) && accepts(&pair[1], &pair[0]));
        }
        assert!(!accepts(&steps[5], &steps[0]));
        assert_eq!(token(&steps[5], "web"), token(&steps[0], "web"));
    }
}
