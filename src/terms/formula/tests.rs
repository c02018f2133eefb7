//! The terms that formulas give, and a fuzz of the parser.

use super::*;
use crate::settings::formula::MOST_NESTED;
use crate::source::Column;
use crate::terms::{Exact, Role, right_side};

const COLUMNS: [(&str, Role); 7] = [
    ("a", Role::Number),
    ("b", Role::Number),
    ("Sepal.Length", Role::Number),
    ("odd `name`", Role::Number),
    ("g", Role::Text),
    ("t", Role::Time),
    ("e", Role::List { width: 2 }),
];

/// `.` stands for the first two columns.
fn resolved(text: &str, roles: impl Fn(&str, Role) -> Role) -> Result<Terms> {
    let columns = COLUMNS.map(|(name, _)| Column::named(name));
    let candidate = |(name, role): (&str, Role)| Candidate {
        role: Some(roles(name, role)),
        buckets: None,
        is_in_dot: matches!(name, "a" | "b"),
        is_taken: false,
    };
    Ok(terms_of(&Formula::parse(text)?, &Scope::new(&columns, COLUMNS.map(candidate).into()))?.0)
}

fn terms(text: &str) -> Result<Terms> {
    resolved(text, |_, role| role)
}

#[test]
fn the_operators_are_those_of_wilkinson_and_rogers() {
    for (text, expected) in [
        ("y ~ a*g", "a + g + a:g"),
        ("(a + b):g - g:b", "a:g"),
        ("~ (a + b + g)^2 - 1", "a + b + g + a:b + a:g + b:g"),
        ("g/a + 0", "g + g:a"),
        (". - a + A + b", "b + a"),
        (". + s(a, [1, 2.5]) + s(b, 5):g", "b + s(a, [1, 2.5]) + s(b, 5):g"),
        ("a + s(a)", "a + s(a)"),
        ("poly(a - 1, degree=3)", "I(a - 1) + I((a - 1)^2) + I((a - 1)^3)"),
        ("I(-a**2 / (b*2) - (a - b)) + np.log(Sepal.Length)", "I(-a^2 / (b * 2) - (a - b)) + log(Sepal.Length)"),
        ("weekday(t):hour(t) + I(hour(t)) + C(year(t))", "weekday(t):hour(t) + I(hour(t)) + C(year(t))"),
        (
            "C(a) + C(b) + b + missing(g) + clip(`odd ``name```, upper=3)",
            "C(a) + C(I(b)) + b + missing(g) + clip(`odd ``name```, -inf, 3)",
        ),
        ("y ~ . | g + b^t", "a | g + b^t"),
        ("a:b | b + year(t)", "a:b | C(I(b)) + C(year(t))"),
        ("(1 | g/b) + a + (a - 1 | g) + (1 | g)", "a + (1 | g) + (1 | g:b) + (0 + a | g)"),
        ("(a + log(b) || g)", "(1 | g) + (0 + a | g) + (0 + log(b) | g)"),
        ("C(g, ref='x') * a + C(b, ref=2)", r#"C(g, ref="x") + a + C(g, ref="x"):a + C(b, ref="2")"#),
        ("I('x' != g | a+1 >= 2 & (b < 0) == TRUE)", r#"I(g != "x" | a + 1 >= 2 & (b < 0) == 1)"#),
        ("I('2024-03-31' < t)", r#"I(date(t) > "2024-03-31")"#),
    ] {
        assert_eq!(right_side(&terms(text).unwrap().pinned(), true), expected, "{text}");
    }
}

#[test]
fn the_last_word_on_the_intercept_holds() {
    for (text, expected) in
        [("a", true), ("a - 1", false), ("0 + a", false), ("-1 + a", false), ("a - 1 + 1", true), ("I(a - 1)", true)]
    {
        assert_eq!(Formula::parse(text).unwrap().has_intercept(), expected, "{text}");
    }
}

#[test]
fn an_error_points_at_its_place() {
    for (text, words, carets) in [
        ("y ~ a + sepal.lenght", "the nearest is Sepal.Length", "        ^^^^^^^^^^^^"),
        ("y ~ lg(a)", "log, log1p", "    ^^^^^"),
        ("y ~ a +", "a column, a function or a bracket", "       ^"),
        ("y ~ (a + b", "a ) is needed", "          ^"),
        ("y ~ log(g)", "'g' is a category", "        ^"),
        ("y ~ e:g", "cannot be crossed", "    ^^^"),
        ("y ~ s(a, [2, 1])", "ascending", "    ^^^^^^^^^^^^"),
        ("y ~ s(a, 3) + s(a, 4)", "different knots", "              ^^^^^^^"),
    ] {
        let lines = terms(text).unwrap_err().lines();
        assert!(lines[0].contains(words), "{lines:?}");
        assert_eq!(lines[1..], [format!("    {text}"), format!("    {carets}")]);
    }
    let nested = |depth: usize| terms(&format!("{}a{}", "(".repeat(depth), ")".repeat(depth)));
    assert!(nested(MOST_NESTED).is_ok());
    assert!(nested(100_000).unwrap_err().to_string().contains("nested more than 32 deep"));
}

/// A formula that follows the grammar, although it may make no sense.
fn random_text(rng: &mut fastrand::Rng, depth: usize) -> String {
    let pick = |rng: &mut fastrand::Rng, words: &'static str| rng.choice(Vec::from_iter(words.split(' '))).unwrap();
    if depth == 0 || rng.u8(..5) == 0 {
        return pick(rng, "a b a b Sepal.Length g 2 0.5 1e-9 . hour(t) yearday(t) t I(g=='x') C(b,ref=1) (1|g)").into();
    }
    let [x, y] = [(); 2].map(|()| random_text(rng, depth - 1));
    match rng.u8(..8) {
        0..3 => format!("{x} {} {y}", pick(rng, "+ + + - - * * / / : : ^ ^ %in% | || & == <=")),
        3 => format!("({x})"),
        4 => format!("I(-{x})"),
        5 => format!("{}({x}, {})", pick(rng, "s poly clip"), pick(rng, "2 3 -1")),
        _ => format!("{}({x})", pick(rng, "I I log log1p sqrt missing C s")),
    }
}

#[test]
fn no_text_panics_and_all_terms_read_back_from_their_spelling() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text = Vec::from_iter(random_text(&mut rng, 4).chars());
        while rng.u8(..3) == 0 {
            text.insert(rng.usize(..=text.len()), rng.choice(Vec::from_iter("()[]{}`~,=.-é\n\0 9'%".chars())).unwrap());
        }
        let text = String::from_iter(text);
        let Ok(mut found) = terms(&text) else { continue };
        for factor in found.terms.iter_mut().flat_map(|term| &mut term.factors) {
            if let Factor::Curve(curve) = factor {
                curve.knots = Knots::Pinned([Exact(-0.1), Exact(1e20)].into());
            }
        }
        assert!(found.are_valid(), "{text}");
        let role = |name: &str, role| {
            found.columns.iter().find(|column| column.name == name).map_or(role, |column| column.role)
        };
        assert_eq!(resolved(&right_side(&found.pinned(), true), role).unwrap(), found, "{text}");
        assert_eq!(resolved(&right_side(&found.shown(), true), role).unwrap(), found, "{text}");
        accepted += 1;
    }
    assert!(accepted > 2000, "only {accepted} were formulas");
}
