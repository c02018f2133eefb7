//! Requests are made where the input is opened, and can be run on other rows, elsewhere or later.

use std::sync::Arc;

use super::changes;
use super::driver::keeps_more_digits;
use super::open::{Opened, open, pin_zones};
use super::plan::{InputFacts, Planner};
use super::rows::{InputRows, Rows};
use crate::model::Watch;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::Zoning;
use crate::runtime::words::counted;
use crate::runtime::workers::Workers;
use crate::scan::{AtFit, Partial, Request, Scan, Wanted};
use crate::settings::refusals::{OFFSET, ONE_PASS, OTHER_LOSS, refuse};
use crate::settings::{Options, Resources, Settings, Solver};
use crate::source::blob::Found;
use crate::source::{Dataset, Input, Kind, Names};
use crate::terms::{Choice, Encoding, Role, Stripe, matching};

pub(super) fn check_room_to_store(scan: &Scan, workers: &Workers) -> Result<()> {
    let moments = &scan.moments;
    let purpose = match moments.tally().groups.total() {
        0 => "storing these moments".into(),
        groups => format!("storing the moments of the {} that --by makes", counted(groups as u64, "group")),
    };
    workers.budget.reserve(moments.bytes() + moments.bytes_to_store(), &purpose).map(drop)
}

impl Request {
    /// What opening an input has settled.
    pub(super) fn of(dataset: &Dataset, choice: Choice, settings: &Settings) -> Self {
        Self {
            choice,
            flags: settings.given_flags.clone(),
            reading: settings.reading.clone(),
            conventions: dataset.meaning.conventions(),
            max_levels: settings.max_levels,
            wanted: Wanted::Moments { is_precise: settings.is_precise, goal: None },
            sample: None,
            working: None,
        }
    }

    /// The request for moments that are solved with no rows at hand.
    pub(super) fn for_scan(&self, encoding: &Encoding, settings: &Settings) -> Result<Self> {
        if encoding.recipe.is_iterated() {
            refuse(&[ONE_PASS, if encoding.recipe.pass.loss.is_squared() { OFFSET } else { OTHER_LOSS }])?;
        }
        let is_precise = settings.is_precise || keeps_more_digits(encoding);
        Ok(self.asking(&encoding.recipe, Wanted::Moments { is_precise, goal: None }))
    }

    /// Plans a fit by the closed form, and gives its first pass without making it. The terms, their knots and their words
    /// are learnt from `input`, which may be a sample. [`Scan::solve`] fits the merged results.
    pub fn new(input: &Input, options: &Options) -> Result<Self> {
        let mut options = options.clone();
        options.solving.solver = Some(Solver::ClosedForm);
        let settings = &Settings::for_fit(&options)?;
        let workers = &options.resources.start_workers()?;
        let files = input.list_for_training(&options)?.files;
        let Opened::Rows(dataset, choice, settings) = open(input, files, settings, workers)? else {
            return Err(Error::input("a request reads rows, and this input is moments; fit those as they are"));
        };
        let planner = Planner::new(InputFacts::of(&dataset, &choice), &choice.recipe, &settings, workers.budget);
        let mut encoding = planner.plan()?.encoding;
        encoding.recipe.pass.is_single = false;
        dataset.check(&encoding.request)?;
        Self::of(&dataset, (*choice).clone(), &settings).for_scan(&encoding, &settings)
    }

    /// Makes the pass over `input`. [`merge`](Self::merge) adds up its results for different rows.
    pub fn run(&self, input: &Input, resources: &Resources) -> Result<Partial> {
        self.run_on_stripe(input, resources, None)
    }

    /// The same for one of `count` shares of each Parquet file, which are numbered from 0. Each row is in exactly one share.
    pub fn run_share(&self, input: &Input, resources: &Resources, number: usize, count: usize) -> Result<Partial> {
        if number >= count {
            return Err(Error::options(format!("there is no share {number} of {count}; number them from 0")));
        }
        self.run_on_stripe(input, resources, (count > 1).then_some(Stripe { number, count }))
    }

    fn run_on_stripe(&self, input: &Input, resources: &Resources, stripe: Option<Stripe>) -> Result<Partial> {
        let held = if let Wanted::Measures(fits) = &self.wanted { fits.iter().map(AtFit::bytes).sum() } else { 0 };
        let workers = &resources.start_workers()?.less(held);
        let mut request = self.clone();
        let mut dataset = request.open(input, input.list(&self.reading)?.files, workers)?;
        changes::allow_as_judged(&mut dataset, &request.choice.recipe)?;
        request.run_on(&dataset, stripe, workers)
    }

    /// Opens other rows than those that it was learnt from. Their vectors may have more elements, which it takes on.
    fn open<'a>(&mut self, input: &'a Input, files: Vec<Found>, workers: &Workers) -> Result<Dataset<'a>> {
        let recipe = &mut self.choice.recipe;
        let mut dataset = Dataset::open(input, files, &self.reading, &self.conventions.found(), workers)?;
        dataset.settle_times(recipe.time_columns())?;
        self.conventions = dataset.meaning.conventions();
        let names = Names::of(&dataset.columns);
        for column in &mut Arc::make_mut(&mut recipe.terms).columns {
            let kind = names.find(&column.name).map(|place| &dataset.columns[place].kind);
            if let (Role::Vector { size, first }, Some(Kind::Vector(Some(extent)))) = (column.role, kind) {
                column.role = Role::Vector { size: size.max(extent.size), first: first.min(extent.first) };
            }
        }
        drop(names);
        Ok(dataset)
    }

    /// Makes the pass, for a result that is to be stored or sent.
    pub(super) fn run_on(&self, dataset: &Dataset, stripe: Option<Stripe>, workers: &Workers) -> Result<Partial> {
        dataset.check(&self.encoding().request)?;
        // No model is published here, so the files are held against none, and no setting bears on that.
        let settings = Settings::for_scan(&Options::default())?;
        let mut rows = InputRows::new(dataset, None, Watch::new(None, &settings));
        rows.stripe = stripe;
        let partial = rows.run(self, workers)?;
        if let Partial::Moments(scan) = &partial {
            check_room_to_store(scan, workers)?;
        }
        Ok(partial)
    }
}

impl Scan {
    /// Scans other rows with this scan's terms, knots and words, so that the result merges with it. The options must be
    /// those that it was made with, but for the weight.
    pub fn scan_more(&self, input: &Input, options: &Options) -> Result<Self> {
        let mut settings = Settings::for_scan(options)?;
        settings.refuse_with(&[ONE_PASS])?;
        settings.given_flags.retain(|(name, _)| name != "--weight");
        self.check_flags(&settings)?;
        let workers = &options.resources.start_workers()?;
        let mut request = Request::like(self, settings.reading, settings.max_levels);
        let mut dataset = request.open(input, input.list_for_training(options)?.files, workers)?;

        let recipe = &mut request.choice.recipe;
        let weight = matching(&dataset.columns, options.columns.weight.as_slice(), "--weight")?;
        recipe.pass.weight = weight.first().map(|&place| dataset.columns[place].name.clone());
        let names = Names::of(&dataset.columns);
        for column in &mut Arc::make_mut(&mut recipe.terms).columns {
            if names.find(&column.name).is_none() {
                return Err(Error::input("the earlier rows had it, and these lack it; add it").in_column(&column.name));
            }
            // These rows show their own zones, and the merge judges whether those agree.
            column.zone = Zoning::Unknown;
        }
        drop(names);
        changes::allow_as_judged(&mut dataset, recipe)?;
        pin_zones(recipe, &dataset)?;
        request.run_on(&dataset, None, workers)?.into_scan()
    }
}
