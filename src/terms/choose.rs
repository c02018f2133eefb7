//! Gives each column of the input its role, and writes the terms that the options ask for. `--categorical`, `--hash`,
//! `--degree`, `--interactions` and `--offset` become terms here. A formula, or the model of `--like`, may write them instead.

use std::collections::HashSet;
use std::sync::Arc;

use super::encoding::Recipe;
use super::findings::Findings;
use super::formula::{Candidate, Scope, targets_of, terms_of};
use super::function::Function;
use super::like::Taken;
use super::matching::{fields_of, matching, single};
use super::spelling::{left_side, right_side};
use super::term::{Factor, Hashing, Role, Term, Terms};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::settings::formula::Formula;
use crate::settings::{Columns, KeyColumn, Method, Missing, PassSettings, Rule, Settings, StdErrors, Transform};
use crate::source::{Column, Kind, Names, Origin};

/// Why an empty column is skipped.
pub const NO_VALUES: &str = "no values";
/// The options that write terms, for messages.
pub const TERM_OPTIONS: &str = "--formula, --features, --exclude, --categorical, --hash, --degree or --interactions";
const USUAL_TARGETS: [&str; 3] = ["y", "target", "label"];
/// The most numeric columns that are listed when no target is found.
const MOST_LISTED: usize = 40;

/// A column that is not used although nothing excluded it.
#[derive(Debug, Clone, PartialEq)]
pub struct SkippedColumn {
    /// The column's name.
    pub name: String,
    /// Why it is not a feature.
    pub reason: String,
}

/// What became of the input's columns.
#[derive(Debug, Clone)]
pub struct Choice {
    pub recipe: Recipe,
    pub skipped: Vec<SkippedColumn>,
    /// Whether the target was guessed from its name or its place.
    pub is_guessed: bool,
    /// The formula that wrote the terms, as it was given or chosen.
    pub formula: Option<String>,
    /// What came from the model of `--like`, beside the target and the terms.
    pub like: Option<Taken>,
    pub findings: Findings,
}

impl Choice {
    fn has_intercept(&self) -> bool {
        self.formula.as_deref().and_then(|text| Formula::parse(text).ok()).is_none_or(|formula| formula.has_intercept())
    }

    /// The settings with what the formula and `--like` say of the objective.
    pub fn applied_to(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        settings.goal.intercept &= self.has_intercept();
        settings.pass.label.clone_from(&self.recipe.pass.label);
        settings.pass.by.clone_from(&self.recipe.pass.by);
        if let Some(taken) = &self.like {
            taken.apply(&self.recipe.terms, &mut settings);
        }
        settings.goal.design_effects.extend(self.findings.design_effects.iter().cloned());
        self.apply_effects(&mut settings);
        settings
    }

    /// Unless the user says how lambda is found, it is by REML for random effects and kernels, and else is 0 beside fixed
    /// effects. Either brings standard errors, where the coefficients can have any.
    fn apply_effects(&self, settings: &mut Settings) {
        let terms = &self.recipe.terms;
        settings.has_fixed_effects = terms.has_absorbed();
        settings.has_random_effects = terms.has_random();
        let goal = &mut settings.goal;
        if terms.is_for_inference() && goal.is_auto && goal.grid.is_none() {
            let needs_lambda = terms.has_random() || terms.kernels().next().is_some();
            goal.rule = if needs_lambda { Rule::By(Method::ByTerm) } else { Rule::Fixed(0.0) };
            goal.is_auto = false;
        }
        let is_only_ranked = settings.pass.label.is_some() && settings.pass.loss.is_squared();
        if terms.is_for_inference() && goal.l1.is_none() && goal.bounds.is_empty() && !is_only_ranked {
            goal.std_errors.get_or_insert(StdErrors::Iid);
        }
    }

    /// Its formula with every term and every knot written out, so that it gives the same terms on any rows.
    pub fn pinned_formula(&self) -> Option<String> {
        let Recipe { terms, pass } = &self.recipe;
        let spelled =
            self.formula.as_ref().map(|_| Vec::from_iter(terms.pinned_bounds().into_iter().chain(terms.shown())))?;
        Some(format!("{} ~ {}", left_side(&pass.targets, pass.transform), right_side(&spelled, self.has_intercept())))
    }
}

/// What `--like` takes from a model.
pub struct Like {
    pub terms: Arc<Terms>,
    pub targets: Vec<String>,
    pub transform: Option<Transform>,
    pub formula: Option<String>,
}

