//! Makes the bytes of a footer safe to hand to its parser.

use std::ops::Range;

use super::thrift::{I32, I64, LIST, STRUCT, Thrift};
use crate::runtime::error::{Error, Result};

/// The id of the field `encryption_algorithm` of `FileMetaData`.
const ENCRYPTION: i64 = 8;
/// The way to a `ColumnMetaData`: the ids and types of `FileMetaData.row_groups`, `RowGroup.columns` and
/// `ColumnChunk.meta_data`.
const TO_COLUMN_METADATA: [(i64, u8); 3] = [(4, LIST), (1, LIST), (3, STRUCT)];
/// The ids and the types of the fields that `ColumnMetaData` gained last: a Bloom filter's offset and length, and two
/// kinds of statistics. None of them is needed here.
const LATE_FIELDS: [(i64, u8); 4] = [(14, I64), (15, I32), (16, STRUCT), (17, STRUCT)];

/// A writer's private field, with an id that the format has since given to another. Dremio wrote such fields. Most
/// readers pass over them, as their type differs, but the `parquet` crate does not look at types.
struct PrivateField {
    /// Where its head and its value are in the footer.
    head: usize,
    value: Range<usize>,
    /// The type that the format gives its id.
    standard_kind: u8,
}

pub fn encrypted() -> Error {
    Error::input("the file is encrypted; decrypt it first")
}

/// The footer, with an empty standard field in place of each private one. Fails if it declares a list longer than
/// itself, which its parser would allocate, or encrypted columns.
pub fn checked_footer(footer: Vec<u8>) -> Result<Vec<u8>> {
    let mut private = Vec::new();
    Thrift::new(&footer[..], footer.len() as u64).fields(|thrift, id, kind| match (id, kind) {
        (ENCRYPTION, STRUCT) => Err(encrypted()),
        field => follow(thrift, field, &TO_COLUMN_METADATA, &mut private),
    })?;
    if private.is_empty() {
        return Ok(footer);
    }
    let mut standard = Vec::with_capacity(footer.len());
    let mut copied = 0;
    for PrivateField { head, value, standard_kind } in private {
        standard.extend(&footer[copied..head]);
        // The type is in the low four bits of the head. A zero byte is both the integer 0 and a struct with no fields.
        standard.push((footer[head] & 0xf0) | standard_kind);
        standard.extend(&footer[head + 1..value.start]);
        standard.push(0);
        copied = value.end;
    }
    standard.extend(&footer[copied..]);
    Ok(standard)
}

/// Passes over a `field`, and goes into it if it is the first step of `way`.
fn follow(
    thrift: &mut Thrift<&[u8]>,
    field: (i64, u8),
    way: &[(i64, u8)],
    private: &mut Vec<PrivateField>,
) -> Result<()> {
    match way.strip_prefix(&[field]) {
        None => thrift.skip(field.1, 1),
        Some([]) => walk_column_metadata(thrift, private),
        Some(rest) => {
            thrift.structs(|thrift| thrift.fields(|thrift, id, kind| follow(thrift, (id, kind), rest, private)))
        }
    }
}

fn walk_column_metadata(thrift: &mut Thrift<&[u8]>, private: &mut Vec<PrivateField>) -> Result<()> {
    let mut head = thrift.read as usize;
    thrift.fields(|thrift, id, kind| {
        let start = thrift.read as usize;
        thrift.skip(kind, 1)?;
        let end = thrift.read as usize;
        if let Some(&(_, standard_kind)) = LATE_FIELDS.iter().find(|(late_id, _)| *late_id == id)
            && kind != standard_kind
        {
            private.push(PrivateField { head, value: start..end, standard_kind });
        }
        head = end;
        Ok(())
    })
}
