//! The CustomResourceDefinition, and the rules by which it refuses a bad spec.

use kube::CustomResourceExt;
use schemars::transform::{Transform, transform_subschemas};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::TpuCompilationCache;

const QUANTITY: &str = "^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";

pub fn definition() -> Value {
    let mut crd = json!(TpuCompilationCache::crd());
    let version = &mut crd["spec"]["versions"][0];
    let condition = |name, field| format!(".status.conditions[?(@.type==\"{name}\")].{field}");
    version["additionalPrinterColumns"] = json!([
        {"name": "Ready", "type": "string", "jsonPath": condition("Ready", "status")},
        {"name": "Reason", "type": "string", "jsonPath": condition("Ready", "reason")},
        {"name": "Nodes", "type": "integer", "jsonPath": ".status.readyNodes"},
        {"name": "Desired", "type": "integer", "jsonPath": ".status.desiredNodes"},
        {"name": "Leader", "type": "string", "jsonPath": ".status.leader"},
        {"name": "Entries", "type": "integer", "jsonPath": ".status.entries"},
        {"name": "Bytes", "type": "integer", "jsonPath": ".status.bytes", "priority": 1},
        {"name": "Hit Rate", "type": "string", "jsonPath": ".status.hitRate"},
        {"name": "Epoch", "type": "string", "jsonPath": ".status.epoch", "priority": 1},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    let root = &mut version["schema"]["openAPIV3Schema"];
    root["properties"]["spec"]["default"] = json!({});
    // The name goes into those of Services, and into a StatefulSet's 63-byte revision label.
    root["x-kubernetes-validations"] = json!([{
        "rule": "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')",
        "message": "metadata.name must start with a letter, and have at most 40 letters, digits and dashes",
    }]);
    crd
}

pub fn yaml() -> String {
    serde_yaml::to_string(&definition()).expect("JSON is YAML")
}

/// Adds a CEL rule.
pub(super) fn rule(rule: &str, message: &str) -> impl Transform + use<> {
    let rules = json!([{"rule": rule, "message": message}]);
    move |schema: &mut Schema| drop(schema.insert("x-kubernetes-validations".into(), rules.clone()))
}

/// For a type of Kubernetes' own. Its descriptions would put the CRD over the size that
/// `kubectl apply` can take, and its quantities come unchecked.
pub(super) fn borrowed(schema: &mut Schema) {
    let mut strip = |part: &mut Schema| {
        part.remove("description");
        if part.get("x-kubernetes-int-or-string").is_some() {
            part.insert("pattern".into(), json!(QUANTITY));
        }
        borrowed(part);
    };
    transform_subschemas(&mut strip, schema);
}

pub(super) fn size(_: &mut SchemaGenerator) -> Schema {
    number_or_text(
        "type(self) == int ? self > 0 : self.matches('^[0-9]{1,15}([.][0-9]+)? ?(?i:[kmgt]i?)?[bB]?$') && self.matches('[1-9]')",
        "must be a size above zero, such as 20Gi or 500MB",
    )
}

pub(super) fn size_or_percentage(_: &mut SchemaGenerator) -> Schema {
    number_or_text(
        "type(self) == int ? self >= 0 : self.matches('^([0-9]{1,2}([.][0-9]+)?%|[0-9]{1,15}([.][0-9]+)? ?(?i:[kmgt]i?)?[bB]?)$')",
        "must be a size such as 10Gi, or a percentage such as 20%",
    )
}

pub(super) fn duration(_: &mut SchemaGenerator) -> Schema {
    number_or_text(
        "type(self) == int ? self >= 0 : self.matches('^([0-9]{1,9}|([0-9]{1,6} ?(s|m|min|h|d|w|y|(second|minute|hour|day|week|month|year)s?) ?)+)$')",
        "must be a time such as 30d or 12h, or 0 for never",
    )
}

fn number_or_text(test: &str, message: &str) -> Schema {
    let mut schema = json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 32});
    rule(test, message).transform(&mut schema);
    schema
}

pub(super) fn object_name(schema: &mut Schema) {
    schema.insert("maxLength".into(), json!(253));
    schema.insert("pattern".into(), json!("^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"));
}

/// No dot, so that none is like the team of a namespace whose name is taken.
pub(super) fn team_name(schema: &mut Schema) {
    schema.insert("maxLength".into(), json!(63));
    schema.insert("pattern".into(), json!("^[A-Za-z0-9][-_A-Za-z0-9]*$"));
}

pub(super) fn tolerations(schema: &mut Schema) {
    let fields = schema.pointer_mut("/items/properties").expect("a toleration has fields");
    fields["operator"]["enum"] = json!(["", "Equal", "Exists", "Gt", "Lt"]);
    fields["effect"]["enum"] = json!(["", "NoSchedule", "PreferNoSchedule", "NoExecute"]);
}

pub(super) fn selector(schema: &mut Schema) {
    let expressions = schema.pointer_mut("/properties/matchExpressions");
    let expressions = expressions.expect("a label selector has expressions");
    expressions["maxItems"] = json!(64);
    let expression = &mut expressions["items"];
    expression["properties"]["operator"]["enum"] = json!(["In", "NotIn", "Exists", "DoesNotExist"]);
    expression["x-kubernetes-validations"] = json!([{
        "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "message": "In and NotIn need values, and the other operators take none",
    }]);
}
