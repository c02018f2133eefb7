//! Reads a Delta table's log with `delta_kernel`. The table's files are then read as any Parquet files are.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::scan::StatsOptions;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::schema::{DataType, StructField};
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{Engine, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use object_store::local::LocalFileSystem;
use url::Url;

use super::cast::strictly;
use super::cloud::Bucket;
use super::delta_engine::KeepingEscapes;
use super::meaning::Holder;
use super::partition::{Constant, folder_values};
use super::table_column::{TableColumn, TableType};
use super::tables::{DeletedRows, InTable};
use crate::runtime::error::{Error, Result};
use crate::runtime::hash::fingerprint;
use crate::runtime::panics::outside_decoder;
use crate::runtime::secrets::without_secrets;

/// Each live file's path, or its key in the bucket, with what the log says of it.
pub type LiveFiles = Vec<(String, InTable)>;

/// Turns the kernel's complaint into ours.
type Explain = Arc<dyn Fn(String) -> Error + Send + Sync>;

fn unreadable(cause: String) -> Error {
    Error::input(format!("the log of this Delta table cannot be read: {cause}"))
}

/// The table in the folder `root`, which is absolute. `name` is that folder as the user named it.
pub fn local(root: &Path, name: &str) -> Result<LiveFiles> {
    let url = Url::from_directory_path(root).map_err(|()| unreadable("its path is not absolute".into()))?;
    let engine = DefaultEngineBuilder::new(Arc::new(LocalFileSystem::new())).build();
    Log { engine: Arc::new(KeepingEscapes(engine)), root: url, explain: Arc::new(unreadable) }.live_files(name)
}

/// The table under the prefix `root`. The kernel uses our client, and so asks for no credentials of its own.
pub fn remote(bucket: &Arc<Bucket>, root: &str) -> Result<LiveFiles> {
    let mut url = Url::parse(&bucket.address("")).map_err(|error| unreadable(error.to_string()))?;
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(root.split('/').filter(|part| !part.is_empty())).push("");
    }
    let executor = Arc::new(TokioMultiThreadExecutor::new(bucket.runtime.handle().clone()));
    let engine = DefaultEngineBuilder::new(bucket.store.clone()).with_task_executor(executor).build();
    let client = bucket.clone();
    let explain = Arc::new(move |cause: String| unreadable(client.without_secrets(&cause)));
    Log { engine: Arc::new(KeepingEscapes(engine)), root: url, explain }.live_files(root)
}

#[derive(Clone)]
struct Log {
    engine: Arc<dyn Engine>,
    root: Url,
    explain: Explain,
}

impl Log {
    fn kernel<T>(&self, call: impl FnOnce() -> delta_kernel::KernelResult<T>) -> Result<T> {
        outside_decoder(|| call().map_err(|error| (self.explain)(error.to_string())))
    }

    fn scan_files(&self, snapshot: SnapshotRef) -> Result<Vec<ScanFile>> {
        self.kernel(|| {
            let scan = snapshot.scan_builder().with_stats(StatsOptions::none()).build()?;
            let mut files = Vec::new();
            for metadata in scan.scan_metadata(&*self.engine)? {
                files = metadata?.visit_scan_files(files, |files: &mut Vec<ScanFile>, file| files.push(file))?;
            }
            Ok(files)
        })
    }

