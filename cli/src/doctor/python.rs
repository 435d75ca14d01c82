//! Whether JAX would use the cache, found out by asking the job's own Python.
//!
//! All that is wrong here is only a warning: a node's host, or another client, needs no JAX.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::process::Command;

use super::finding::{Check, Finding};

const HOOK: Check = Check("jax hook");
const VERSION: Check = Check("version");

const UPGRADE: &str = "upgrade tpucache, or pin a JAX that it fits";
const PROBE: &str = include_str!("probe.py");
/// Importing JAX from a network disk is slow.
const ANSWER_WITHIN: Duration = Duration::from_secs(60);

pub async fn check(chosen: Option<String>) -> Vec<Finding> {
    let candidates = chosen.as_deref().map_or(vec!["python", "python3"], |python| vec![python]);
    match probe(&candidates).await {
        Ok(report) => version(&report).into_iter().chain([hook(&report)]).collect(),
        Err(error) => vec![HOOK.warning(
            format!("{error:#}"),
            "activate the job's environment, or name its interpreter with --python",
        )],
    }
}

async fn probe(candidates: &[&str]) -> Result<Value> {
    for python in candidates {
        let mut command = Command::new(python);
        command.args(["-c", PROBE]).stdin(Stdio::null()).kill_on_drop(true);
        let output = match tokio::time::timeout(ANSWER_WITHIN, command.output()).await {
            Err(_) => bail!("{python} has not answered within {ANSWER_WITHIN:?}"),
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => continue,
            Ok(output) => output.with_context(|| format!("cannot run {python}"))?,
        };
        let [report, complaint] = [output.stdout, output.stderr].map(|text| {
            String::from_utf8_lossy(&text).lines().last().unwrap_or_default().to_owned()
        });
        let report = serde_json::from_str(&report).ok();
        return report.with_context(|| format!("{python} failed ({}): {complaint}", output.status));
    }
    bail!("there is no {} to ask", candidates.join(" or "))
}

fn version(report: &Value) -> Option<Finding> {
    let own = env!("CARGO_PKG_VERSION");
    let package = report["tpucache"].as_str().filter(|&package| package != own)?;
    Some(VERSION.warning(
        format!("this program has version {own}, but the Python package has {package}"),
        "install the same version of both",
    ))
}

fn hook(report: &Value) -> Finding {
    let text = |name: &str| report[name].as_str();
    let python = text("python").unwrap_or_default();
    let inactive =
        |why: &str, remedy: &str| HOOK.warning(format!("not active in {python}: {why}"), remedy);
    if let Some(error) = text("tpucache_error") {
        inactive(error, &format!("install tpucache's wheel with `{python} -m pip install`"))
    } else if let Some(variable) = text("turned_off_by") {
        inactive(&format!("{variable} is set"), &format!("unset {variable}"))
    } else if let Some(error) = text("jax_error") {
        inactive(error, "install JAX there, or name the job's interpreter with --python")
    } else if let (Some(misfit), false) = (text("misfit"), report["limited"] == true) {
        inactive(misfit, UPGRADE)
    } else if report["has_address"] != true {
        inactive(
            "TPUCACHE_ADDR is not set",
            "export TPUCACHE_ADDR, or start the job with `tpucache run --`",
        )
    } else if report["hooked"] != true {
        inactive(
            "Python did not load tpucache_hook.pth",
            "install the wheel into site-packages, or call tpucache.jax.install() in the job",
        )
    } else if let Some(misfit) = text("misfit") {
        HOOK.warning(format!("limited in {python}: {misfit}"), UPGRADE)
    } else {
        HOOK.ok(format!("active in {python}, with JAX {}", text("jax").unwrap_or_default()))
    }
}