/// What writes the terms.
#[derive(Clone, Copy)]
pub enum Writer<'a> {
    Options,
    Formula(&'a Formula),
    Like(&'a Like),
}

/// What the options say of one column.
#[derive(Clone, Default)]
struct Wish {
    /// It is the target, the weight, the time, the fold or a column of the groups.
    is_taken: bool,
    is_excluded: bool,
    is_cluster: bool,
    /// `--features` names it, or is not given and its type makes it a feature.
    is_wanted: bool,
    is_categorical: bool,
    buckets: Option<(u32, Hashing)>,
}

/// The input's columns, and what the options say of each.
struct Chooser<'a> {
    columns: &'a [Column],
    wishes: Vec<Wish>,
    settings: &'a Settings,
    /// The pass's time column.
    time: Option<usize>,
    /// The column of `--offset`.
    offset: Option<usize>,
}

/// The recipe has no folds yet: those depend on the solver. A formula's curves may have no knots yet.
pub fn choose(columns: &[Column], settings: &Settings, writer: Writer, budget: Budget) -> Result<Choice> {
    let options = &settings.columns;
    let (written, transform) = written_targets(columns, writer)?;
    let named = matching(columns, &options.target, "--target")?;
    let (targets, is_guessed) = match (written.is_empty(), named.is_empty()) {
        (true, true) => guess_targets(columns)?,
        (true, false) => (named, false),
        (false, _) if named.is_empty() || named == written => (written, false),
        (false, _) => {
            let [written, named] = [written[0], named[0]].map(|column| &columns[column].name);
            return Err(Error::options(format!(
                "the terms are for the target '{written}', and --target gives '{named}'; make them agree"
            ))
            .naming([written, named]));
        }
    };
    let weight = single(columns, settings.pass.weight.as_ref(), "--weight")?;
    let time = single(columns, settings.pass.clock.as_ref().map(|clock| &clock.column), "--time-column")?;
    let fold = single(columns, settings.folds.column.as_ref(), "--fold-column")?;
    check_targets(columns, &targets, weight, time, options.classes)?;

    let by = matching(columns, &options.by, "--by")?;
    check_groups(columns, &by, targets.iter().chain(&weight).chain(&time).chain(&fold))?;
    let offset = single(columns, options.offset.as_ref(), "--offset")?;
    let wishes = wishes(columns, options, &settings.excluded)?;
    let mut chooser = Chooser { columns, wishes, settings, time, offset };
    for &column in targets.iter().chain(&weight).chain(&time).chain(&fold).chain(&by) {
        chooser.wishes[column].is_taken = true;
    }
    // A column of the clusters is a feature only if it is named as one.
    for column in matching(columns, &settings.cluster_names, "--cluster")? {
        let wish = &mut chooser.wishes[column];
        wish.is_cluster = true;
        wish.is_wanted &= wish.is_categorical || !options.features.is_empty();
    }
    chooser.set_offset_apart()?;
    let ((terms, skipped), formula) = match writer {
        Writer::Options => (chooser.terms_of_options(budget)?, None),
        Writer::Formula(formula) => (chooser.terms_of_formula(formula)?, Some(formula.text.trim().to_owned())),
        Writer::Like(like) => ((chooser.terms_like(&like.terms)?, Vec::new()), like.formula.clone()),
    };

    // The options may spell a name in another letter case.
    let name = |column: usize| columns[column].name.clone();
    let mut pass = PassSettings {
        targets: targets.into_iter().map(name).collect(),
        transform,
        weight: weight.map(name),
        by: by.into_iter().map(|column| key_column(&columns[column])).collect(),
        ..settings.pass.clone()
    };
    if let (Some(clock), Some(time)) = (&mut pass.clock, time) {
        clock.column = name(time);
    }
    // The model of `--like` says what was done about its gaps.
    if terms.is_for_inference() && options.missing.is_none() && !matches!(writer, Writer::Like(_)) {
        pass.missing = Missing::Drop;
    }
    Ok(Choice {
        recipe: Recipe { terms: Arc::new(terms), pass },
        skipped,
        is_guessed,
        formula,
        like: None,
        findings: Findings::default(),
    })
}

/// The targets that the writer of the terms names, and their transform.
fn written_targets(columns: &[Column], writer: Writer) -> Result<(Vec<usize>, Option<Transform>)> {
    match writer {
        Writer::Like(like) => Ok((matching(columns, &like.targets, "--like")?, like.transform)),
        Writer::Formula(formula @ Formula { left: Some(left), .. }) => {
            let (names, transform) = targets_of(formula, left)?;
            let scope = Scope::new(columns, Vec::new());
            let mut targets = indexmap::IndexSet::new();
            for name in names {
                targets.extend(scope.column(formula, name)?.map(|column| column.index()));
            }
            Ok((targets.into_iter().collect(), transform))
        }
        _ => Ok((Vec::new(), None)),
    }
}

