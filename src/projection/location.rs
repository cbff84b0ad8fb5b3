//! Where the orders database is, and how its TLS certificate is checked.

use std::{fmt, net::IpAddr, path::PathBuf, str::FromStr};

use sqlx::{
    ConnectOptions,
    mysql::{MySqlConnectOptions, MySqlSslMode},
};
use url::Url;

/// The spellings of each URL parameter that sqlx reads. It ignores any other without an error.
const PARAMETERS: &[&[&str]] = &[
    SSL_MODE,
    SSL_CA,
    &["ssl-cert", "sslcert"],
    &["ssl-key", "sslkey"],
    &["tls-sni-servername"],
    &["socket"],
    &["charset"],
    &["collation"],
    &["timezone", "time-zone"],
    &["statement-cache-capacity"],
];
const SSL_MODE: &[&str] = &["ssl-mode", "sslmode"];
const SSL_CA: &[&str] = &["ssl-ca", "sslca"];

const URL_FORMAT: &str =
    "must look like mysql://user:password@host:3306/name, with special characters percent-encoded";

#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    MySql(Box<MySqlConnectOptions>),
}

/// A `mysql://` URL. An error never repeats a value from it, since it may hold a password.
impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // With a bare `/` or `?` in a password, its tail would be parsed as a name and printed.
        let before_host = text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        let is_encoded = before_host.is_none_or(|(account, _)| !account.contains(['/', '?', '#']));
        let is_valid = |url: &Url| is_encoded && matches!(url.scheme(), "mysql" | "mariadb");
        let url = Url::parse(text).ok().filter(is_valid).ok_or(URL_FORMAT)?;
        check_parameter_names(&url)?;
        if find_parameter(&url, SSL_MODE).is_some_and(|mode| mode.parse::<MySqlSslMode>().is_err())
        {
            return Err("has an unknown ssl-mode; use verify_identity, verify_ca, required, \
                        preferred or disabled"
                .into());
        }
        let options = MySqlConnectOptions::from_url(&url).map_err(|_| URL_FORMAT)?;
        let ssl_mode = choose_ssl_mode(&url, &options)?;
        let name = options.get_database().unwrap_or("seckill").to_owned();
        Ok(Self::MySql(
            options.ssl_mode(ssl_mode).database(&name).disable_statement_logging().into(),
        ))
    }
}

fn check_parameter_names(url: &Url) -> Result<(), String> {
    let mut used_parameters = Vec::new();
    for (name, _) in url.query_pairs() {
        let Some(spellings) = PARAMETERS.iter().find(|spellings| spellings.contains(&&*name))
        else {
            let valid_names =
                Vec::from_iter(PARAMETERS.iter().map(|spellings| spellings[0])).join(", ");
            return Err(format!(
                "has the unknown parameter {name:?}; the parameters are {valid_names}"
            ));
        };
        if used_parameters.contains(&spellings) {
            return Err(format!("has the parameter {} twice", spellings[0]));
        }
        used_parameters.push(spellings);
    }
    Ok(())
}

fn find_parameter(url: &Url, spellings: &[&str]) -> Option<String> {
    url.query_pairs().find(|(name, _)| spellings.contains(&&**name)).map(|(_, value)| value.into())
}

fn choose_ssl_mode(url: &Url, options: &MySqlConnectOptions) -> Result<MySqlSslMode, String> {
    let has_ca = find_parameter(url, SSL_CA).is_some();
    let host = options.get_host().trim_matches(['[', ']']);
    let is_local = options.get_socket().is_some()
        || host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match find_parameter(url, SSL_MODE).map(|_| options.get_ssl_mode()) {
        Some(mode @ (MySqlSslMode::VerifyCa | MySqlSslMode::VerifyIdentity)) => Ok(mode),
        Some(_) if has_ca => {
            Err("has ssl-ca, which is used only with ssl-mode verify_identity or verify_ca".into())
        }
        Some(mode) => Ok(mode),
        None if is_local && !has_ca => Ok(MySqlSslMode::Preferred),
        None => Ok(MySqlSslMode::VerifyIdentity),
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::MySql(options) => {
                let name = options.get_database().unwrap_or_default();
                write!(f, "mysql://{}:{}/{name}", options.get_host(), options.get_port())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_ssl_mode(host_and_query: &str) -> String {
        match format!("mysql://shop:secret@{host_and_query}").parse() {
            Ok(Location::MySql(options)) => format!("{:?}", options.get_ssl_mode()),
            Ok(Location::Sqlite(_)) => unreachable!(),
            Err(error) => error,
        }
    }

    #[test]
    fn certificate_is_verified_unless_host_is_local_or_url_opts_out() {
        for (host_and_query, expected) in [
            ("db.example/shop", "VerifyIdentity"),
            ("192.0.2.1/shop", "VerifyIdentity"),
            ("localhost.example/shop", "VerifyIdentity"),
            ("127.0.0.1/shop?ssl-ca=ca.pem", "VerifyIdentity"),
            ("db.example/shop?sslmode=verify_ca&sslca=ca.pem", "VerifyCa"),
            ("db.example/shop?ssl-mode=required", "Required"),
            ("db.example/shop?socket=/run/mysql.sock", "Preferred"),
            ("localhost/shop", "Preferred"),
            ("[::1]:3306/shop", "Preferred"),
        ] {
            assert_eq!(parse_ssl_mode(host_and_query), expected, "{host_and_query}");
        }
    }

    #[test]
    fn ignored_or_conflicting_parameter_is_an_error() {
        for (query, expected) in [
            ("ssl_mode=verify_identity", "unknown parameter \"ssl_mode\""),
            ("sslMode=VERIFY_IDENTITY", "unknown parameter \"sslMode\""),
            ("password=secret", "unknown parameter \"password\""),
            ("ssl-mode=verify-full", "unknown ssl-mode"),
            ("ssl-mode=verify_ca&sslmode=disabled", "ssl-mode twice"),
            ("ssl-mode=required&ssl-ca=ca.pem", "has ssl-ca"),
        ] {
            let error = parse_ssl_mode(&format!("db.example/shop?{query}"));
            assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        }
    }
}
