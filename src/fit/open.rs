//! The first step of a fit, a scan and a dry run: open the input, and give its columns their roles.

use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::scan::Scan;
use crate::settings::Settings;
use crate::source::blob::Found;
use crate::source::meaning::Conventions;
use crate::source::{Dataset, Input};
use crate::terms::{Choice, Layout, Penalties, Storage, choose};

pub enum Opened<'a> {
    Rows(Box<Dataset<'a>>, Box<Choice>),
    /// The input is `.moments` files, and this is all of them.
    Moments(Box<Scan>),
}

pub fn open<'a>(input: &'a Input, files: Vec<Found>, settings: &Settings, workers: &Workers) -> Result<Opened<'a>> {
    if Scan::is_among(&files)? {
        return Ok(Opened::Moments(Scan::load_all(&files, workers.budget)?.into()));
    }
    let mut dataset = Dataset::open(input, files, &settings.reading, &Conventions::default(), workers)?;
    dataset.check_reading(&settings.reading)?;
    let choice = choose(&dataset.columns, settings, workers.budget).map_err(|error| match error.kind() {
        ErrorKind::Input => dataset.sources[0].blame(error),
        _ => error,
    })?;
    if choice.is_guessed {
        let target = &choice.recipe.pass.targets[0];
        workers.monitor.tell(Event::Note(&format!("target: {target} (guessed; name another with --target)")));
    }
    // A name that matches no feature is refused before any row is read.
    Penalties::new(&Layout::new(choice.recipe.terms.clone(), 0, Storage::Sparse), &settings.goal)?;
    dataset.settle_times(choice.recipe.time_columns())?;
    Ok(Opened::Rows(dataset.into(), choice.into()))
}