impl Chooser<'_> {
    /// Fails unless the column of `--offset` can be one. It is then no feature, and `--exclude` has nothing to take from it.
    fn set_offset_apart(&mut self) -> Result<()> {
        let Some(place) = self.offset else { return Ok(()) };
        let (column, wish) = (&self.columns[place], &mut self.wishes[place]);
        let error = if wish.is_taken {
            Error::options(
                "--offset cannot name the target, the weight, the time, the fold or a column of --by; name another",
            )
        } else if spelled_names(&self.settings.columns).contains(column.name.as_str()) {
            Error::options("it is the column of --offset, and so cannot be a feature; name it only once")
        } else if role_of(column, false) != Some(Role::Number) {
            Error::input("--offset needs a column of numbers, and this is none; name another")
        } else {
            *wish = Wish::default();
            return Ok(());
        };
        Err(error.in_column(&column.name))
    }

    /// Each column's own term is followed by its powers, and the products come last.
    fn terms_of_options(&self, budget: Budget) -> Result<(Terms, Vec<SkippedColumn>)> {
        let options = &self.settings.columns;
        let spelled = spelled_names(options);
        let mut terms = Terms::default();
        let mut skipped = Vec::new();
        let wishes = self.columns.iter().zip(&self.wishes).enumerate();
        for (place, (column, wish)) in wishes.filter(|(_, (_, wish))| !wish.is_excluded) {
            let is_spelled = spelled.contains(column.name.as_str());
            if Some(place) == self.offset {
                let id = terms.add_column(column.name.clone(), Role::Number);
                terms.terms.push(Term::offset(id));
            } else if wish.is_taken {
                if is_spelled {
                    let roles = "the target, the weight, the time, the fold or a column of --by";
                    return Err(
                        Error::options(format!("it is {roles}, and so cannot be a feature")).in_column(&column.name)
                    );
                }
            } else if wish.is_wanted
                && let Some(role) = role_of(column, wish.is_categorical)
            {
                let id = terms.add_column(column.name.clone(), role);
                terms.terms.push(Term::single(match wish.buckets {
                    Some((count, hashing)) => Factor::Buckets { column: id, count, hashing },
                    None => Factor::plain(id, role),
                }));
                if role.is_scalar() {
                    let powers = (2..=options.degree.unwrap_or(1)).map(Function::Power);
                    terms.terms.extend(powers.map(|power| Term::applied(power, id)));
                    check_room(terms.terms.len(), budget)?;
                }
            } else if wish.is_wanted && is_spelled && !matches!(column.kind, Kind::List(None) | Kind::Vector(None)) {
                let message = "its type cannot be used so; convert it, or leave it out";
                return Err(Error::input(message).in_column(&column.name));
            } else if wish.is_wanted
                || (options.features.is_empty() && column.origin != Origin::Field && !wish.is_cluster)
            {
                skipped.push(SkippedColumn { name: column.name.clone(), reason: why_unused(column, "--features") });
            }
        }
        if options.interactions {
            let scalars = terms.columns.iter().filter(|column| column.role.is_scalar()).count();
            check_room(terms.terms.len() + scalars * scalars.saturating_sub(1) / 2, budget)?;
            terms.terms.extend(terms.products());
        }
        Ok((terms, skipped))
    }

    /// `.` stands for the columns that a fit without a formula would use. The time column is one only if `--features`
    /// names it, but the formula may name it too.
    fn terms_of_formula(&self, formula: &Formula) -> Result<(Terms, Vec<SkippedColumn>)> {
        let takes_all = self.settings.columns.features.is_empty();
        let spelled = spelled_names(&self.settings.columns);
        let mut candidates = Vec::new();
        for (place, (column, wish)) in self.columns.iter().zip(&self.wishes).enumerate() {
            let role = role_of(column, wish.is_categorical);
            let is_time = Some(place) == self.time;
            let is_named_time =
                is_time && !takes_all && spelled.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
            let is_in_dot = role.is_some() && wish.is_wanted && !wish.is_excluded && (!wish.is_taken || is_named_time);
            candidates.push(Candidate { role, buckets: wish.buckets, is_in_dot, is_taken: wish.is_taken && !is_time });
        }
        let scope = Scope::new(self.columns, candidates.clone()).with_offset(self.offset);
        let (terms, has_dot) = terms_of(formula, &scope)?;
        if !has_dot && !takes_all {
            return Err(Error::options(
                "--features says what the . of a formula stands for, and this has none; drop it",
            ));
        }
        let used = HashSet::<_>::from_iter(terms.columns.iter().map(|column| &column.name));
        let mut skipped = Vec::new();
        for ((column, wish), candidate) in self.columns.iter().zip(&self.wishes).zip(candidates) {
            let is_used = used.contains(&column.name);
            if is_used && wish.is_excluded {
                let message = "the formula names it, and so does --exclude; drop one";
                return Err(Error::options(message).in_column(&column.name));
            }
            let is_accounted_for =
                is_used || candidate.is_in_dot || wish.is_excluded || wish.is_taken || wish.is_cluster;
            if has_dot && takes_all && !is_accounted_for && column.origin != Origin::Field {
                skipped.push(SkippedColumn { name: column.name.clone(), reason: why_unused(column, "the formula") });
            }
        }
        Ok((terms, skipped))
    }

    /// A model's terms, without those of any column that is excluded.
    fn terms_like(&self, terms: &Terms) -> Result<Terms> {
        let names = Names::of(self.columns);
        if let Some(place) = self.offset {
            let id = terms.each_column().find(|(_, column)| names.find(&column.name) == Some(place)).map(|(id, _)| id);
            if !id.is_some_and(|id| terms.terms.contains(&Term::offset(id))) {
                let message = "the model of --like has no such offset; drop --offset, or give the terms by --formula";
                return Err(Error::options(message).in_column(&self.columns[place].name));
            }
        }
        let mut is_excluded = Vec::new();
        for column in &terms.columns {
            let Some(place) = names.find(&column.name) else {
                is_excluded.push(self.settings.excluded.contains(&column.name));
                continue;
            };
            if self.wishes[place].is_taken && Some(place) != self.time {
                let message =
                    "the model of --like has it as a feature, so it cannot be the weight, the fold or a column of --by";
                return Err(Error::options(message).in_column(&self.columns[place].name));
            }
            is_excluded.push(self.wishes[place].is_excluded);
        }
        Ok(terms.without(|column| is_excluded[column.index()]))
    }
}

