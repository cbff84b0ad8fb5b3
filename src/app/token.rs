//! `seckill token`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use secrecy::ExposeSecret;

use super::{data_dir::DataDir, terminal::print_line};
use crate::{
    api::{Claims, TokenRole},
    cli, clock,
    config::{Config, Secret},
    domain::TenantId,
    wire::Id,
};

pub(super) fn print_token(config: &Config, flags: &cli::TokenFlags) -> Result<ExitCode> {
    let (subject, seckill_role) = match (&flags.user, &flags.machine) {
        (Some(buyer), None) => {
            buyer.check_header_safe().map_err(|invalid| invalid.for_field("--user"))?;
            (buyer.clone(), TokenRole::Buyer)
        }
        (None, Some(machine)) => (machine.as_str().parse()?, TokenRole::Machine),
        _ => bail!("give either --user or --machine"),
    };
    let tenant = &flags.tenant;
    let settings = config
        .get_tenants()
        .settings
        .get(tenant)
        .with_context(|| format!("there is no tenant {tenant}"))?;
    let is_default = *tenant == TenantId::default();
    let server_secrets = match config.get_secret(Secret::JwtSecret)? {
        _ if !is_default => None,
        None if config.cli.common.kafka.is_none() => {
            DataDir::new(&config.cli.common.data_dir).read_secret(Secret::JwtSecret)?
        }
        configured => configured,
    };
    let secret = settings.jwt_secrets.iter().chain(server_secrets.iter().flatten()).next();
    let hint = match is_default {
        true => "set SECKILL_JWT_SECRET, or give the --data-dir of a server that has made one",
        false => "its table needs a jwt_secret",
    };
    let secret =
        secret.with_context(|| format!("tenant {tenant} has no secret to sign with: {hint}"))?;

    let tenant = (!is_default).then(|| Id(tenant.clone()));
    let claims =
        Claims { sub: Id(subject), tenant, sale: flags.sale.clone().map(Id), seckill_role };
    let expires_at =
        clock::get_time().saturating_add(Duration::from_secs(flags.ttl_seconds.into()));
    print_line(&claims.sign_token(secret.expose_secret(), expires_at)?);
    Ok(ExitCode::SUCCESS)
}
