//! Compiles `proto/` with protox, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const ROOT: &str = "../../proto";
    println!("cargo::rerun-if-changed={ROOT}");
    let descriptors = protox::compile(["shardfold/v1/shard_node.proto"], [ROOT])?;
    Ok(tonic_prost_build::configure().bytes(".").build_transport(false).compile_fds(descriptors)?)
}
