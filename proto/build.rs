//! Generates the gRPC code, and from the same files the list of calls that a read token may make.

use std::path::PathBuf;
use std::{env, error::Error, fs};

use prost::Message;
use protox::prost_reflect::prost_types::method_options::IdempotencyLevel;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=tpucache");
    println!("cargo::rerun-if-changed=tensorflow");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let ours = protox::compile(["tpucache/v1/cache.proto", "tpucache/v1/local.proto"], ["."])?;
    let tensorflow = protox::compile(["tensorflow/tpu_compilation_cache.proto"], ["."])?;

    let mut reads = Vec::new();
    for file in &ours.file {
        for service in &file.service {
            for method in &service.method {
                let level = method.options.as_ref().map(|options| options.idempotency_level());
                if level == Some(IdempotencyLevel::NoSideEffects) {
                    reads.push(format!("/{}.{}/{}", file.package(), service.name(), method.name()));
                }
            }
        }
    }
    fs::write(out.join("read_calls.rs"), format!("&{reads:?}"))?;
    fs::write(out.join("descriptors.bin"), ours.encode_to_vec())?;

    let generator =
        || tonic_prost_build::configure().build_transport(false).bytes(".").btree_map(".");
    generator().compile_fds(ours)?;
    generator().build_client(false).compile_fds(tensorflow)?;
    Ok(())
}
