//! Reads and decodes the input file.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;

const FILE_BYTES_MAX: u64 = 256 << 20;
/// ZIP (.xlsx, .ods) and Compound File Binary (.xls).
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"];

pub struct CsvFile {
    pub(super) text: String,
}

impl CsvFile {
    /// A byte order mark overrides `encoding`.
    pub fn read(path: &Path, encoding: &'static Encoding) -> Result<Self> {
        let name = path.display();
        let mut bytes = Vec::new();
        let byte_count = File::open(path)
            .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(byte_count as u64 <= FILE_BYTES_MAX, "{name} is over 256 MiB; split it");
        ensure!(
            !WORKBOOK_SIGNATURES.iter().any(|signature| bytes.starts_with(signature)),
            "{name} is a workbook (.xlsx, .xls, .ods) or an archive; save the sheet as \"CSV UTF-8\""
        );
        let (text, encoding, is_malformed) = encoding.decode(&bytes);
        ensure!(
            !is_malformed && !text.contains('\0'),
            "{name} is not {} text: save it as \"CSV UTF-8\", or give its --encoding, such as gbk or windows-1252",
            encoding.name(),
        );
        Ok(Self { text: text.into_owned() })
    }
}