/// The targets if none is named, and whether they are a guess.
fn guess_targets(columns: &[Column]) -> Result<(Vec<usize>, bool)> {
    let those = |test: &dyn Fn(&Column) -> bool| Vec::from_iter((0..columns.len()).filter(|&j| test(&columns[j])));
    let marked = those(&|column| column.origin == Origin::Target);
    if !marked.is_empty() {
        return Ok((marked, false));
    }
    let is_usual = |name: &str| USUAL_TARGETS.iter().any(|usual| name.eq_ignore_ascii_case(usual));
    let likely = those(&|column| column.origin == Origin::Last || is_usual(&column.name));
    if likely.len() == 1 {
        return Ok((likely, true));
    }
    let numeric = those(&|column| column.kind == Kind::Number && column.origin == Origin::Stored);
    let names: Vec<&str> = numeric.iter().take(MOST_LISTED).map(|&j| columns[j].name.as_str()).collect();
    let listed = match numeric.len() - names.len() {
        _ if names.is_empty() => "no column is numeric".to_owned(),
        0 => format!("the numeric columns are {}", names.join(", ")),
        more => format!("the numeric columns are {} and {more} more", names.join(", ")),
    };
    let count = if likely.is_empty() { "no" } else { "more than one" };
    Err(Error::input(format!("{count} column is named y, target or label; name the target with --target: {listed}")))
}

fn check_targets(
    columns: &[Column],
    targets: &[usize],
    weight: Option<usize>,
    time: Option<usize>,
    are_labels: bool,
) -> Result<()> {
    let must_be_numbers = |j: &&usize| !(are_labels && role_of(&columns[**j], true).is_some());
    for column in targets.iter().filter(must_be_numbers).chain(&weight).map(|&j| &columns[j]) {
        if !matches!(column.kind, Kind::Number | Kind::Duration | Kind::Empty | Kind::Text) {
            let message = "a target or a weight must hold numbers, and this does not; name another";
            return Err(Error::input(message).in_column(&column.name));
        }
    }
    if let Some(&j) = weight.iter().chain(&time).find(|j| targets.contains(j)) {
        let message = "a target cannot also be the weight or the time; name another";
        return Err(Error::options(message).in_column(&columns[j].name));
    }
    Ok(())
}

