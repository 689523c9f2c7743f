//! The library has threads of its own, so `dlclose` must leave it loaded.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