    fn live_files(&self, name: &str) -> Result<LiveFiles> {
        let snapshot = self.kernel(|| Snapshot::builder_for(self.root.as_str()).build(&*self.engine))?;
        let mode = snapshot.table_configuration().column_mapping_mode();
        if mode == ColumnMappingMode::Id {
            let message = "this Delta table has column mapping by id, which is not read; export its rows to Parquet";
            return Err(Error::input(message));
        }
        let partition_names = snapshot.table_configuration().logical_partition_columns();
        let all_columns = table_columns(snapshot.schema().fields(), mode)?;
        let mapping = fingerprint(&format!("{all_columns:?}"));
        let (partitions, stored): (Vec<_>, Vec<_>) =
            all_columns.into_iter().partition(|column| partition_names.contains(&column.name));
        let columns: Arc<[TableColumn]> = stored.into();
        let outer_folders = Vec::from_iter(folder_values(&format!("{name}/")).into_iter().map(Constant::of_folder));

        let mut live = Vec::new();
        for file in self.scan_files(snapshot.clone())? {
            let texts = Vec::from_iter(partitions.iter().map(|column| file.partition_values.get(&column.stored_name)));
            let values = partitions.iter().zip(&texts).rev().map(|(column, text)| partition_value(column, *text));
            let mut partition_values = values.collect::<Result<Vec<_>>>()?;
            partition_values.extend(outer_folders.iter().cloned());
            // The kernel shows a deletion vector's address only in this form.
            let stamp = fingerprint(&(mapping, texts, format!("{:?}", file.dv_info)));
            let in_table =
                InTable { columns: columns.clone(), partition_values, deleted_rows: self.deleted_rows(&file)?, stamp };
            live.push((self.path_of(&file)?, in_table));
        }
        Ok(live)
    }

    fn path_of(&self, file: &ScanFile) -> Result<String> {
        let is_beside = |url: &Url| {
            url.authority() == self.root.authority() && (url.scheme() == "file") == (self.root.scheme() == "file")
        };
        let url = self.root.join(&file.path).ok().filter(is_beside).ok_or_else(|| {
            Error::input(format!(
                "this Delta table has a file in another store, {}; export its rows to Parquet",
                without_secrets(&file.path)
            ))
        })?;
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        Ok(if url.scheme() == "file" { &path } else { path.trim_start_matches('/') }.to_owned())
    }

    fn deleted_rows(&self, file: &ScanFile) -> Result<Option<DeletedRows>> {
        let Some(count) = self.kernel(|| file.dv_info.cardinality())? else { return Ok(None) };
        let log = self.clone();
        let vector = file.dv_info.clone();
        let read = move || Ok(log.kernel(|| vector.get_row_indexes(&*log.engine, &log.root))?.unwrap_or_default());
        Ok(Some(DeletedRows { count, read: Box::new(read) }))
    }
}

fn table_columns<'a>(
    fields: impl Iterator<Item = &'a StructField>,
    mode: ColumnMappingMode,
) -> Result<Vec<TableColumn>> {
    let mut columns = Vec::new();
    for field in fields {
        let kind = table_type(field.data_type(), mode).map_err(|error| error.in_column(field.name()))?;
        columns.push(TableColumn {
            name: field.name().clone(),
            stored_name: field.physical_name(mode).to_owned(),
            kind,
        });
    }
    Ok(columns)
}

fn table_type(kind: &DataType, mode: ColumnMappingMode) -> Result<TableType> {
    let part = |kind: &DataType| table_type(kind, mode).map(Box::new);
    Ok(match kind {
        DataType::Primitive(_) => TableType::Plain(kind.try_into_arrow()?),
        DataType::Struct(fields) => TableType::Struct(table_columns(fields.fields(), mode)?),
        DataType::Array(array) => TableType::List(part(array.element_type())?),
        DataType::Map(map) => TableType::Map(part(map.key_type())?, part(map.value_type())?),
        // The fields of these are part of the type, and are never mapped.
        DataType::Variant(fields) => TableType::Struct(table_columns(fields.fields(), ColumnMappingMode::None)?),
        DataType::UserDefined(defined) => table_type(defined.sql_type(), ColumnMappingMode::None)?,
    })
}

/// The log holds a partition value as text, and the empty text is a null.
fn partition_value(column: &TableColumn, text: Option<&String>) -> Result<Constant> {
    let text: ArrayRef = Arc::new(StringArray::from(vec![text.map(String::as_str).filter(|text| !text.is_empty())]));
    let value = strictly(&text, &column.kind.arrow_type()).map_err(|error| error.in_column(&column.name))?;
    Ok(Constant { name: column.name.clone(), value, holder: Holder::Typed })
}
