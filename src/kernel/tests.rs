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

fn gram_is_exact<R: Real>(bits: u32) {
    let mut rng = Rng::with_seed(1);
    for (rows, columns, first) in (1..32).map(|columns| (7, columns, columns % 3)).chain([
        (64, 17, 0),
        (1025, 17, 0),
        (300, 31, 2),
        (513, 50, 3),
        (33, 261, 0),
        (7, 200, 5),
    ]) {
        for (isa, sign, factor) in Isa::all().into_iter().flat_map(|isa| [(isa, Sign::Plus, 1), (isa, Sign::Minus, -1)])
        {
            let block = integers::<R>(&mut rng, rows, columns, bits);
            let mut gram = Triangle::<R>::from_fn(first + columns, |_, _| 1.0.into());
            gram.add_gram_with(isa, first, sign, &mut block.clone(), rows);
            for (i, j) in (0..first + columns).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let product = |k: usize| block.column(i - first)[k] as i128 * block.column(j - first)[k] as i128;
                let sum: i128 = if j < first { 0 } else { (0..rows).map(product).sum() };
                let got = gram.get(i, j).widen();
                assert_eq!(
                    got.high as i128 + got.low as i128,
                    1 + factor * sum,
                    "{}, {rows} x {columns}, at ({i}, {j})",
                    isa.name()
                );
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

#[test]
fn centring_equals_the_plain_formula() {
    let mut rng = Rng::with_seed(2);
    for (isa, rows, weighted) in
        Isa::all().into_iter().flat_map(|isa| [(isa, 1, false), (isa, 37, true), (isa, 77, false), (isa, 512, false)])
    {
        let values: Vec<f64> = (0..rows).map(|_| 1e9 + rng.f64()).collect();
        let each: Vec<f64> = (0..if weighted { rows } else { 0 }).map(|_| rng.f64()).collect();
        let weights = Weights::new(&each, rows);
        let mean = (0..rows).map(|i| weights.of(i) * (values[i] - values[0])).sum::<f64>() / weights.total;
        let mut centred = values.clone();
        let result = column::centre(isa, &mut centred, values[0], &weights);
        let (mut high, mut low) = (values.clone(), vec![0.0; rows]);
        column::centre_precisely(&mut high, &mut low, values[0], &Weights::new(&each, rows));
        assert_eq!(result.varies, rows > 1);
        for i in 0..rows {
            let expected = (values[i] - values[0] - mean) * weights.of(i).sqrt();
            assert!((centred[i] - expected).abs() < 1e-14 && (high[i] - expected).abs() < 1e-14);
        }
    }
}

#[test]
fn transposing_equals_indexing() {
    fn check<T: Element + From<f32>>(isa: Isa, shape: (usize, usize)) {
        let (mut from, mut to) = (Vec::from_iter((0..40 * 23).map(|k| T::from(k as f32))), vec![-1.0; 23 * 41]);
        assert!(transpose::transpose_with(isa, &from, 23, shape, &mut to, 41));
        for (k, &value) in to.iter().enumerate() {
            let (j, i) = (k / 41, k % 41);
            assert_eq!(value, if i < shape.0 && j < shape.1 { (i * 23 + j) as f64 } else { -1.0 });
        }
        for k in 0..from.len() {
            let kept = std::mem::replace(&mut from[k], [f32::NAN, f32::INFINITY, f32::NEG_INFINITY][k % 3].into());
            let is_inside = k / 23 < shape.0 && k % 23 < shape.1;
            assert_eq!(transpose::transpose_with(isa, &from, 23, shape, &mut to, 41), !is_inside);
            from[k] = kept;
        }
    }
    for (isa, shape) in
        Isa::all().into_iter().flat_map(|isa| [(3, 2), (9, 5), (16, 8), (37, 23)].map(|shape| (isa, shape)))
    {
        check::<f32>(isa, shape);
        check::<f64>(isa, shape);
    }
}

#[test]
fn unpacking_equals_reading_bit_by_bit() {
    let mut bytes = [0; 4 * 43 + PADDING];
    Rng::with_seed(3).fill(&mut bytes);
    for (isa, width) in Isa::all().into_iter().flat_map(|isa| (1..=32).map(move |width| (isa, width))) {
        for first in (0..8usize).map(|skipped| skipped * width % 8) {
            let mut found = [0; 43];
            bits::unpack_with(isa, &bytes[..(first + 43 * width).div_ceil(8) + PADDING], first, width, &mut found);
            let bit = |at: usize| u32::from(bytes[at / 8] >> (at % 8) & 1);
            let value = |k: usize| (0..width).map(|place| bit(first + k * width + place) << place).sum::<u32>();
            assert_eq!(found, std::array::from_fn(value), "{}, {width} bits from {first}", isa.name());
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
    let (two, three) = (Double::from(2.0), Double::from(3.0));
    assert!((two.sqrt() * two.sqrt() - two).high.abs() < 1e-30);
    assert!((two / three * three - two).high.abs() < 1e-30);
    assert_eq!((Double::sum(1e20, 1.0) - Double::sum(1e20, 1e-10)).high, 1.0 - 1e-10);
}
