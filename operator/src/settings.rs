//! What the operator is told about its own installation.

use std::collections::BTreeSet;

use clap::Args;

#[derive(Args, Clone)]
pub struct Settings {
    /// The image for nodes, which holds both programs and the Python package
    #[arg(long, env = "TPUCACHE_IMAGE")]
    pub image: String,
    /// When kubelets pull it
    #[arg(long, env = "TPUCACHE_IMAGE_PULL_POLICY", default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub image_pull_policy: String,
    /// Secrets to pull it with, which each cache's namespace must hold
    #[arg(
        long,
        env = "TPUCACHE_IMAGE_PULL_SECRETS",
        value_name = "NAME,...",
        value_delimiter = ','
    )]
    pub image_pull_secrets: Vec<String>,
    /// The operator's own namespace
    #[arg(long, env = "TPUCACHE_OPERATOR_NAMESPACE")]
    pub namespace: String,
    /// Namespaces besides its own whose caches may use `allPods` for other namespaces
    #[arg(
        long,
        env = "TPUCACHE_TRUSTED_NAMESPACES",
        value_name = "NAME,...",
        value_delimiter = ','
    )]
    pub trusted_namespaces: Vec<String>,
    /// The only namespaces besides its own in which it serves caches and workers [default: all]
    #[arg(long, env = "TPUCACHE_NAMESPACES", value_name = "NAME,...", value_delimiter = ',')]
    pub namespaces: Vec<String>,
    /// Names its service account, the webhook's Service and configuration, the Lease, and the Secret NAME-webhook
    #[arg(long, env = "TPUCACHE_OPERATOR_NAME", default_value = "tpucache-operator")]
    pub name: String,
}

impl Settings {
    pub fn serves(&self, namespace: &str) -> bool {
        self.scope().iter().any(|it| it.is_empty() || *it == namespace)
    }

    /// The namespaces to watch. The empty name stands for all.
    pub fn scope(&self) -> BTreeSet<&str> {
        let own = if self.namespaces.is_empty() { "" } else { &self.namespace };
        self.namespaces.iter().map(String::as_str).chain([own]).collect()
    }

    /// Whether a cache in this namespace may put itself into other namespaces' pods unasked.
    pub fn trusts(&self, namespace: &str) -> bool {
        self.namespace == namespace || self.trusted_namespaces.iter().any(|it| it == namespace)
    }
}

/// Tells one replica from another. In a pod, it is the pod's name.
pub fn replica_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
