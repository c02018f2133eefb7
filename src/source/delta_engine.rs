//! The Delta kernel's default engine, mended for tables whose path has a `%` in it.
//!
//! That engine puts each path that it lists into a URL without escaping `%`, and decodes the URL to open the file. The
//! log in `a%20b` would then be looked for in `a b`.

use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::{
    Engine, EvaluationHandler, FileMeta, FileSlice, JsonHandler, KernelResult, KernelResultIteratorStatic,
    ParquetHandler, StorageHandler,
};
use url::Url;

const LOG_FOLDER: &str = "/_delta_log/";

/// An engine, or its storage, that lists a log's files under the URL by which the log was asked for.
pub struct KeepingEscapes<T>(pub T);

impl<E: Engine> Engine for KeepingEscapes<E> {
    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(KeepingEscapes(self.0.storage_handler()))
    }

    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.0.evaluation_handler()
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        self.0.json_handler()
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        self.0.parquet_handler()
    }
}

/// `file`, with the table's folder spelled as it is in `asked`.
fn respelled(mut file: FileMeta, asked: &Url) -> FileMeta {
    if let Some((table, _)) = asked.path().rsplit_once(LOG_FOLDER)
        && let Some((_, name)) = file.location.path().rsplit_once(LOG_FOLDER)
    {
        let path = format!("{table}{LOG_FOLDER}{name}");
        file.location.set_path(&path);
    }
    file
}

impl StorageHandler for KeepingEscapes<Arc<dyn StorageHandler>> {
    fn list_from(&self, path: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let asked = path.clone();
        Ok(Box::new(self.0.list_from(path)?.map(move |file| Ok(respelled(file?, &asked)))))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        self.0.read_files(files)
    }

    fn head(&self, path: &Url) -> KernelResult<FileMeta> {
        self.0.head(path)
    }

    fn copy_atomic(&self, from: &Url, to: &Url) -> KernelResult<()> {
        self.0.copy_atomic(from, to)
    }

    fn put(&self, path: &Url, data: Bytes, overwrite: bool) -> KernelResult<()> {
        self.0.put(path, data, overwrite)
    }

    fn delete(&self, path: &Url) -> KernelResult<()> {
        self.0.delete(path)
    }
}
