//! The first step of a fit, a scan and a dry run: open the input, give its columns their roles, and settle the terms.

use std::sync::Arc;

use super::plan::check_kernels;
use super::{added_kernel, changes, classes, clusters, like};
use crate::auto::{Offer, Sampler, choose_terms, pin_kernels, pin_knots, pin_words};
use crate::model::Model;
use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::monitor::Event;
use crate::runtime::time::{Digits, Zoning};
use crate::runtime::unicode::caseless;
use crate::runtime::workers::Workers;
use crate::scan::Scan;
use crate::settings::formula::{Formula, quoted};
use crate::settings::{Auto, PassSettings, Settings};
use crate::source::blob::Found;
use crate::source::meaning::TimeNumbers;
use crate::source::{Column, Dataset, Input, Kind, Names, Origin, zone_of};
use crate::terms::{
    CalendarPart, Choice, Expression, Factor, Findings, Layout, Penalties, Recipe, Role, SetAside, Storage, Term,
    Terms, Writer, bounded_dot, choose, excluded, left_side,
};

pub enum Opened<'a> {
    /// With the settings as the formula, or the model of `--like`, has left them.
    Rows(Box<Dataset<'a>>, Box<Choice>, Box<Settings>),
    /// The input is `.moments` files, and this is all of them.
    Moments(Box<Scan>),
}

/// An input whose terms are being settled.
struct Opening<'a, 'b> {
    dataset: Dataset<'a>,
    settings: &'b Settings,
    workers: &'b Workers,
}

/// Gives each time of the terms the zone that it is put into: that of `--time-zone`, of the model of `--like`, or of the
/// files' types. Any other time keeps its own clock, and the pass notes its zone.
pub(super) fn pin_zones(recipe: &mut Recipe, dataset: &Dataset) -> Result<()> {
    for place in 0..recipe.terms.columns.len() {
        let column = &recipe.terms.columns[place];
        if column.role != Role::Time {
            continue;
        }
        let zone = match recipe.pass.time_zone.as_deref().or(column.zone.zone_name()) {
            Some(zone) => Some(zone.to_owned()),
            None => zone_of(&dataset.sources, &column.name)?,
        };
        Arc::make_mut(&mut recipe.terms).columns[place].zone = zone.map_or(Zoning::Unknown, Zoning::Zone);
    }
    Ok(())
}

impl Opening<'_, '_> {
    /// The columns and the terms. The input is then ready to be read for them.
    fn choose(&mut self, writer: Writer) -> Result<Choice> {
        let dataset = &mut self.dataset;
        let is_written = matches!(writer, Writer::Formula(_));
        let mut choice = choose(&dataset.columns, self.settings, writer, self.workers.budget).map_err(|error| {
            match error.kind() {
                ErrorKind::Input => dataset.sources[0].blame(error),
                _ => error,
            }
        })?;
        check_kernels(&choice.recipe, self.settings, self.workers.budget)?;
        classes::settle_keys(&mut choice.recipe, dataset, self.settings)?;
        dataset.settle_times(choice.recipe.time_columns())?;
        if is_written {
            Arc::make_mut(&mut choice.recipe.terms).read_digits_as_times(&choice.recipe.pass, &dataset.meaning);
        }
        changes::allow(dataset, &choice.recipe, self.settings)?;
        pin_zones(&mut choice.recipe, dataset)?;
        Ok(choice)
    }

    fn sampler<'c>(&'c self, pass: &'c PassSettings) -> Sampler<'c> {
        Sampler { dataset: &self.dataset, pass, seed: self.settings.seed, workers: self.workers }
    }

    /// Learns what `formula` leaves to the rows that `pass` reads.
    fn pin(&self, terms: &mut Terms, formula: &Formula, pass: &PassSettings) -> Result<()> {
        if let Some(margins) = &formula.margins {
            terms.bound_numbers(margins, pass)?;
        }
        pin_knots(terms, self.sampler(pass))?;
        pin_kernels(terms, self.sampler(pass))?;
        pin_words(terms, self.sampler(pass))
    }

