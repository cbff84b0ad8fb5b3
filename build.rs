fn main() {
    // `sqlx::migrate!` does not trigger a rebuild when a migration file is added.
    println!("cargo:rerun-if-changed=migrations");
}
