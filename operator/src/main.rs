//! `tpucache-operator`: its subcommands.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tpucache_operator::pod_commands::{self, StartNode};
use tpucache_operator::settings::Settings;
use tpucache_operator::{helm, resource, run};
use tpucache_proto::logging::Logging;
use tracing::level_filters::LevelFilter;

/// Runs tpucache on Kubernetes.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    logging: Logging,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Keep every TpuCompilationCache as its spec says, and serve the webhook
    Run(run::Run),
    /// Print the CustomResourceDefinition
    Crd,
    /// Fail if a cache has committed to a newer protocol than this image speaks
    CheckImage,
    /// Create or update one cache, once its kind exists
    ApplyCache {
        /// The TpuCompilationCache, as JSON
        #[arg(long, env = "TPUCACHE_MANIFEST", value_name = "JSON")]
        manifest: String,
    },
    /// Make it safe to remove the operator: no cache will wait for it
    Uninstall {
        /// Delete this cache, in the operator's namespace. Others keep running
        #[arg(long, value_name = "NAME")]
        cache: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// In a node's pod: become `tpucache serve`, with this pod's address and failure domain
    #[command(hide = true)]
    StartNode(StartNode),
    /// In a node's pod, as root: hand a cache's folder on the host to the node's user
    #[command(hide = true)]
    PrepareHost { folder: PathBuf, uid: String, node: String },
    /// In a cleaner's pod, as root: delete a cache's folder on the host
    #[command(hide = true)]
    CleanHost { folder: PathBuf },
    /// In a worker's pod: copy the Python package
    #[command(hide = true)]
    CopyPackage { from: PathBuf, to: PathBuf },
}

fn main() -> ExitCode {
    let Cli { logging, command } = Cli::parse();
    logging.start(LevelFilter::INFO);
    let Err(error) = execute(command) else { return ExitCode::SUCCESS };
    match logging.is_json() {
        true => tracing::error!("{error:#}"),
        false => eprintln!("tpucache-operator: {error:#}"),
    }
    ExitCode::FAILURE
}

#[tokio::main(flavor = "current_thread")]
async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Run(run) => run.run().await,
        Command::Crd => Ok(std::io::stdout().write_all(resource::crd::yaml().as_bytes())?),
        Command::CheckImage => helm::check_image().await,
        Command::ApplyCache { manifest } => helm::apply_cache(&manifest).await,
        Command::Uninstall { cache, settings } => helm::uninstall(settings, cache).await,
        Command::StartNode(start) => start.run(),
        Command::PrepareHost { folder, uid, node } => {
            pod_commands::prepare_host(&folder, &uid, &node)
        }
        Command::CleanHost { folder } => pod_commands::clean_host(&folder),
        Command::CopyPackage { from, to } => pod_commands::copy_folder(&from, &to),
    }
}
