//! Every request and its result can travel as bytes: a fit to rows on other machines is the fit to them here.

use std::sync::Mutex;

use super::{Cluster, fit, fit_on};
use crate::model::Model;
use crate::runtime::error::{ErrorKind, Result};
use crate::scan::{Partial, Request, Wanted};
use crate::settings::{Lambda, Method, Options, Resources, Solver};
use crate::source::Input;

/// Files that are each reached through bytes alone. They note the size of what each pass measures.
struct Shards {
    paths: Vec<String>,
    measures: Mutex<Vec<usize>>,
}

impl Cluster for Shards {
    fn run(&self, request: &Request) -> Result<Partial> {
        if let Wanted::Measures(fits) = &request.wanted {
            self.measures.lock().unwrap().push(fits.iter().map(|fit| fit.measure.count()).sum());
        }
        let sent = request.to_bytes()?;
        let answer = |path: &String| {
            let returned = Request::from_bytes(&sent)?.run(&Input::paths([path]), &Resources::default())?.to_bytes()?;
            Partial::from_bytes(&returned)
        };
        let mut total = answer(&self.paths[0])?;
        for path in &self.paths[1..] {
            request.merge(&mut total, answer(path)?)?;
        }
        Ok(total)
    }
}

/// Three files with gaps, of which each has a level that the others lack.
fn write_shards(folder: &std::path::Path, rows: usize, levels: usize) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut paths = Vec::new();
    for shard in 0..3 {
        let mut text = String::from("x,z,w,town,shop,store,y,exact,kind,is_high,count\n");
        for row in 0..rows {
            let (x, z, town) = (rng.f64(), rng.f64(), if row < 9 { levels + shard } else { rng.usize(..levels) });
            let y = (2 + row % 3) as f64 * x - z + (town % 4) as f64 + rng.f64();
            let seen = if rng.u8(..10) == 0 { String::new() } else { x.to_string() };
            let (weight, shop, exact) = (0.5 + rng.f64(), rng.u8(..5), 3.0 * z + 1e-6 * rng.f64());
            let kind = ["low", "middle", "high"][(y as usize / 2).min(2)];
            let (is_high, count) = (u8::from(y + 4.0 * rng.f64() > 4.5), (2.0 * y * rng.f64()) as u32);
            text += &format!("{seen},{z},{weight},t{town},p{shop},s{},{y},{exact},{kind},{is_high},{count}\n", row % 3);
        }
        let path = folder.join(format!("{shard}.csv"));
        std::fs::write(&path, text).unwrap();
        paths.push(path.display().to_string());
    }
    paths
}

/// The fit to the files here, that to them as shards, and the sizes of the measures that were sent.
fn fit_both_ways(paths: Vec<String>, mut options: Options) -> Result<(Model, Model, Vec<usize>)> {
    options.solving.solver = Some(Solver::ClosedForm);
    let input = &Input::paths(&paths);
    let shards = Shards { paths: paths.clone(), measures: Mutex::default() };
    let there = fit_on(&shards, input, &options)?.model;
    Ok((fit(input, &options)?.model, there, shards.measures.into_inner().unwrap()))
}

fn assert_close(there: &Model, here: &Model, tolerance: f64, case: &str) {
    let (expected, found) = (numbers_of(here), numbers_of(there));
    assert_eq!((&there.features, found.len()), (&here.features, expected.len()), "{case}");
    for (found, expected) in
        found.iter().zip(expected).filter(|(found, expected)| !(found.is_nan() && expected.is_nan()))
    {
        assert!((found - expected).abs() <= tolerance * (expected.abs() + 1e-4), "{case}: {found}, not {expected}");
    }
}

/// The numbers of the pooled fit and of each group's that the passes decide.
fn numbers_of(model: &Model) -> Vec<f64> {
    let mut numbers = Vec::new();
    for target in model.targets.iter().chain(model.groups().iter().flat_map(|group| &group.targets)) {
        numbers.extend([target.lambda, target.intercept, target.rmse]);
        numbers.extend(target.held_out_rmse.iter().chain(target.std_errors.iter().flatten()));
        numbers.extend(&target.coefficients);
        numbers.extend(target.path.iter().map(|point| point.score));
    }
    numbers
}

#[test]
fn a_fit_by_requests_and_partials_that_travel_as_bytes_is_the_local_fit() {
    // The target, the formula's right side, the groups, and the rows of a file and its levels.
    let cases = [
        ("y", "x * z + town + town:x", "", 100, 4),
        ("y", "x + z + town", "store", 100, 4),
        ("kind", "x + z + town", "", 100, 4),
        // The RSS is lost in rounding, and is measured at a `Linear`.
        ("exact", "x + z", "", 100, 4),
        // The levels are eliminated, and each lambda has a fit of its own.
        ("y", "x + town + shop", "", 1500, 1200),
    ];
    for (target, terms, by, rows, levels) in cases {
        let folder = tempfile::tempdir().unwrap();
        let mut options = Options::default();
        options.columns.formula = Some(format!("{target} ~ {terms}"));
        options.columns.weight = Some("w".into());
        options.penalty.lambda = Some(Lambda::By(Method::Loo));
        options.columns.by = by.split_terminator(',').map(String::from).collect();
        let (here, there, measures) = fit_both_ways(write_shards(folder.path(), rows, levels), options).unwrap();
        assert!(!measures.is_empty() && (target != "exact" || measures.last() == Some(&1)), "{target}: {measures:?}");
        assert_eq!(there.groups().len(), if by.is_empty() { 0 } else { 3 });
        assert_close(&there, &here, 1e-9, terms);
    }
}

