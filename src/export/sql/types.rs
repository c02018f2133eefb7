//! A column whose type is not known until the query runs. Each expression here is valid for a column of any type.

use super::dialect::Dialect::{self, *};

impl Dialect {
    fn type_of(self, column: &str) -> String {
        match self {
            PostgreSql => format!("CAST(pg_typeof({column}) AS TEXT)"),
            MySql => format!("JSON_TYPE(JSON_EXTRACT(JSON_ARRAY({column}), '$[0]'))"),
            Snowflake => format!("TYPEOF(TO_VARIANT({column}))"),
            _ => format!("typeof({column})"),
        }
    }

    /// The column as text, which is compared byte by byte whatever collation the column has.
    pub(super) fn to_text(self, column: &str) -> String {
        match self {
            DuckDb | Sqlite => format!("(CAST({column} AS VARCHAR) COLLATE \"binary\")"),
            PostgreSql => format!("(CAST({column} AS TEXT) COLLATE \"C\")"),
            Spark => format!("CAST(CAST(CAST({column} AS STRING) AS BINARY) AS STRING)"),
            // Bytes that are not UTF-8 become null, which would pass for a missing value.
            MySql => format!(
                "(IFNULL(CONVERT({column} USING utf8mb4), CONCAT('0x', HEX({column}))) COLLATE utf8mb4_0900_bin)"
            ),
            BigQuery => format!("COLLATE(CAST({column} AS STRING), '')"),
            Snowflake => format!("COLLATE(CAST({column} AS VARCHAR), '')"),
        }
    }

    /// Whether the column's type holds an instant and no zone, so that the database shows it in the session's.
    pub(super) fn is_instant(self, column: &str) -> String {
        let name = match self {
            DuckDb | Sqlite => "TIMESTAMP WITH TIME ZONE",
            PostgreSql => "timestamp with time zone",
            Spark => "timestamp",
            MySql | BigQuery => "TIMESTAMP",
            Snowflake => "TIMESTAMP_LTZ",
        };
        format!("({} = '{name}')", self.type_of(column))
    }

    /// As [`to_text`](Self::to_text), with a time in ISO 8601 whatever the session's format. An instant has its offset.
    pub(super) fn time_to_text(self, column: &str) -> String {
        let text = self.to_text(column);
        let is_instant = self.is_instant(column);
        match self {
            DuckDb | Sqlite | BigQuery => text,
            PostgreSql => self.to_text(&format!("to_jsonb({column}) #>> '{{}}'")),
            Spark => format!(
                "CASE WHEN {is_instant} THEN date_format({column}, 'yyyy-MM-dd HH:mm:ss.SSSSSSxxxxx') ELSE {text} END"
            ),
            MySql => {
                let offset = format!("TIMESTAMPDIFF(SECOND, '1970-01-01', {column}) - FLOOR(UNIX_TIMESTAMP({column}))");
                let written = format!("CONCAT(IF({offset} < 0, '', '+'), TIME_FORMAT(SEC_TO_TIME({offset}), '%H:%i'))");
                // The zero timestamp has no offset.
                format!("CONCAT({text}, IF({is_instant}, IFNULL({written}, ''), ''))")
            }
            Snowflake => {
                let shown = |kind: &str, format: &str| {
                    format!("TO_VARCHAR(CAST(TO_VARIANT({column}) AS {kind}), 'YYYY-MM-DD{format}')")
                };
                format!(
                    "CASE {} WHEN 'DATE' THEN {} WHEN 'TIMESTAMP_NTZ' THEN {} WHEN 'TIMESTAMP_LTZ' THEN {} \
                     WHEN 'TIMESTAMP_TZ' THEN {} ELSE {text} END",
                    self.type_of(column),
                    shown("DATE", ""),
                    shown("TIMESTAMP_NTZ", " HH24:MI:SS.FF9"),
                    shown("TIMESTAMP_LTZ", " HH24:MI:SS.FF9 TZH:TZM"),
                    shown("TIMESTAMP_TZ", " HH24:MI:SS.FF9 TZH:TZM")
                )
            }
        }
    }

    /// The column's own value if it is stored as a float or an integer, and else null. Text would lose some of a float's
    /// digits in several databases. PostgreSQL, Spark and BigQuery keep them, and refuse a direct cast of some types.
    pub(super) fn stored_number(self, column: &str) -> String {
        let kind = self.type_of(column);
        let text = self.to_text(column);
        let case = |kinds: &str, value: &str| format!("WHEN {kind} IN ({kinds}) THEN {}", self.to_double(value));
        let cases = match self {
            DuckDb | Sqlite => case("'real', 'integer', 'DOUBLE', 'FLOAT', 'BIGINT', 'INTEGER'", column),
            PostgreSql => format!(
                "WHEN {kind} IN ('real', 'double precision') AND CAST(current_setting('extra_float_digits') AS INTEGER) < 1 \
                 THEN {} {} {}",
                self.fail("run SET extra_float_digits = 1 first, as this session rounds floats", &text),
                case("'real'", &format!("CAST({text} AS REAL)")),
                case("'double precision', 'bigint', 'integer'", &text)
            ),
            Spark => format!(
                "{} {}",
                case("'float'", &format!("CAST({text} AS FLOAT)")),
                case("'double', 'bigint', 'int'", &text)
            ),
            MySql => case("'DOUBLE', 'INTEGER'", column),
            BigQuery => case("'FLOAT64', 'INT64'", &text),
            Snowflake => case("'DOUBLE', 'INTEGER', 'DECIMAL'", &format!("TO_VARIANT({column})")),
        };
        format!("CASE {cases} END")
    }

    /// Whether the column holds text, and not numbers, booleans or times.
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
            MySql | BigQuery => format!("({kind} = 'STRING')"),
            Snowflake => format!("({kind} = 'VARCHAR')"),
        }
    }

    /// Whether the column holds float32, if the database has that type.
    pub(super) fn is_single(self, column: &str) -> Option<String> {
        let kind = self.type_of(column);
        match self {
            DuckDb | Sqlite => Some(format!("({kind} = 'FLOAT')")),
            PostgreSql => Some(format!("({kind} = 'real')")),
            Spark => Some(format!("({kind} = 'float')")),
            // It shows only in the digits that its text leaves out.
            MySql => Some(format!(
                "({kind} = 'DOUBLE' AND {} <> {})",
                self.to_double(column),
                self.to_double(&self.to_text(column))
            )),
            BigQuery | Snowflake => None,
        }
    }
}
