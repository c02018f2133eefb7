//! Every kernel, on every instruction set that this CPU has, against plain loops.

use fastrand::Rng;

use super::*;

/// Integers below 2^bits in size, so that an `i128` sum is an exact oracle.
fn integers<R: Real>(rng: &mut Rng, rows: usize, columns: usize, bits: u32) -> Block {
    let mut block = Block::new::<R>(rows, columns);
    block.values_mut().fill(f64::NAN);
    for j in 0..columns {
        block.column_mut(j)[..rows].fill_with(|| rng.i64(-(1 << bits)..1 << bits) as f64);
    }
    block
}

/// Updates a matrix of ones from row and column `first` on, and checks every entry.
fn check_gram<R: Real>(kernel: Kernel, sign: Sign, block: &Block, rows: usize, first: usize) {
    let columns = block.columns();
    let factor = if sign == Sign::Plus { 1 } else { -1 };
    let mut gram = Triangle::<R>::from_fn(first + columns, |_, _| 1.0.into());
    gram.add_gram_with(kernel, first, sign, &mut block.clone(), rows);
    for i in 0..first + columns {
        for j in 0..=i {
            let product = |k: usize| block.column(i - first)[k] as i128 * block.column(j - first)[k] as i128;
            let sum: i128 = if j < first { 0 } else { (0..rows).map(product).sum() };
            let entry = gram.get(i, j).widen();
            let found = entry.high as i128 + entry.low as i128;
            assert_eq!(found, 1 + factor * sum, "{kernel:?}, {rows} x {columns}, at ({i}, {j})");
        }
    }
}

fn gram_is_exact<R: Real>(bits: u32) {
    let mut rng = Rng::with_seed(1);
    let narrow = (1..32).map(|columns| (7, columns, columns % 3));
    let larger = [(64, 17, 0), (1025, 17, 0), (300, 31, 2), (513, 50, 3), (33, 261, 0), (7, 200, 5), (2, 193, 0)];
    for (rows, columns, first) in narrow.chain(larger) {
        for kernel in Kernel::all().into_iter().filter(|kernel| !kernel.is_single) {
            for sign in [Sign::Plus, Sign::Minus] {
                let block = integers::<R>(&mut rng, rows, columns, bits);
                check_gram::<R>(kernel, sign, &block, rows, first);
            }
        }
    }
}

#[test]
fn gram_equals_integer_arithmetic() {
    gram_is_exact::<f64>(20);
}

#[test]
fn precise_gram_equals_integer_arithmetic_past_53_bits() {
    gram_is_exact::<Double>(44);
}

/// Columns of every kind that could upset Winograd's sums: heavy tails, trends, any unit, and zeros.
fn awkward_columns(rng: &mut Rng, rows: usize, columns: usize) -> Block {
    let mut block = Block::new::<f64>(rows, columns);
    for j in 0..columns {
        let unit = 10f64.powi(rng.i32(-60..60));
        let phase = rng.f64() * 7.0;
        for (row, value) in block.column_mut(j)[..rows].iter_mut().enumerate() {
            let centred = rng.f64() - 0.5;
            *value = unit
                * match j % 6 {
                    0 => centred,
                    1 => (std::f64::consts::PI * centred).tan(),
                    2 => (phase + row as f64 / 50.0).sin(),
                    3 => f64::from(rng.u8(..50) == 0),
                    4 => 1.0 + 0.01 * centred,
                    _ => 0.0,
                };
        }
    }
    block
}

#[test]
fn the_error_of_winograds_product_is_within_twice_the_plain_one() {
    const COLUMNS: usize = WIDE + 3;
    let mut rng = Rng::with_seed(4);
    for rows in [513, 130, 35] {
        let block = awkward_columns(&mut rng, rows, COLUMNS);
        let product = |i: usize, j: usize| {
            let pairs = block.column(i)[..rows].iter().zip(block.column(j));
            Double::total(pairs.map(|(&a, &b)| Double::from(a) * Double::from(b)))
        };
        let exact = Triangle::from_fn(COLUMNS, product);
        let worst_error = |kernel: Kernel| {
            let mut gram = Triangle::<f64>::zeros(COLUMNS);
            gram.add_gram_with(kernel, 0, Sign::Plus, &mut block.clone(), rows);
            let mut worst: f64 = 0.0;
            for (i, j) in (0..COLUMNS).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let norms = exact.get(i, i).high.sqrt() * exact.get(j, j).high.sqrt();
                if norms == 0.0 {
                    assert_eq!(gram.get(i, j), 0.0, "{kernel:?}");
                } else {
                    assert!(gram.get(i, j).is_finite(), "{kernel:?}");
                    worst = worst.max((Double::from(gram.get(i, j)) - exact.get(i, j)).high.abs() / norms);
                }
            }
            worst
        };
        for kernel in Kernel::all().into_iter().filter(|kernel| kernel.uses_winograd) {
            let (found, plain) = (worst_error(kernel), worst_error(Kernel { uses_winograd: false, ..kernel }));
            assert!(found <= 2.0 * plain, "{rows} rows, {kernel:?}: {found:e} against {plain:e}");
        }
    }
}