fn check_groups<'a>(columns: &[Column], by: &[usize], mut taken: impl Iterator<Item = &'a usize>) -> Result<()> {
    if let Some(&j) = taken.find(|j| by.contains(j)) {
        let message = "a column of --by cannot also be the target, the weight, the time or the fold; name another";
        return Err(Error::options(message).in_column(&columns[j].name));
    }
    match by.iter().map(|&j| &columns[j]).find(|column| role_of(column, true).is_none()) {
        Some(column) => {
            Err(Error::input("its type cannot name groups; give --by another column").in_column(&column.name))
        }
        None => Ok(()),
    }
}

pub fn key_column(column: &Column) -> KeyColumn {
    KeyColumn { name: column.name.clone(), is_text: column.kind == Kind::Text }
}

fn wishes(columns: &[Column], options: &Columns, excluded: &[String]) -> Result<Vec<Wish>> {
    let mut wishes = vec![Wish::default(); columns.len()];
    for column in matching(columns, &options.features, "--features")? {
        // A struct stands for the numbers in it.
        let fields = fields_of(columns, column);
        wishes[column].is_wanted |= fields.is_empty();
        for field in fields {
            wishes[field].is_wanted = true;
        }
    }
    let names = Names::of(if excluded.is_empty() { &[] } else { columns });
    for column in excluded.iter().filter_map(|name| names.exact(name)) {
        for excluded in fields_of(columns, column).into_iter().chain([column]) {
            wishes[excluded].is_excluded = true;
        }
    }
    for column in matching(columns, &options.categorical, "--categorical")? {
        wishes[column].is_categorical = true;
    }
    for hashed in &options.hash {
        for column in matching(columns, std::slice::from_ref(&hashed.column), "--hash")? {
            wishes[column].is_categorical = true;
            wishes[column].buckets = Some((hashed.buckets, Hashing::ByValue));
        }
    }
    if options.features.is_empty() {
        for (column, wish) in columns.iter().zip(&mut wishes) {
            wish.is_wanted = column.is_default_feature() || wish.is_categorical;
        }
    }
    Ok(wishes)
}

/// The names that the options spell out as features. A pattern may sweep up the target or a column of no use, but a
/// name may not.
fn spelled_names(options: &Columns) -> HashSet<&str> {
    let hashed = options.hash.iter().map(|hashed| &hashed.column);
    let items = options.features.iter().chain(&options.categorical).chain(hashed);
    items.flat_map(|item| item.split(',').map(str::trim).chain([item.as_str()])).collect()
}

/// Powers and products can be so many that even their list outgrows the budget. Fewer are left for the plan to judge,
/// which knows all that they need.
fn check_room(terms: usize, budget: Budget) -> Result<()> {
    const ALWAYS_LISTED: usize = 100_000;
    if terms > ALWAYS_LISTED && budget.free() / Terms::TERM_BYTES < terms {
        budget.reserve(terms.saturating_mul(Terms::TERM_BYTES), &format!("listing {terms} features"))?;
    }
    Ok(())
}

fn role_of(column: &Column, is_categorical: bool) -> Option<Role> {
    match column.kind {
        Kind::List(_) | Kind::Vector(_) if is_categorical => None,
        Kind::Struct | Kind::Other(_) => None,
        _ if is_categorical => Some(Role::Category),
        Kind::Number | Kind::Empty => Some(Role::Number),
        Kind::Text => Some(Role::Text),
        Kind::Time { .. } => Some(Role::Time),
        Kind::Duration => Some(Role::Duration),
        Kind::List(width) => width.map(|width| Role::List { width }),
        Kind::Vector(extent) => extent.map(|extent| Role::Vector { size: extent.size, first: extent.first }),
        Kind::Bytes => None,
    }
}

/// `there` is where the user can name a column.
fn why_unused(column: &Column, there: &str) -> String {
    match (&column.kind, column.origin) {
        (_, Origin::Index) => "an index".into(),
        (Kind::Empty, Origin::Partition) => NO_VALUES.into(),
        (_, Origin::Partition) => format!("a folder name; name it in {there} to use it"),
        (_, Origin::Target) => "a target that --target does not name".into(),
        (Kind::Time { .. }, _) => format!("a date; name it in {there} to use it"),
        (Kind::Duration, _) => format!("a duration or a time of day; name it in {there} to use its seconds"),
        (Kind::Struct, _) => format!("a struct; name it in {there} to use the numbers in it"),
        (Kind::Bytes, _) => "binary; name it in --categorical to use its values as levels".into(),
        (Kind::Other(kind), _) => format!("of type {kind}"),
        _ => NO_VALUES.into(),
    }
}
