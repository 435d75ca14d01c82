//! What the operator is told about its own installation.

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
    /// Names the webhook's Service and configuration, the Lease, and the Secret NAME-webhook
    #[arg(long, env = "TPUCACHE_OPERATOR_NAME", default_value = "tpucache-operator")]
    pub name: String,
}

/// Tells one replica from another. In a pod, it is the pod's name.
pub fn replica_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
