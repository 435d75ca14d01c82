//! The code version of a pod that asks to skip tracing.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::container::variable;
use crate::kubernetes::Object;
use crate::layout::SKIP_TRACING_ANNOTATION;
use crate::observe::items;

const VARIABLE: &str = "TPUCACHE_CODE_VERSION";

/// Gives each container a version of its own, unless it has one. Returns why any has none.
pub fn apply(pod: &mut Object) -> Vec<String> {
    match pod.annotations().get(SKIP_TRACING_ANNOTATION).map(String::as_str) {
        None | Some("false") => return Vec::new(),
        Some("true") => {}
        Some(_) => return vec![format!("{SKIP_TRACING_ANNOTATION} must be \"true\" or \"false\"")],
    }
    let containers = pod.data["spec"].get_mut("containers").and_then(Value::as_array_mut);
    containers.into_iter().flatten().filter_map(|container| give(container).err()).collect()
}

fn give(container: &mut Value) -> Result<(), String> {
    let env = items(&container["env"]);
    if env.iter().any(|variable| variable["name"] == VARIABLE) {
        return Ok(());
    }
    let Some((_, digest)) = container["image"].as_str().and_then(|image| image.split_once('@'))
    else {
        return Err(format!(
            "container {} traces as ever: its image is named by a tag, which can move, and not by \
             a digest",
            container["name"]
        ));
    };
    // The cache's own settings change no program, and a job may have a new name in each run.
    let is_ours = |it: &&Value| it["name"].as_str().is_some_and(|it| it.starts_with("TPUCACHE_"));
    let theirs = Vec::from_iter(env.iter().filter(|it| !is_ours(it)));
    let settings = ["command", "args", "workingDir", "envFrom"].map(|field| &container[field]);
    let version = blake3::hash(json!([digest, settings, theirs]).to_string().as_bytes()).to_hex();
    let version = variable(VARIABLE, format!("pod-{}", &version[..32]));
    container["env"] = env.iter().cloned().chain([json!(version)]).collect();
    Ok(())
}
