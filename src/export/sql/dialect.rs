//! What differs from one database to another: quoting, casts, and how to fail.

use clap::ValueEnum;

use crate::runtime::error::{Error, Result};

/// The characters that are trimmed off a value.
const PADDING: &str = " \t\n\r\u{c}\u{a0}\u{2009}\u{202f}";
/// A number as programs write it.
const NUMBER_PATTERN: &str = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$";
/// PostgreSQL cuts a longer name short, without an error.
const POSTGRES_NAME_BYTES: usize = 63;

/// The database that exported SQL is for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Dialect {
    /// DuckDB; the same text runs on SQLite
    #[default]
    #[value(name = "duckdb")]
    DuckDb,
    /// SQLite
    Sqlite,
    /// PostgreSQL 12 or later
    #[value(name = "postgresql", alias = "postgres")]
    PostgreSql,
    /// Spark SQL
    Spark,
    /// MySQL 8.0.17 or later
    #[value(name = "mysql")]
    MySql,
    /// BigQuery
    #[value(name = "bigquery")]
    BigQuery,
    /// Snowflake
    Snowflake,
}

use Dialect::*;

/// With an exponent, a literal is a double in most databases, not a decimal.
pub fn literal(value: f64) -> String {
    if value.is_sign_negative() { format!("({value:e})") } else { format!("{value:e}") }
}

