//! The benchmarks of `docs/performance.md`. Start them with `benches/run`.

mod batches;
mod campaigns;
mod chart;
mod designs;
mod drops;
mod engine;
mod forwarding;
mod harness;
mod headline;
mod load;
mod lua_stock;
mod redis_baseline;
mod redis_batches;
mod redis_server;
mod rush;
mod scale;
mod shapes;

use anyhow::{Result, bail};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SECTION_NAMES: [&str; 14] = [
    "headline",
    "batches",
    "shapes",
    "campaigns",
    "rush",
    "designs",
    "restart",
    "idle",
    "expiry",
    "projector",
    "forwarding",
    "drops",
    "lists",
    "mysql-lists",
];

fn main() -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let names: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    if let [redis_baseline::COMMAND, port, redis_port] = names[..] {
        return redis_baseline::serve_http(port.parse()?, redis_port.parse()?);
    }
    let runtime = tokio::runtime::Runtime::new()?;
    for &name in if names.is_empty() { &SECTION_NAMES[..] } else { &names } {
        println!("\n## {name}\n");
        runtime.block_on(run_section(name))?;
    }
    Ok(())
}

async fn run_section(name: &str) -> Result<()> {
    match name {
        "headline" => headline::run_benchmark().await,
        "batches" => batches::run_benchmark().await,
        "shapes" => shapes::run_benchmark().await,
        "campaigns" => campaigns::run_benchmark().await,
        "rush" => rush::run_benchmark().await,
        "designs" => designs::run_benchmark().await,
        "restart" => scale::measure_restart().await,
        "idle" => scale::measure_idle().await,
        "expiry" => scale::measure_expiry().await,
        "projector" => scale::measure_projector().await,
        "drops" => drops::run_benchmark().await,
        "forwarding" => forwarding::run_benchmark().await,
        "lists" => scale::measure_lists(&[]).await,
        "mysql-lists" => {
            scale::measure_lists(&[
                "--database",
                harness::build_mysql_url(&harness::generate_unique_name())?.as_str(),
            ])
            .await
        }
        _ => bail!("unknown benchmark {name}; expected one of {SECTION_NAMES:?}"),
    }
}
