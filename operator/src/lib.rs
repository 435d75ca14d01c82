//! The Kubernetes operator.
//!
//! A reconcile fetches (`observe`), validates (`cache`), builds (`build`), applies and reports
//! (`control`). What it builds and what it decides (`decide`) are pure functions.

pub mod build;
pub mod cache;
pub mod control;
pub mod decide;
pub mod helm;
pub mod kubernetes;
pub mod layout;
pub mod metrics;
pub mod observe;
pub mod pod_commands;
pub mod resource;
pub mod run;
pub mod settings;
pub mod webhook;
