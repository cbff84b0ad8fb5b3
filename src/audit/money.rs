//! The money invariant in SQL: confirmed payments, less extras and refunds, equal revenue.

use super::report::Difference;
use crate::projection::{DatabaseError, Snapshot};

pub(super) async fn check_money_totals(
    snapshot: &mut Snapshot,
) -> Result<Vec<Difference>, DatabaseError> {
    let totals_by_sale = snapshot.list_money_totals().await?;
    let differences = totals_by_sale.into_iter().filter_map(|(sale, totals)| {
        let [confirmed, extras, refunds, revenue] =
            [totals.confirmed, totals.extras, totals.refunds, totals.revenue]
                .map(|amount| amount.normalize());
        (confirmed - extras - refunds != revenue).then(|| Difference {
            place: "money".into(),
            subject: format!("sale {sale}"),
            detail: format!(
                "confirmed payments of {confirmed}, less extras of {extras} and refunds of \
                 {refunds}, differ from the revenue of {revenue} in SQL"
            ),
        })
    });
    Ok(differences.collect())
}