fn doubling(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

fn with_backslashes(text: &str, quote: char) -> String {
    let mut quoted = String::from(quote);
    for c in text.chars() {
        match c {
            '\\' => quoted.push_str("\\\\"),
            // Spark fills in ${name} before it parses a query.
            '$' if text.contains("${") => quoted.push_str("\\u0024"),
            _ if c == quote => quoted.extend(['\\', quote]),
            _ if c.is_control() || c == '\u{a0}' => quoted.push_str(&format!("\\u{:04x}", c as u32)),
            _ => quoted.push(c),
        }
    }
    quoted.push(quote);
    quoted
}

impl Dialect {
    /// Fails unless a name or a level can be written so that it stays text.
    pub(super) fn check_text(text: &str) -> Result<()> {
        if text.contains('\0') {
            return Err(Error::input(format!("SQL cannot spell the NUL in '{text}'; rename it, or export CSV")));
        }
        Ok(())
    }

    /// The name of a table or a column, quoted.
    pub(super) fn name(self, name: &str) -> Result<String> {
        Self::check_text(name)?;
        match self {
            Spark if name.contains("${") => {
                Err(Error::input("Spark would take the ${ in this name for a variable; rename it").in_column(name))
            }
            DuckDb | Sqlite | PostgreSql | Snowflake => Ok(doubling(name, '"')),
            Spark | MySql => Ok(doubling(name, '`')),
            BigQuery => Ok(with_backslashes(name, '`')),
        }
    }

    /// What the database sees of a name. Two columns for which this is the same cannot be told apart.
    pub(super) fn name_as_compared(self, name: &str) -> String {
        match self {
            PostgreSql => name[..name.floor_char_boundary(POSTGRES_NAME_BYTES)].to_owned(),
            Snowflake => name.to_owned(),
            _ => name.to_lowercase(),
        }
    }

    /// A string literal, which means the same whatever the database's settings say of backslashes.
    pub(super) fn string(self, text: &str) -> String {
        let is_plain = !text.contains(|c: char| c == '\\' || c.is_control());
        match self {
            DuckDb | Sqlite => doubling(text, '\''),
            PostgreSql | MySql if is_plain => doubling(text, '\''),
            PostgreSql => format!("E{}", with_backslashes(text, '\'')),
            MySql => format!(
                "CONVERT(X'{}' USING utf8mb4)",
                String::from_iter(text.bytes().map(|byte| format!("{byte:02X}")))
            ),
            Spark | BigQuery | Snowflake => with_backslashes(text, '\''),
        }
    }

    pub(super) fn to_double(self, value: &str) -> String {
        let double = match self {
            DuckDb | Sqlite | PostgreSql => "DOUBLE PRECISION",
            Spark | MySql | Snowflake => "DOUBLE",
            BigQuery => "FLOAT64",
        };
        format!("CAST({value} AS {double})")
    }

    /// A column of any type as text, which is then compared byte by byte.
    pub(super) fn to_text(self, column: &str) -> String {
        match self {
            DuckDb | Sqlite | Snowflake => format!("CAST({column} AS VARCHAR)"),
            PostgreSql => format!("CAST({column} AS TEXT)"),
            Spark | BigQuery => format!("CAST({column} AS STRING)"),
            MySql => format!("(CAST({column} AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_0900_bin)"),
        }
    }

    /// The same for a column of times. Spark would leave out the offset of a timestamp that has a zone.
    pub(super) fn time_to_text(self, column: &str) -> String {
        let text = self.to_text(column);
        if self != Spark {
            return text;
        }
        let with_offset = format!("date_format({column}, 'yyyy-MM-dd HH:mm:ss.SSSSSSxxx')");
        format!("CASE WHEN typeof({column}) = 'timestamp' THEN {with_offset} ELSE {text} END")
    }

    /// What ends a subquery so that its expressions are not copied into each place that uses them, step after step.
    pub(super) fn fence(self) -> &'static str {
        match self {
            DuckDb | Sqlite | MySql => " LIMIT 4000000000000000000 OFFSET 0",
            PostgreSql => " OFFSET 0",
            Spark | BigQuery | Snowflake => "",
        }
    }

    pub(super) fn trim(self, text: &str) -> String {
        match self {
            PostgreSql | Spark => format!("BTRIM({text}, {})", self.string(PADDING)),
            MySql => format!("REGEXP_REPLACE({text}, '^[[:space:]]+|[[:space:]]+$', '')"),
            _ => format!("TRIM({text}, {})", self.string(PADDING)),
        }
    }

    /// The number that trimmed text spells, and null for any other text.
    pub(super) fn number_in(self, text: &str) -> String {
        let number = self.to_double(text);
        let is_number = match self {
            // These two share no regular expressions. DuckDB fails on what the GLOBs let through wrongly. SQLite
            // casts any text, but compares text as a number only if all of it is one.
            DuckDb | Sqlite => {
                return format!(
                    "CASE WHEN LTRIM({text}, '0123456789.eE+-') = '' AND {text} GLOB '*[0-9]*' \
                     AND NOT ({text} GLOB '*[0-9]-*' OR {text} GLOB '*[0-9]+*' OR {text} GLOB '*.*.*' OR {text} GLOB '[eE]*' \
                     OR {text} GLOB '*[eE]') THEN CASE WHEN {number} = {text} THEN {number} END END"
                );
            }
            PostgreSql => format!("{text} ~ '{NUMBER_PATTERN}'"),
            Spark => format!("{text} RLIKE '{NUMBER_PATTERN}'"),
            MySql | Snowflake => format!("REGEXP_LIKE({text}, '{NUMBER_PATTERN}')"),
            BigQuery => format!("REGEXP_CONTAINS({text}, '{NUMBER_PATTERN}')"),
        };
        format!("CASE WHEN {is_number} THEN {number} END")
    }

    fn type_of(self, column: &str) -> String {
        match self {
            PostgreSql => format!("CAST(pg_typeof({column}) AS TEXT)"),
            MySql => format!("CHARSET({column})"),
            Snowflake => format!("TYPEOF(TO_VARIANT({column}))"),
            _ => format!("typeof({column})"),
        }
    }

    /// A column's own value if it is stored as a float or an integer, and else null. Text would lose some of a float's
    /// digits in several databases. Only PostgreSQL and Spark are sure to keep them, and refuse a direct cast of some types.
    pub(super) fn stored_number(self, column: &str) -> String {
        let kind = self.type_of(column);
        let text = self.to_text(column);
        let by_text = |single: &str, others: &str| {
            let widened = self.to_double(&format!("CAST({text} AS {})", single.to_uppercase()));
            format!(
                "CASE WHEN {kind} = '{single}' THEN {widened} WHEN {kind} IN ({others}) THEN {} END",
                self.to_double(&text)
            )
        };
        match self {
            DuckDb | Sqlite => format!(
                "CASE WHEN {kind} IN ('real', 'integer', 'DOUBLE', 'FLOAT', 'BIGINT', 'INTEGER') THEN {} END",
                self.to_double(column)
            ),
            PostgreSql => by_text("real", "'double precision', 'bigint', 'integer'"),
            Spark => by_text("float", "'double', 'bigint', 'int'"),
            MySql => {
                let is_numeric = format!("{kind} = 'binary' AND {} IS NOT NULL", self.number_in(&text));
                format!("CASE WHEN {is_numeric} THEN {} END", self.to_double(column))
            }
            BigQuery => format!("CASE WHEN {kind} IN ('FLOAT64', 'INT64') THEN {} END", self.to_double(&text)),
            Snowflake => format!(
                "CASE WHEN {kind} IN ('DOUBLE', 'INTEGER', 'DECIMAL') THEN {} END",
                self.to_double(&format!("TO_VARIANT({column})"))
            ),
        }
    }

    /// Whether a column holds text, and not numbers, booleans or times.
    pub(super) fn is_text(self, column: &str) -> String {
        let kind = self.type_of(column);
        match self {
            DuckDb | Sqlite => format!("({kind} IN ('text', 'VARCHAR', 'UUID') OR {kind} LIKE 'ENUM%')"),
            // An enum has a name of its own, so the other types are listed.
            PostgreSql => format!(
                "({kind} NOT IN ('smallint', 'integer', 'bigint', 'real', 'double precision', 'numeric', 'boolean', \
                 'date', 'bytea') AND {kind} NOT LIKE 'timestamp%')"
            ),
            Spark => format!("({kind} LIKE 'string%' OR {kind} LIKE '%char(%')"),
            MySql => format!("({kind} <> 'binary')"),
            BigQuery => format!("({kind} = 'STRING')"),
            Snowflake => format!("({kind} = 'VARCHAR')"),
        }
    }

    /// Whether a column holds float32, where the database can tell.
    pub(super) fn is_single(self, column: &str) -> Option<String> {
        let name = match self {
            DuckDb | Sqlite => "FLOAT",
            PostgreSql => "real",
            Spark => "float",
            MySql | BigQuery | Snowflake => return None,
        };
        Some(format!("({} = '{name}')", self.type_of(column)))
    }

    /// A double that fails the query when it is evaluated. The error quotes `message` and `value`, but for MySQL's.
    /// It depends on the value so that no database evaluates it ahead of the rows.
    pub(super) fn fail(self, message: &str, value: &str) -> String {
        let message = self.string(&format!("ridge-stream: {message}: "));
        match self {
            // The cast fails in DuckDB, and the JSON path in SQLite.
            DuckDb | Sqlite => format!(
                "({} + {})",
                self.to_double(&format!("{message} || {value}")),
                self.to_double(&format!("json_extract('{{}}', {message} || {value})"))
            ),
            PostgreSql | Snowflake => self.to_double(&format!("{message} || {value}")),
            Spark => self.to_double(&format!("raise_error({message} || {value})")),
            MySql => format!("EXP(1000 + LENGTH({value}))"),
            BigQuery => format!("ERROR({message} || {value})"),
        }
    }
}
