//! The labels, ports and paths that the operator, its pods and its image agree on.

/// The field manager, and the controller that events name.
pub const OPERATOR: &str = "tpucache-operator";
pub const FINALIZER: &str = "tpucache.dev/cleanup";
pub const USER: u32 = 65532;
/// On the operator's Deployment: the peer protocol that the nodes of its version speak.
pub const PROTOCOL_ANNOTATION: &str = "tpucache.dev/protocol";

/// On a cache: a new value has the tokens of its teams replaced.
pub const ROTATION_ANNOTATION: &str = "tpucache.dev/rotate-tokens";

/// On a worker's pod: asks the webhook for a code version.
pub const SKIP_TRACING_ANNOTATION: &str = "tpucache.dev/skip-tracing";
/// On such a pod: why it got none, since the warnings of a controller's pods reach nobody.
pub const DECLINED_ANNOTATION: &str = "tpucache.dev/skip-tracing-declined";
/// The protocol of a Deployment without that annotation, and of a node whose status names none.
pub const UNSTATED_PROTOCOL: u32 = 2;

pub mod label {
    /// On a worker's pod or namespace: the cache that it wants.
    pub const CACHE: &str = "tpucache.dev/cache";
    /// On every object of a cache: the cache's UID. Its name would also match an earlier cache's
    /// objects.
    pub const UID: &str = "tpucache.dev/uid";
    /// On a worker's pod that has been given a cache: that cache's UID.
    pub const WORKER_OF: &str = "tpucache.dev/worker-of";
    pub const COMPONENT: &str = "app.kubernetes.io/component";
    pub const TPU_HOST: &str = "cloud.google.com/gke-tpu-accelerator";
}

/// The name of both the TPU resource and the TPU hosts' taint.
pub const TPU: &str = "google.com/tpu";
/// The DeviceClass by which a pod claims TPUs through dynamic resource allocation.
pub const TPU_CLASS: &str = "tpu.google.com";

pub mod port {
    pub const WORKERS: u16 = 7700;
    pub const PEERS: u16 = 7701;
    pub const HTTP: u16 = 7702;
    pub const TENSORFLOW: u16 = 7703;
}

pub mod path {
    /// On a host: holds a folder for each cache.
    pub const ON_HOST: &str = "/var/lib/tpucache";
    /// In a cache's folder on a host, beside the folder that is named by its UID.
    pub const SOCKET_FOLDER: &str = "socket";

    pub const NODE_PROGRAM: &str = "/usr/local/bin/tpucache";
    pub const OPERATOR_PROGRAM: &str = "/usr/local/bin/tpucache-operator";
    pub const PACKAGE_IN_IMAGE: &str = "/opt/tpucache/python";

    pub const DATA_MOUNT: &str = "/data";
    pub const DOMAINS_MOUNT: &str = "/var/run/tpucache/domains";
    pub const PACKAGE_MOUNT: &str = "/var/run/tpucache/python";
    pub const SECRET_MOUNT: &str = "/var/run/tpucache/secret";
    pub const SOCKET_MOUNT: &str = "/var/run/tpucache/socket";
    pub const SOCKET: &str = "/var/run/tpucache/socket/tpucache.sock";
}

/// What a pod of a cache is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    Host,
    Stable,
    Cleaner,
}

impl Component {
    pub fn label(self) -> &'static str {
        match self {
            Component::Host => "host",
            Component::Stable => "stable",
            Component::Cleaner => "cleaner",
        }
    }

    pub fn from_label(label: &str) -> Option<Component> {
        let all = [Component::Host, Component::Stable, Component::Cleaner];
        all.into_iter().find(|component| component.label() == label)
    }
}
