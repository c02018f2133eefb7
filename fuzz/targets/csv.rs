//! CSV. The first byte picks some options.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ridge_stream_fuzz::{fit_and_score, options};

fuzz_target!(|bytes: &[u8]| {
    let Some((&choices, text)) = bytes.split_first() else { return };
    let mut options = options();
    if choices & 1 != 0 {
        options.columns.categorical = vec!["g".into()];
    }
    if choices & 2 != 0 {
        options.window.time_column = Some("t".into());
        options.window.half_life = Some(86_400.0);
    }
    if choices & 4 != 0 {
        options.reading.na_values = vec!["-9".into(), "?".into()];
    }
    fit_and_score("t.csv", text, &options);
});
