//! Reads a Delta table's log with `delta_kernel`. The table's files are then read as any Parquet files are.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::scan::StatsOptions;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::schema::StructField;
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{Engine, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use object_store::local::LocalFileSystem;
use url::Url;

use super::cast::strictly;
use super::delta_engine::KeepingEscapes;
use super::meaning::Holder;
use super::partition::{Constant, folder_values};
use super::s3::Bucket;
use super::tables::{DeletedRows, InTable, TableColumn};
use crate::runtime::error::{Error, Result};
use crate::runtime::hash::fingerprint;
use crate::runtime::panics::outside_decoder;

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
    let own = bucket.clone();
    let explain = Arc::new(move |cause: String| unreadable(own.without_secrets(&cause)));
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
        let schema = snapshot.schema();
        let is_partition =
            |field: &&StructField| snapshot.table_configuration().logical_partition_columns().contains(field.name());
        let (partitions, stored): (Vec<_>, Vec<_>) = schema.fields().partition(is_partition);
        let column = |field: &&StructField| TableColumn {
            name: field.name().clone(),
            stored_name: field.physical_name(mode).to_owned(),
        };
        let columns: Arc<[TableColumn]> = stored.iter().map(column).collect();
        let mapping = fingerprint(&Vec::from_iter(columns.iter().map(|column| (&column.name, &column.stored_name))));
        let outer_folders = Vec::from_iter(folder_values(&format!("{name}/")).into_iter().map(Constant::of_folder));

        let mut live = Vec::new();
        for file in self.scan_files(snapshot.clone())? {
            let texts =
                Vec::from_iter(partitions.iter().map(|field| file.partition_values.get(field.physical_name(mode))));
            let values = partitions.iter().zip(&texts).rev().map(|(field, text)| partition_value(field, *text));
            let mut partition_values = values.collect::<Result<Vec<_>>>()?;
            partition_values.extend(outer_folders.iter().cloned());
            // The kernel shows a deletion vector's address only in this form.
            let stamp = fingerprint(&(mapping, texts, format!("{:?}", file.dv_info)));
            let in_table =
                InTable { columns: columns.clone(), partition_values, deleted_rows: self.deleted_rows(&file), stamp };
            live.push((self.path_of(&file)?, in_table));
        }
        Ok(live)
    }

    fn path_of(&self, file: &ScanFile) -> Result<String> {
        let is_beside =
            |url: &Url| url.host() == self.root.host() && (url.scheme() == "file") == (self.root.scheme() == "file");
        let url = self.root.join(&file.path).ok().filter(is_beside).ok_or_else(|| {
            Error::input(format!(
                "this Delta table has a file in another store, {}; export its rows to Parquet",
                file.path
            ))
        })?;
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        Ok(if url.scheme() == "file" { &path } else { path.trim_start_matches('/') }.to_owned())
    }

    fn deleted_rows(&self, file: &ScanFile) -> Option<DeletedRows> {
        let log = self.clone();
        let vector = Some(file.dv_info.clone()).filter(|vector| vector.has_vector())?;
        Some(Box::new(move || Ok(log.kernel(|| vector.get_row_indexes(&*log.engine, &log.root))?.unwrap_or_default())))
    }
}

/// The log holds a partition value as text, and the empty text is a null.
fn partition_value(field: &StructField, text: Option<&String>) -> Result<Constant> {
    let text: ArrayRef = Arc::new(StringArray::from(vec![text.map(String::as_str).filter(|text| !text.is_empty())]));
    let kind: DataType = field.data_type().try_into_arrow()?;
    let value = strictly(&text, &kind).map_err(|error| error.in_column(field.name()))?;
    Ok(Constant { name: field.name().clone(), value, holder: Holder::Typed })
}
