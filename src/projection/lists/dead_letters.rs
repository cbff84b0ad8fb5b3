//! The list of rows that the database rejected.

use super::paging::{ListPage, ListQuery, PageRequest};
use crate::projection::{
    Database, DatabaseError, DeadLetter, Table, dead_letters::DeadLetterColumns,
};

impl Database {
    pub async fn list_dead_letters(
        &self,
        page: &PageRequest,
    ) -> Result<ListPage<DeadLetter>, DatabaseError> {
        ListQuery::new::<DeadLetterColumns>(Table::DeadLetters, "created_at", &["id"])
            .use_index("dead_letters_by_time")
            .fetch_page(self, page, DeadLetter::read_row)
            .await
    }
}
