//! The merge law: however rows are cut and merged, the sums are those of the rows.

use fastrand::Rng;

use super::*;
use crate::kernel::Double;
use crate::tally::Group;
use crate::tile::{Gaps, Shape, Tile};

const SHAPE: Shape = Shape { dense: 3, targets: 1, categories: 1, sparse: 0 };
const OFFSET: f64 = 1e9;

#[derive(Clone, Copy)]
struct Row {
    numbers: [f64; 4],
    level: char,
    weight: f64,
}

fn rows(rng: &mut Rng) -> Vec<Row> {
    let row = |k: usize| {
        let mut gappy = |value: f64| if k > 1 && rng.u8(..4) == 0 { f64::NAN } else { value };
        let numbers = [gappy(OFFSET + k as f64), gappy((k as f64).sin()), 3.0, rng.f64()];
        Row { numbers, level: rng.char('a'..='e'), weight: 10f64.powi(rng.i32(-3..4)) }
    };
    let mut rows = Vec::from_iter((0..200).map(row));
    rng.shuffle(&mut rows[..20]);
    rows
}

fn fold<R: Real>(rows: &[Row], rng: &mut Rng) -> Moments<R> {
    let (mut folder, mut tally) = (Folder::<R>::new(SHAPE, 1, 64), Tally::default());
    for rows in rows.chunks(rng.usize(1..=64)) {
        let mut tile =
            Tile { rows: rows.len(), weights: rows.iter().map(|row| row.weight).collect(), ..Tile::new::<R>(64, 4) };
        tile.codes = vec![rows.iter().map(|row| tally.intern(Group::Category(0), &row.level.to_string())).collect()];
        for j in 0..4 {
            R::set_column(&mut tile.numbers, j, rows.iter().map(|row| row.numbers[j].into()));
            let gaps = Vec::from_iter((0..rows.len() as u32).filter(|&k| rows[k as usize].numbers[j].is_nan()));
            if !gaps.is_empty() {
                tile.gaps.push(Gaps { feature: j, indicator: tally.intern(Group::Gaps(j as u32), ""), rows: gaps });
            }
        }
        folder.add(&mut tile, &tally);
    }
    Moments { tally, parts: folder.parts }
}

fn fold_in_pieces<R: Real>(rows: &[Row], rng: &mut Rng) -> Moments<R> {
    if rng.u8(..4) == 0 || rows.is_empty() {
        return fold(rows, rng);
    }
    let (left, right) = rows.split_at(rng.usize(..=rows.len()));
    let (left, right) = if rng.bool() { (left, right) } else { (right, left) };
    let mut merged = fold_in_pieces(left, rng);
    let mut more = fold_in_pieces::<R>(right, rng);
    for part in &mut more.parts {
        let stored: StoredSums<R> = postcard::from_bytes(&postcard::to_stdvec(part).unwrap()).unwrap();
        *part = stored.checked(SHAPE.numbers(), &more.tally).unwrap();
    }
    merged.merge(more);
    merged
}

fn any_split_gives_the_filled_comoments<R: Real>() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let rows = rows(&mut rng);
        let moments = fold_in_pieces::<R>(&rows, &mut rng);
        let mut sums = moments.pooled(None);
        sums.fill_with_means();
        // The plain twin: explicit columns, less their mean, and 0 in the gaps.
        let centred = |value: &dyn Fn(&Row) -> f64| {
            let present = || rows.iter().filter(|row| !value(row).is_nan());
            let mean = present().map(|row| row.weight * value(row)).sum::<f64>()
                / present().map(|row| row.weight).sum::<f64>();
            Vec::from_iter(rows.iter().map(|row| if value(row).is_nan() { 0.0 } else { value(row) - mean }))
        };
        let mut columns = Vec::from_iter(
            [(0, OFFSET), (1, 0.0), (3, 0.0)].map(|(j, offset)| (j, centred(&|row| row.numbers[j] - offset))),
        );
        for level in 'a'..='e' {
            let number =
                moments.tally.indicators.keys().position(|indicator| indicator.1 == level.to_string()).unwrap();
            columns.push((4 + number, centred(&|row| f64::from(u8::from(row.level == level)))));
        }
        let product = |a: &[f64], b: &[f64]| (0..rows.len()).map(|k| rows[k].weight * a[k] * b[k]).sum::<f64>();
        for ((i, a), (j, b)) in columns.iter().flat_map(|a| columns.iter().map(move |b| (a, b))) {
            let error = (sums.comoment(*i, *j).to_f64() - product(a, b)).abs();
            assert!(
                error <= 1e-11 * (product(a, a) * product(b, b)).sqrt(),
                "seed {seed}, columns {i} and {j}: {error}"
            );
        }
        assert_eq!([0, 1, 2, 3].map(|j| sums.varies(j)), [true, true, false, true]);
        assert_eq!((sums.rows, sums.comoment(2, 2).to_f64()), (200, 0.0));
    }
}

#[test]
fn any_split_and_merge_equals_one_plain_sum() {
    any_split_gives_the_filled_comoments::<f64>();
    any_split_gives_the_filled_comoments::<Double>();
}
