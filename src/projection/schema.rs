//! Creating, migrating and emptying the orders database.

use std::collections::BTreeMap;

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, MySqlConnection, MySqlPool, SqliteConnection,
    SqlitePool,
    migrate::{MigrateError, Migration, Migrator},
    mysql::MySqlConnectOptions,
};

use super::{
    error::{DatabaseError, get_mysql_error_number, run_with_timeout},
    pool::{CONNECT_TIMEOUT, Pool},
    select::Column,
    sql::Database,
    tables::Table,
};
use crate::event_log::Partition;

static SQLITE_MIGRATOR: Migrator = sqlx::migrate!("migrations/sqlite");
static MYSQL_MIGRATOR: Migrator = sqlx::migrate!("migrations/mysql");

const SELECT_APPLIED_VERSIONS: &str =
    "SELECT version FROM _sqlx_migrations WHERE success ORDER BY version";
const UNKNOWN_DATABASE: u16 = 1049;
/// The table, column or index exists, or what is to be dropped does not.
const ALREADY_APPLIED: [u16; 4] = [1050, 1060, 1061, 1091];

impl From<MigrateError> for DatabaseError {
    fn from(error: MigrateError) -> Self {
        if let MigrateError::VersionMissing(version) = error {
            return Self::Unavailable(format!(
                "a later seckill has applied migration {version}; run that version, or drop the database"
            ));
        }
        Self::Unavailable(format!("migrating: {error}"))
    }
}

impl Database {
    /// Uses a dedicated connection, so that a failure cannot leave the migration lock held.
    pub async fn migrate_schema(&self) -> Result<(), DatabaseError> {
        // In a task, so that a caller's timeout does not roll back a long migration each time.
        let task = match &self.pool {
            Pool::Sqlite(pool) => tokio::spawn(migrate_sqlite(pool.clone())),
            Pool::MySql { pool, .. } => tokio::spawn(migrate_mysql(pool.clone())),
        };
        task.await.map_err(|error| DatabaseError::Unavailable(error.to_string()))?
    }

    /// Deletes every row and position in one transaction, so a running projector restarts from
    /// offset 0.
    pub async fn clear_tables(&self) -> Result<(), DatabaseError> {
        let list_tables =
            || Table::PROJECTED.iter().chain([&Table::DeadLetters]).map(Table::to_string);
        // A pending migration fails if its table has been dropped.
        let migrated = self.migrate_schema().await;
        if migrated.is_err()
            || !self
                .has_tables(list_tables().chain(["log_positions".into(), "order_lines".into()]))
                .await?
        {
            self.recreate_dropped_tables().await.or_else(|error| migrated.and(Err(error)))?;
            self.migrate_schema().await?;
        }
        let mut transaction = self.begin_transaction().await?;
        let reset = "UPDATE log_positions SET backend = NULL, log_identity = NULL, owner = NULL,
                     next_seq = 0, next_offset = 0, last_checksum = 0, needs_backfill = 0";
        if transaction.execute_statement(reset, &[]).await? < Partition::COUNT.into() {
            transaction.execute_statement("DELETE FROM log_positions", &[]).await?;
            for partition in Partition::list_all() {
                let number = u32::from(partition.get_number()).into();
                transaction
                    .execute_statement(
                        "INSERT INTO log_positions (log_partition) VALUES (?)",
                        &[number],
                    )
                    .await?;
            }
        }
        for table in list_tables() {
            transaction.execute_statement(&format!("DELETE FROM {table}"), &[]).await?;
        }
        transaction.commit().await
    }