#[test]
fn summarising_equals_plain_counts() {
    let mut rng = Rng::with_seed(5);
    for (isa, rows) in Isa::all().into_iter().flat_map(|isa| [1, 7, 40, 333].map(|rows| (isa, rows))) {
        let mut values = Vec::from_iter((0..rows).map(|_| if rng.bool() { f64::NAN } else { rng.i32(-4..9).into() }));
        values[0] = 3.0;
        let present = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
        let expected = Summary {
            count: present.len() as u64,
            zeros: present.iter().filter(|&&value| value == 0.0).count() as u64,
            sum: present.iter().map(|value| value - 3.0).sum(),
            squares: present.iter().map(|value| (value - 3.0).powi(2)).sum(),
            ends: [f64::min, f64::max].map(|end| present.iter().copied().fold(3.0, end)),
        };
        assert_eq!(summarise(isa, &values, 3.0), expected);
    }
}

#[test]
fn centring_equals_the_plain_formula() {
    let mut rng = Rng::with_seed(2);
    let mut check = |isa: Isa, rows: usize, weighted: bool| {
        let values: Vec<f64> = (0..rows).map(|_| 1e9 + rng.f64()).collect();
        let each: Vec<f64> = (0..if weighted { rows } else { 0 }).map(|_| rng.f64()).collect();
        let weights = Weights::new(&each, rows);
        let mean = (0..rows).map(|i| weights.of(i) * (values[i] - values[0])).sum::<f64>() / weights.total;
        let mut centred = values.clone();
        let result = column::centre(isa, &mut centred, values[0], &weights);
        let mut high = values.clone();
        let mut low = vec![0.0; rows];
        column::centre_precisely(&mut high, &mut low, values[0], &Weights::new(&each, rows));
        assert_eq!(result.varies, rows > 1);
        for i in 0..rows {
            let expected = (values[i] - values[0] - mean) * weights.of(i).sqrt();
            assert!((centred[i] - expected).abs() < 1e-14);
            assert!((high[i] - expected).abs() < 1e-14);
        }
    };
    for isa in Isa::all() {
        for (rows, weighted) in [(1, false), (37, true), (77, false), (512, false)] {
            check(isa, rows, weighted);
        }
    }
}

#[test]
fn transposing_equals_indexing() {
    const FROM_ROWS: usize = 40;
    const FROM_STRIDE: usize = 23;
    const TO_STRIDE: usize = 41;
    const UNTOUCHED: f64 = -1.0;
    const NOT_FINITE: [f32; 3] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];

    fn check<T: Element + From<f32>>(isa: Isa, outer: usize, inner: usize) {
        let run = |from: &[T], to: &mut [f64]| {
            transpose::transpose_with(isa, from, FROM_STRIDE, (outer, inner), to, TO_STRIDE)
        };
        let mut from: Vec<T> = (0..FROM_ROWS * FROM_STRIDE).map(|k| T::from(k as f32)).collect();
        let mut to = vec![UNTOUCHED; FROM_STRIDE * TO_STRIDE];
        assert!(run(&from, &mut to));
        for (k, &value) in to.iter().enumerate() {
            let i = k % TO_STRIDE;
            let j = k / TO_STRIDE;
            assert_eq!(value, if i < outer && j < inner { (i * FROM_STRIDE + j) as f64 } else { UNTOUCHED });
        }
        for k in 0..from.len() {
            let kept = std::mem::replace(&mut from[k], NOT_FINITE[k % NOT_FINITE.len()].into());
            let is_inside = k / FROM_STRIDE < outer && k % FROM_STRIDE < inner;
            assert_eq!(run(&from, &mut to), !is_inside);
            from[k] = kept;
        }
    }
    for isa in Isa::all() {
        for (outer, inner) in [(3, 2), (9, 5), (16, 8), (37, 23)] {
            check::<f32>(isa, outer, inner);
            check::<f64>(isa, outer, inner);
        }
    }
}

#[test]
fn unpacking_equals_reading_bit_by_bit() {
    const COUNT: usize = 43;
    let mut bytes = [0; size_of::<u32>() * COUNT + PADDING];
    Rng::with_seed(3).fill(&mut bytes);
    let bit = |at: usize| u32::from((bytes[at / 8] >> (at % 8)) & 1);
    for isa in Isa::all() {
        for width in 1..=32_usize {
            for skipped in 0..8 {
                let first = skipped * width % 8;
                let length = (first + COUNT * width).div_ceil(8) + PADDING;
                let mut found = [0; COUNT];
                bits::unpack_with(isa, &bytes[..length], first, width, &mut found);
                let value = |k: usize| (0..width).map(|place| bit(first + k * width + place) << place).sum::<u32>();
                assert_eq!(found, std::array::from_fn(value), "{}, {width} bits from {first}", isa.name());
            }
        }
    }
}

#[test]
fn only_nan_and_infinity_are_not_finite() {
    assert!(all_finite(&[0.0, -0.0, f64::MAX, f64::MIN, 5e-324]));
    for (bad, at) in [(f64::NAN, 0), (f64::INFINITY, 17), (f64::NEG_INFINITY, 39)] {
        let mut values = [1.0; 40];
        values[at] = bad;
        assert!(!all_finite(&values));
        assert!(!widen_all(bytemuck::cast_slice(&values), &mut [0.0; 40], f64::from_ne_bytes));
    }
}

#[test]
fn double_double_keeps_thirty_digits() {
    let two = Double::from(2.0);
    let three = Double::from(3.0);
    assert!((two.sqrt() * two.sqrt() - two).high.abs() < 1e-30);
    assert!((two / three * three - two).high.abs() < 1e-30);
    assert_eq!((Double::sum(1e20, 1.0) - Double::sum(1e20, 1e-10)).high, 1.0 - 1e-10);
}