    fn of_formula(&mut self, formula: &Formula) -> Result<Choice> {
        let mut choice = self.choose(Writer::Formula(formula))?;
        self.pin(Arc::make_mut(&mut choice.recipe.terms), formula, &choice.recipe.pass)?;
        Ok(choice)
    }

    /// `given` are the settings as the user gave them.
    fn of_like(&mut self, model: &Model, given: &Settings) -> Result<Choice> {
        let choice = self.choose(Writer::Like(&like::terms_of(model)))?;
        let taken = like::taken(model, &choice.recipe.pass, given);
        taken.check(&choice.recipe.terms, given)?;
        Ok(Choice { like: Some(taken), ..choice })
    }

    /// The times that `auto` may use, although `.` does not stand for them.
    fn times_beside(&self, given: &Choice, auto: &Auto) -> Vec<String> {
        let pass = &given.recipe.pass;
        let Settings { columns: options, excluded, folds, .. } = self.settings;
        let mut times = Vec::new();
        for Column { name, kind, origin, .. } in &self.dataset.columns {
            let is_clock = pass.clock.as_ref().is_some_and(|clock| clock.column == *name);
            let is_time = is_clock || (matches!(kind, Kind::Time { .. }) && *origin == Origin::Stored);
            if is_time
                && options.features.is_empty()
                && !excluded.contains(name)
                && folds.column.as_ref().is_none_or(|fold| caseless(fold) != caseless(name))
                && pass.by.iter().chain(&self.settings.clusters).all(|key| key.name != *name)
                && auto.removed.iter().all(|removed| caseless(removed) != caseless(name))
            {
                times.push(name.clone());
            }
        }
        times
    }

    /// Searches for the terms, and then goes on as if the user had written them.
    fn of_auto(&mut self, auto: &Auto) -> Result<Choice> {
        let given = self.choose(Writer::Formula(&auto.with(None, &[".".into()])?))?;
        if given.recipe.terms.is_for_inference() {
            return Err(auto.error("auto cannot choose terms beside fixed or random effects; write the terms"));
        }
        let left = left_side(&given.recipe.pass.targets, given.recipe.pass.transform);
        let with = |dot: &str, terms: Vec<String>| auto.with(Some(&left), &[vec![dot.into()], terms].concat());
        let times = self.times_beside(&given, auto);
        let numbers_of = |name: &str| self.dataset.meaning.times.get(name).and_then(|style| style.numbers);
        let having = |numbers: TimeNumbers| {
            Vec::from_iter(times.iter().filter(|name| numbers_of(name) == Some(numbers)).cloned())
        };
        // A time column that counts 0, 1, 2 is a number, and one of years has no months.
        let (counters, years) = (having(TimeNumbers::FewSeconds), having(TimeNumbers::Digits(Digits::Yyyy)));
        // Asking for a part of any other time has it read as one, in its zone.
        let reading = |name: &String| {
            if counters.contains(name) { quoted(name).to_string() } else { format!("year({})", quoted(name)) }
        };
        let Recipe { terms: all, pass } =
            self.choose(Writer::Formula(&with(".", times.iter().map(reading).collect())?))?.recipe;
        let is_given = |term: &Term| match term.only_factor() {
            Some(&Factor::Number(Expression::Calendar(CalendarPart::Year, time))) => !times.contains(&all[time].name),
            Some(&Factor::Number(Expression::Column(number))) => !counters.contains(&all[number].name),
            _ => true,
        };
        let mut offer = Offer::new(&all, &pass, is_given, &times, &years);
        if auto.allows_kernel() {
            offer.allow_kernel(added_kernel::most_features(&offer.terms, &pass, self.settings, self.workers.budget));
        }
        let chosen = choose_terms(&offer, self.sampler(&pass))?;

        let added = Terms { terms: chosen.terms, ..offer.terms };
        let margins = chosen.margins.iter().map(|(name, margin)| (name.as_str(), *margin));
        let formula = &with(&bounded_dot(margins), added.shown_beside(&given.recipe.terms))?;
        let mut choice = self.choose(Writer::Formula(formula))?;
        added_kernel::give_basis(&added, Arc::make_mut(&mut choice.recipe.terms));
        let mut earlier = None;
        if let Some(set_aside @ SetAside::Later(clock)) = &chosen.set_aside {
            self.dataset.settle_times(choice.recipe.time_columns().chain([&clock.column]))?;
            let mut terms = choice.recipe.terms.clone();
            self.pin(Arc::make_mut(&mut terms), formula, &set_aside.without_them(&choice.recipe.pass))?;
            earlier = Some(terms);
        }
        self.pin(Arc::make_mut(&mut choice.recipe.terms), formula, &choice.recipe.pass)?;
        for column in choice.skipped.iter_mut().filter(|column| times.contains(&column.name)) {
            column.reason = "a date, of which no part was found to help".into();
        }
        let set_aside = chosen.set_aside.map(|rows| (rows, earlier.unwrap_or_else(|| choice.recipe.terms.clone())));
        let findings = Findings {
            has_searched: true,
            set_aside,
            design_effects: chosen.design_effects,
            interpolated: chosen.interpolated,
        };
        Ok(Choice { is_guessed: given.is_guessed, findings, ..choice })
    }
}

