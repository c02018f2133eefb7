//! The first step of a fit, a scan and a dry run: open the input, and give its columns their roles.

use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::settings::Options;
use crate::source::blob::Found;
use crate::source::meaning::Conventions;
use crate::source::{Dataset, Input};
use crate::terms::{Choice, choose};

pub fn open<'a>(
    input: &'a Input,
    files: Vec<Found>,
    options: &Options,
    workers: &Workers,
) -> Result<(Dataset<'a>, Choice)> {
    let mut dataset = Dataset::open(input, files, &options.reading, &Conventions::default(), workers)?;
    dataset.check_reading(&options.reading)?;
    let choice = choose(&dataset.columns, options).map_err(|error| match error.kind() {
        ErrorKind::Input => dataset.sources[0].blame(error),
        _ => error,
    })?;
    if choice.is_guessed {
        let target = &choice.recipe.targets[0];
        workers.monitor.tell(Event::Note(&format!("target: {target} (guessed; name another with --target)")));
    }
    dataset.settle_times(choice.recipe.time_columns())?;
    Ok((dataset, choice))
}
