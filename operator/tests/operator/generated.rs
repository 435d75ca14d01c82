//! The files that are made from the resource's Rust types.

use serde_json::{Value, json};
use tpucache_operator::observe::items;
use tpucache_operator::resource::crd;

use crate::snapshot::assert_current;

const NOTICE: &str =
    "Generated from operator/src/resource by `REGENERATE=1 cargo test --test operator`.";

#[test]
fn the_crd_is_current() {
    assert_current("crds/tpucompilationcaches.yaml", &format!("# {NOTICE}\n{}", crd::yaml()));
}

#[test]
fn the_charts_copy_is_current() {
    let mut definition = crd::definition();
    definition["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let yaml = serde_yaml::to_string(&definition).unwrap();
    assert!(!yaml.contains("{{"), "Helm would take this for a template");
    let path = "charts/tpu-compilation-cache/templates/crd.yaml";
    assert_current(path, &format!("# {NOTICE}\n{yaml}"));
}

#[test]
fn the_reference_page_is_current() {
    let definition = crd::definition();
    let root = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let mut page = format!(
        "<!-- {NOTICE} -->\n\n# TpuCompilationCache\n\n{} It is namespaced, its API version is\n\
         `tpucache.dev/v1alpha1`, and its short name is `tcc`. [Kubernetes](kubernetes.md) shows it in use.\n",
        description(root),
    );
    for part in ["spec", "status"] {
        describe(&mut page, part, &root["properties"][part]);
    }
    assert_current("docs/crd.md", &page);
}

/// A section for one object, and then one for each of the objects in it.
fn describe(page: &mut String, path: &str, schema: &Value) {
    let fields = own_fields(schema);
    *page += &format!("\n## {path}\n\n{}\n\n", description(schema));
    *page += "| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
    for (name, field) in &fields {
        let is_section = !own_fields(field).is_empty();
        let default = match &field["default"] {
            _ if items(&element(schema)["required"]).contains(&json!(name)) => "required".into(),
            Value::String(text) => format!("`{text}`"),
            value @ (Value::Bool(_) | Value::Number(_)) => format!("`{value}`"),
            _ => String::new(),
        };
        let anchor = format!("{path}{name}").replace('.', "").to_lowercase();
        let meaning = if is_section { format!("[Below](#{anchor}).") } else { description(field) };
        *page += &format!("| `{name}` | {} | {default} | {meaning} |\n", type_of(field));
    }
    for (name, field) in fields.iter().filter(|(_, field)| !own_fields(field).is_empty()) {
        describe(page, &format!("{path}.{name}"), field);
    }
}

/// The types that are borrowed from Kubernetes have no descriptions.
fn own_fields(schema: &Value) -> Vec<(&String, &Value)> {
    let fields = element(schema)["properties"].as_object().into_iter().flatten();
    fields.filter(|(_, field)| field.get("description").is_some()).collect()
}

fn element(schema: &Value) -> &Value {
    schema.get("items").unwrap_or(schema)
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap().replace('\n', " ")
}

fn type_of(schema: &Value) -> String {
    let choices = items(&schema["enum"]).iter().map(|it| format!("`{}`", it.as_str().unwrap()));
    match schema["type"].as_str() {
        _ if schema.get("enum").is_some() => choices.collect::<Vec<_>>().join(" or "),
        Some("array") => "list".into(),
        Some(name) => name.into(),
        None => "string or integer".into(),
    }
}
