//! What the fuzz targets share. Any bytes may be refused, but none may make ridge-stream's own code panic.

use std::sync::LazyLock;

use ridge_stream::{ErrorKind, Input, Lambda, Options, Result, Scoring, fit};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    // libFuzzer's hook aborts at any panic, even at one of another library's decoder that is caught as damage.
    // It still aborts at one that reaches it.
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    tempfile::tempdir().expect("a temporary folder")
});

fn unless_refused<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

pub fn options() -> Options {
    let mut options = Options::default();
    options.penalty.lambda = Some(Lambda::Fixed(1.0));
    options.resources.threads = Some(1);
    // A small budget keeps each run short.
    options.resources.memory = Some(64 << 20);
    options
}

/// Fits `bytes` as the file `name`, and then scores that file with the model.
pub fn fit_and_score(name: &str, bytes: &[u8], options: &Options) {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).expect("room in the temporary folder");
    let input = Input::paths([path]);
    if let Some(fit) = unless_refused(fit(&input, options)) {
        let mut scoring = Scoring::default();
        scoring.resources = options.resources.clone();
        unless_refused(fit.model.predict_with(&input, &scoring, false));
        unless_refused(fit.model.to_sql("data"));
    }
}
