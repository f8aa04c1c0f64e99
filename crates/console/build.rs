//! The compiler notices a changed file under `web/`, but not a new one.

fn main() {
    println!("cargo::rerun-if-changed=web");
}