    async fn has_tables(
        &self,
        tables: impl Iterator<Item = String>,
    ) -> Result<bool, DatabaseError> {
        let mut transaction = self.begin_transaction().await?;
        for table in tables {
            let columns = [Column { alias: "one", expression: "1" }];
            let from_clause = format!("FROM {table} LIMIT 0");
            if transaction.select_rows(&columns, &from_clause, &[]).await.is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn list_applied_versions(&self) -> Result<Vec<i64>, DatabaseError> {
        let query = SELECT_APPLIED_VERSIONS;
        Ok(match &self.pool {
            Pool::Sqlite(pool) => sqlx::query_scalar(query).fetch_all(pool).await?,
            Pool::MySql { pool, .. } => sqlx::query_scalar(query).fetch_all(pool).await?,
        })
    }

    /// False if the database cannot be read, which any other query then reports.
    pub async fn has_pending_migrations(&self) -> bool {
        let migration_count = self.get_migrator().iter().len();
        self.list_applied_versions().await.is_ok_and(|applied| applied.len() < migration_count)
    }

    /// Reruns the migrations that have been applied. Pending ones are left to the migrator, which
    /// records them.
    async fn recreate_dropped_tables(&self) -> Result<(), DatabaseError> {
        let applied = self.list_applied_versions().await?;
        for Migration { sql, .. } in
            self.get_migrator().iter().filter(|migration| applied.contains(&migration.version))
        {
            let statements = sqlx::raw_sql(sql.clone());
            let result = match &self.pool {
                Pool::Sqlite(pool) => statements.execute(pool).await.map(drop),
                Pool::MySql { pool, .. } => statements.execute(pool).await.map(drop),
            };
            result.or_else(|error| if is_already_applied(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    fn get_migrator(&self) -> &'static Migrator {
        match self.pool {
            Pool::Sqlite(_) => &SQLITE_MIGRATOR,
            Pool::MySql { .. } => &MYSQL_MIGRATOR,
        }
    }
}

async fn migrate_sqlite(pool: SqlitePool) -> Result<(), DatabaseError> {
    let options = (*pool.connect_options()).clone().create_if_missing(true);
    let mut connection = options.connect().await?;
    // SQLite has no migration lock, and does not wait to upgrade a read to a write.
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    let old_objects = list_variants_objects(&mut transaction).await?;
    // The future of `Migrator::run` is not `Send` when it borrows a connection.
    SQLITE_MIGRATOR.run_direct(None, &mut *transaction, false).await?;
    let new_objects = list_variants_objects(&mut transaction).await?;
    for (name, sql) in old_objects {
        if !new_objects.contains_key(&name) {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await?;
        }
    }
    transaction.commit().await?;
    Ok(connection.close().await?)
}

/// The statements that created the indexes and triggers on `variants`, by name. SQLite cannot alter
/// a primary key, so a migration recreates that table, which drops those that a user has added.
async fn list_variants_objects(
    connection: &mut SqliteConnection,
) -> Result<BTreeMap<String, String>, DatabaseError> {
    let sql = "SELECT name, sql FROM sqlite_schema
               WHERE tbl_name = 'variants' COLLATE NOCASE AND type != 'table' AND sql IS NOT NULL";
    Ok(sqlx::query_as(sql).fetch_all(connection).await?.into_iter().collect())
}

async fn migrate_mysql(pool: MySqlPool) -> Result<(), DatabaseError> {
    let options = pool.connect_options();
    let connect = async { Ok(connect_or_create(&options).await?) };
    let mut connection = run_with_timeout(CONNECT_TIMEOUT, connect).await?;
    // The migrator always runs CREATE TABLE, which an account without DDL rights may not.
    let applied =
        sqlx::query_scalar::<_, i64>(SELECT_APPLIED_VERSIONS).fetch_all(&mut connection).await;
    let expected = MYSQL_MIGRATOR.iter().map(|migration| migration.version);
    if !applied.is_ok_and(|versions| versions.into_iter().eq(expected)) {
        apply_mysql_migrations(&mut connection).await?;
    }
    Ok(connection.close().await?)
}

/// A failed run keeps the migration lock, so the bookkeeping is repaired under it.
async fn apply_mysql_migrations(connection: &mut MySqlConnection) -> Result<(), DatabaseError> {
    let mut marked_version = None;
    loop {
        let (repair, version) = match MYSQL_MIGRATOR.run_direct(None, connection, false).await {
            Ok(()) => return Ok(()),
            Err(MigrateError::Dirty(version)) => {
                ("DELETE FROM _sqlx_migrations WHERE version = ?", version)
            }
            Err(MigrateError::ExecuteMigration(error, version))
                if is_already_applied(&error)
                    && marked_version.replace(version) != Some(version) =>
            {
                ("UPDATE _sqlx_migrations SET success = TRUE WHERE version = ?", version)
            }
            Err(error) => return Err(error.into()),
        };
        sqlx::query(repair).bind(version).execute(&mut *connection).await?;
    }
}

fn is_already_applied(error: &sqlx::Error) -> bool {
    match get_mysql_error_number(error) {
        Some(number) => ALREADY_APPLIED.contains(&number),
        // SQLite has `IF NOT EXISTS` for everything else, and no error code for this.
        None => error.to_string().contains("duplicate column name"),
    }
}

async fn connect_or_create(options: &MySqlConnectOptions) -> Result<MySqlConnection, sqlx::Error> {
    match options.connect().await {
        Err(error) if get_mysql_error_number(&error) == Some(UNKNOWN_DATABASE) => {
            let name = options.get_database().unwrap_or_default().replace('`', "``");
            let create = format!("CREATE DATABASE IF NOT EXISTS `{name}` CHARACTER SET utf8mb4");
            let mut server = options.clone().database("information_schema").connect().await?;
            sqlx::raw_sql(AssertSqlSafe(create)).execute(&mut server).await?;
            server.close().await?;
            options.connect().await
        }
        other => other,
    }
}
