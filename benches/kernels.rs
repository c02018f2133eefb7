//! The Gram kernel on one core, beside faer's triangular product and the core's FMA peak.
//! Run it with `cargo bench`.

use std::hint::black_box;
use std::time::Instant;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};
use pulp::{Simd, WithSimd};
use ridge_stream::kernel::{Block, Double, Isa, Real, Sign, Triangle};

const ROWS: usize = 512;

/// GFLOP/s of `work`, which does `flops` each time: the best of five rounds.
fn rate(flops: f64, mut work: impl FnMut()) -> f64 {
    let round = |_| {
        let (started, mut done) = (Instant::now(), 0.0);
        while started.elapsed().as_secs_f64() < 0.05 {
            work();
            done += flops;
        }
        done / started.elapsed().as_secs_f64() / 1e9
    };
    (0..5).map(round).fold(0.0, f64::max)
}

/// Independent multiply-adds that never leave the registers.
struct Peak;

impl WithSimd for Peak {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        const STEPS: usize = 20_000_000;
        let (factor, term) = black_box((simd.splat_f64s(0.5), simd.splat_f64s(1.0)));
        let (mut sums, started) = (black_box([term; 12]), Instant::now());
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f64s(factor, term, *sum);
            }
        }
        black_box(sums);
        (24 * S::F64_LANES * STEPS) as f64 / started.elapsed().as_secs_f64() / 1e9
    }
}

fn gram_rate<R: Real>(isa: Isa, columns: usize) -> f64 {
    let (mut block, mut gram) = (Block::new::<R>(ROWS, columns), Triangle::<R>::zeros(columns));
    block.values_mut().fill_with(fastrand::f64);
    rate((ROWS * columns * (columns + 1)) as f64, || gram.add_gram_with(isa, 0, Sign::Plus, &mut block, ROWS))
}

fn faer_rate(columns: usize) -> f64 {
    let (values, mut gram) =
        (Vec::from_iter((0..ROWS * columns).map(|_| fastrand::f64())), Mat::zeros(columns, columns));
    let (x, whole) = (MatRef::from_column_major_slice(&values, ROWS, columns), BlockStructure::Rectangular);
    let multiply = || {
        matmul(&mut gram, BlockStructure::TriangularLower, Accum::Add, x.transpose(), whole, x, whole, 1.0, Par::Seq)
    };
    rate((ROWS * columns * (columns + 1)) as f64, multiply)
}

fn main() -> Result<(), rayon::ThreadPoolBuildError> {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    let peak = (0..3).map(|_| pulp::Arch::new().dispatch(Peak)).fold(0.0, f64::max);
    println!("GFLOP/s on one core, whose FMA peak is {peak:.1}");
    for columns in [17, 101, 300, 1001, 3000] {
        let (peer, ours) = (
            faer_rate(columns),
            Vec::from_iter(Isa::all().into_iter().map(|isa| (isa.name(), gram_rate::<f64>(isa, columns)))),
        );
        let each: String = ours.iter().map(|(name, rate)| format!("{name} {rate:5.1}  ")).collect();
        let precise = gram_rate::<Double>(Isa::best(), columns);
        println!(
            "{columns:5} columns  {each}double-double {precise:4.1}  faer {peer:5.1}  ours/faer {:.2}x",
            ours[0].1 / peer
        );
    }
    Ok(())
}
