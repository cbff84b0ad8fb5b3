//! Text and boolean cells, and values that a spreadsheet generates.

use super::{errors::CellResult, static_regex::static_regex};

/// Unwraps `="00123"`, which exporters write to keep leading zeros.
pub(super) fn parse_text(cell: &str) -> CellResult<&str> {
    let text = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
    if static_regex!(r"^[0-9][0-9.,]*[Ee]\+[0-9]+$").is_match(text) {
        return Err(
            "has been rounded by a spreadsheet; format the column as text and enter it again"
                .into(),
        );
    }
    reject_error_value(text)?;
    Ok(text)
}

pub(super) fn parse_boolean(cell: &str) -> CellResult<bool> {
    match &*cell.to_lowercase() {
        "true" | "yes" | "y" | "1" | "是" | "wahr" | "vrai" | "verdadero" | "verdadeiro"
        | "vero" | "waar" | "истина" => Ok(true),
        "false" | "no" | "n" | "0" | "否" | "falsch" | "faux" | "falso" | "onwaar" | "ложь" => {
            Ok(false)
        }
        _ => Err("must be true or false".into()),
    }
}

pub(super) const ERROR_VALUE_MESSAGE: &str =
    "is a spreadsheet's error value; correct the cell and save the file again";

fn reject_error_value(cell: &str) -> CellResult<()> {
    let error_value = static_regex!(
        r"(?xi)^(?:
            \#[¡¿]?(?: value|wert|valeur|valore?|waarde|знач | ref|bezug|rif|verw|ссылка
                | name|nom|nombre|nome|naam|имя | num|núm|zahl|getal|число | null|nul|nulo|leeg
                | div/0|deel/0|дел/0 | spill|calc|field|blocked|connect|busy|unknown|error )[!?]
            | \#(?: \p{L}/\p{L}!? | nv | yok | brak | hiányzik | není_k_dispozici | getting_data )
            | \#{3,}
            | (?:err|fehler):\ ?[0-9]{3}
        )$"
    );
    if error_value.is_match(cell) { Err(ERROR_VALUE_MESSAGE.into()) } else { Ok(()) }
}

/// Matches a label alone, or followed by a colon or a count. `TOTAL10` and `SUM-2027` do not match.
pub(super) fn is_totals_label(cell: &str) -> bool {
    static_regex!(
        r"(?xi)^(?:
            (?:(?:grand|sub|sous)[\s-]?)?
            (?: totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|soma|somme|count|anzahl
                | gesamt(?:summe|ergebnis)?|insgesamt|zwischensumme|razem|celkem|toplam|итого?|всего )
            (?:\s+(?:codes?|count|rows|records|items|général|general|geral))?
            (?: \s*[:：=].* | \s+[0-9][0-9,.\s]*\p{L}* | \s*\([0-9].*\) )?
          | (?: [合总總小共総][计計] | [总總][数數] | 汇总 | 총?합계 | 총계 | 소계 )
            (?: \s*[:：].* | \s*[0-9][0-9,.\s]*\p{L}* )?
          | 共\s*[0-9]+\s*\p{Han}+
          | \(?[0-9][0-9,.]*\s+(?:codes?|rows?|records?)(?:\s+(?:affected|selected|in\ total))?\)?
        )$"
    )
    .is_match(cell)
}