#[test]
fn losses_and_standard_errors_on_a_cluster_are_those_of_one_machine() {
    // The formula, the loss, the groups and the clusters.
    let cases = [
        ("kind ~ x + s(z) + town", "logistic", "", ""),
        ("is_high ~ x * z + town", "logistic", "store", ""),
        ("is_high ~ x + z | town", "logistic", "", "shop"),
        ("count ~ x + s(z, step=0.2) + town:x + offset(log(w))", "poisson", "", ""),
        ("y ~ x + z + town", "quantile:0.7", "", ""),
        ("y ~ x + z + kernel(z, w, 10)", "huber", "", ""),
        ("y ~ x + z + offset(w)", "squared", "", ""),
        ("y ~ x + z | town + shop", "squared", "store", "shop,town"),
    ];
    for (formula, loss, by, clusters) in cases {
        let folder = tempfile::tempdir().unwrap();
        let mut options = Options::default();
        options.columns.formula = Some(formula.into());
        options.penalty.loss = Some(loss.parse().unwrap());
        options.columns.by = by.split_terminator(',').map(String::from).collect();
        options.penalty.cluster = clusters.split_terminator(',').map(String::from).collect();
        let (here, there, _) = fit_both_ways(write_shards(folder.path(), 300, 4), options).expect(formula);
        assert_close(&there, &here, 1e-6, formula);
    }
}

#[test]
fn a_cluster_whose_vectors_are_longer_than_the_samples_plans_again() {
    let folder = tempfile::tempdir().unwrap();
    let paths = Vec::from_iter((2..5).map(|last| {
        let path = folder.path().join(format!("{last}.svm"));
        let rows = (0..40).map(|row| format!("{} 1:{} {last}:{}\n", row % 2, row % 7, row % 5));
        std::fs::write(&path, String::from_iter(rows)).unwrap();
        path.display().to_string()
    }));
    let mut options = Options::default();
    (options.penalty.loss, options.solving.solver) = (Some("logistic".parse().unwrap()), Some(Solver::ClosedForm));
    options.penalty.lambda = Some(Lambda::Fixed(1.0));
    let shards = Shards { paths: paths.clone(), measures: Mutex::default() };
    let there = fit_on(&shards, &Input::paths(&paths[..1]), &options).unwrap().model;
    assert_close(&there, &fit(&Input::paths(&paths), &options).unwrap().model, 1e-6, "vectors");
}

#[test]
fn a_cluster_fails_if_it_does_not_converge_or_its_rows_change() {
    /// It loses a file after each pass.
    struct Shrinking(Mutex<Vec<String>>);
    impl Cluster for Shrinking {
        fn run(&self, request: &Request) -> Result<Partial> {
            let paths = &mut *self.0.lock().unwrap();
            let partial = request.run(&Input::paths(&*paths), &Resources::default());
            paths.pop();
            partial
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let paths = write_shards(folder.path(), 100, 4);
    let mut options = Options::default();
    (options.columns.formula, options.penalty.loss) = (Some("count ~ x + z".into()), Some("poisson".parse().unwrap()));
    let error = fit_on(&Shrinking(paths.clone().into()), &Input::paths(&paths), &options).unwrap_err();
    assert!(error.to_string().contains("changed between two passes"), "{error}");
    options.solving.max_passes = Some(1);
    let error = fit_on(&Shards { paths: paths.clone(), measures: Mutex::default() }, &Input::paths(&paths), &options);
    assert_eq!(error.unwrap_err().kind(), ErrorKind::NotConverged);
}

#[test]
fn damaged_bytes_and_results_of_another_request_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let input = Input::paths(write_shards(folder.path(), 100, 4));
    let mut options = Options::default();
    options.columns.formula = Some("y ~ x".into());
    let request = Request::new(&input, &options).unwrap();
    let mut total = request.run(&input, &options.resources).unwrap();
    let other = Partial::Measures(vec![vec![1.0].into()]);
    for mut bytes in [request.to_bytes().unwrap(), other.to_bytes().unwrap()] {
        bytes[14] ^= 1;
        assert!(Request::from_bytes(&bytes).is_err() && Partial::from_bytes(&bytes).is_err());
    }
    assert!(request.merge(&mut total, other.clone()).unwrap_err().to_string().contains("another request"));
    assert!(other.into_scan().is_err());
}