pub fn open<'a>(input: &'a Input, files: Vec<Found>, given: &Settings, workers: &Workers) -> Result<Opened<'a>> {
    let model = like::model_of(given, workers.budget)?;
    if Scan::is_among(&files)? {
        let mut scan = Scan::load_all(&files, workers.budget)?;
        if let Some(model) = &model {
            like::give_to_scan(model, &mut scan, given)?;
        }
        return Ok(Opened::Moments(scan.into()));
    }
    let mut settings = given.clone();
    let found = model.as_ref().map(|model| model.reading.found()).unwrap_or_default();
    if let Some(model) = &model {
        like::read_as(model, &mut settings);
    }
    let dataset = Dataset::open(input, files, &settings.reading, &found, workers)?;
    dataset.check_reading(&given.reading)?;
    if let Some(model) = &model {
        like::take_roles(model, &dataset.columns, &mut settings);
    }
    settings.excluded = excluded(&dataset.columns, &settings.former_columns, &settings.columns.exclude)
        .map_err(|error| dataset.sources[0].blame(error))?;
    settings.clusters = clusters::columns(&dataset, &settings.cluster_names)?;

    let mut opening = Opening { dataset, settings: &settings, workers };
    let choice = match (model, &settings.formula) {
        (Some(model), _) => opening.of_like(&model, given)?,
        (None, Some(formula)) => match Auto::of(formula, Names::of(&opening.dataset.columns).find("auto").is_some())? {
            Some(auto) => opening.of_auto(&auto)?,
            None => opening.of_formula(formula)?,
        },
        (None, None) => opening.choose(Writer::Options)?,
    };
    choice.recipe.terms.check_parts_of_years(&opening.dataset.meaning)?;
    if choice.is_guessed {
        let target = &choice.recipe.pass.targets[0];
        workers.monitor.tell(Event::Note(&format!("target: {target} (guessed; name another with --target)")));
    }
    clusters::check(&opening.dataset, &choice.recipe, &settings.clusters)?;
    let applied = choice.applied_to(&settings);
    // A name that matches no feature is refused before the rows are fitted.
    if !(applied.goal.bounds.is_empty() && applied.goal.penalty_factors.is_empty()) {
        Penalties::new(&Layout::new(choice.recipe.terms.clone(), 0, Storage::Sparse), &applied, &[])?;
    }
    Ok(Opened::Rows(opening.dataset.into(), choice.into(), applied.into()))
}
